//! Checks the event log against its hash chain, in the database or exported from it.

use std::collections::HashMap;
use std::io;

use itertools::Itertools;
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stair_api::format::truncate_chars;
use stair_api::*;
use stair_types::schema::FindingsRef;

use super::{Store, StoreResultExt, evidence, log};

/// A line of an exported log: all that [`log::chain_hash`] covers, and the hash.
#[derive(Serialize, Deserialize)]
struct LogEntry {
    #[serde(flatten)]
    event: Event,
    request: String,
    record: String,
    hash: String,
}

/// An incident's log, found to be unaltered.
#[derive(Debug, Default)]
pub struct HashChain {
    pub incident: Option<IncidentId>,
    /// One for each entry. Each covers all entries up to its own.
    pub hashes: Vec<String>,
    pub evidence: Vec<Evidence>,
    /// The hash of the findings stored at each closure.
    pub findings_hashes: Vec<String>,
}

/// The result of checking a workspace.
#[derive(Debug, Default)]
pub struct AuditResult {
    /// The incidents whose log and evidence are unaltered, oldest first.
    pub intact: Vec<HashChain>,
    /// The first alteration in each other incident.
    pub errors: Vec<Error>,
}

impl AuditResult {
    /// Fails with every error, a line each.
    pub fn check_intact(&self) -> Result<()> {
        self.errors.is_empty().ok_or_else(|| ErrorKind::Invalid.error(self.errors.iter().join("\n")))
    }
}

impl HashChain {
    /// Checks a log that [`crate::LocalEngine::export_log`] wrote. The error names the first altered entry.
    pub fn from_export(log: &[u8]) -> Result<Self> {
        let mut chain = Self::default();
        for line in log.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            chain.push(serde_json::from_slice(line).map_store_error())?;
        }
        chain.finish()
    }

    fn push(&mut self, entry: Result<LogEntry>) -> Result<()> {
        let of = self.incident.map(|incident| format!(" of {incident}")).unwrap_or_default();
        let altered = |detail: &str| {
            let number = self.hashes.len() + 1;
            ErrorKind::Invalid.error(format!("entry {number}{of} was altered, or the one before it removed: {detail}"))
        };
        let LogEntry { event, request, record, hash } = entry.map_err(|_| altered("it cannot be read"))?;
        if hash != log::compute_chain_hash(self.hashes.last().map_or("", String::as_str), &request, &event, &record) {
            return Err(altered(&format!("it now reads {:?}", truncate_chars(&event.text, 200))));
        }
        match serde_json::from_str(&record) {
            Ok(BlobReference::EvidenceAdded { evidence }) => self.evidence.push(evidence),
            Ok(BlobReference::StatusSet { findings }) => self.findings_hashes.push(findings.sha256),
            Err(_) => {}
        }
        self.incident = Some(event.incident);
        self.hashes.push(hash);
        Ok(())
    }

    fn finish(self) -> Result<Self> {
        let incident_suffix = self.incident.map(|incident| format!(" of {incident}")).unwrap_or_default();
        if self.hashes.is_empty() {
            Err(ErrorKind::Invalid.error(format!("the log{incident_suffix} was emptied")))
        } else {
            Ok(self)
        }
    }
}

/// The part of a [`stair_types::schema::Record`] that names a blob.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum BlobReference {
    EvidenceAdded { evidence: Evidence },
    StatusSet { findings: FindingsRef },
}

fn for_each_entry(
    connection: &Connection,
    incident: IncidentId,
    mut visit: impl FnMut(Result<LogEntry>) -> Result<()>,
) -> Result<()> {
    let sql = "SELECT cursor, incident, at, actor, via, kind, subject, text, request, record, hash
               FROM events WHERE incident = ? ORDER BY cursor";
    let mut select = connection.prepare(sql).map_store_error()?;
    let mut rows = select.query([incident.0]).map_store_error()?;
    while let Some(row) = rows.next().map_store_error()? {
        let text = |column: &str| row.get::<_, String>(column).map_store_error();
        let entry =
            |event| Ok(LogEntry { event, request: text("request")?, record: text("record")?, hash: text("hash")? });
        visit(log::parse_event_row(row).and_then(entry))?;
    }
    Ok(())
}

/// JSON Lines.
pub fn export_log(connection: &Connection, incident: IncidentId) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    for_each_entry(connection, incident, |entry| {
        serde_json::to_writer(&mut lines, &entry?).map_store_error()?;
        lines.push(b'\n');
        Ok(())
    })?;
    Ok(lines)
}

/// Checks every incident's chain, that none was cut short, and every blob against its hash.
pub fn verify_store(store: &Store) -> Result<AuditResult> {
    let (chains, removal) = store.read(|connection| {
        let snapshot = connection.unchecked_transaction().map_store_error()?;
        let chains = log::list_revisions(&snapshot)?.into_iter().rev().map(|(incident, _)| {
            let mut chain = HashChain { incident: Some(incident), ..HashChain::default() };
            for_each_entry(&snapshot, incident, |entry| chain.push(entry))?;
            chain.finish()
        });
        Ok((chains.collect_vec(), check_none_removed(&snapshot).err()))
    })?;
    let mut is_unaltered = HashMap::new();
    let mut check_evidence = |chain: HashChain| {
        let evidence = chain.evidence.iter().map(|it| (&it.sha256, format!("the evidence {:?}", it.name)));
        let findings =
            chain.findings_hashes.iter().map(|sha256| (sha256, "the stored copy of the findings".to_owned()));
        for (sha256, description) in evidence.chain(findings) {
            if !is_unaltered.contains_key(sha256) {
                let actual_hash = hash_blob(store.connect()?, sha256).ok();
                is_unaltered.insert(sha256.clone(), actual_hash.as_ref() == Some(sha256));
            }
            if !is_unaltered[sha256] {
                let incident = chain.incident.iter().join("");
                let message = format!("{description} ({sha256}) of {incident} was altered or removed");
                return Err(ErrorKind::Invalid.error(message));
            }
        }
        Ok(chain)
    };
    let (intact, errors) = chains.into_iter().map(|chain| chain.and_then(&mut check_evidence)).partition_result();
    let mut audit = AuditResult { intact, errors };
    if let Some(error) = removal {
        // The removed entries could be any incident's.
        audit.intact.clear();
        audit.errors.push(error);
    }
    Ok(audit)
}

/// A chain that has lost its newest entries still holds, but SQLite remembers how many rows it has numbered.
fn check_none_removed(connection: &Connection) -> Result<()> {
    let sql = "SELECT count(*) FROM events WHERE incident IN (SELECT id FROM incidents)";
    let found: i64 = connection.query_row(sql, [], |row| row.get(0)).map_store_error()?;
    let sql = "SELECT seq FROM sqlite_sequence WHERE name = 'events'";
    let written: i64 = connection.query_row(sql, [], |row| row.get(0)).optional().map_store_error()?.unwrap_or(0);
    if found != written {
        let message = format!("{written} entries were written and {found} are left: an incident's newest were removed");
        return Err(ErrorKind::Invalid.error(message));
    }
    Ok(())
}

fn hash_blob(connection: Connection, sha256: &str) -> Result<String> {
    let (mut reader, mut hasher) = (io::BufReader::new(evidence::open_blob(connection, sha256)?), Sha256::new());
    loop {
        let chunk = io::BufRead::fill_buf(&mut reader)?;
        if chunk.is_empty() {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(chunk);
        let length = chunk.len();
        io::BufRead::consume(&mut reader, length);
    }
}
