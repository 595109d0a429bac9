//! Everything about an incident in one `.tar.gz`, which `stair verify` or plain `sha256sum -c` can check.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use itertools::Itertools;
use sha2::{Digest, Sha256};
use stair_api::*;

use crate::Excerpts;

const CHECKSUM_FILE: &str = "SHA256SUMS";
const LOG_FILE: &str = "events.jsonl";
const EVIDENCE_DIRECTORY: &str = "evidence/";
/// The log and the sums are read into memory.
const MAX_TEXT_BYTES: u64 = 2 << 30;

/// `log` is the incident's event log as the engine exports it.
pub fn write_bundle(engine: &dyn Engine, incident: &Incident, log: &[u8], output: impl Write) -> Result<()> {
    let mut archive = tar::Builder::new(GzEncoder::new(output, Compression::fast()));
    let mut append = |name: &str, bytes: u64, content: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes);
        header.set_mode(0o400);
        header.set_mtime(incident.summary.updated.as_second().unsigned_abs());
        let mut hashing = HashingReader::new(content);
        archive.append_data(&mut header, format!("{}/{name}", incident.summary.id), &mut hashing)?;
        io::Result::Ok(hashing.finish())
    };
    let view = serde_json::to_vec(incident).map_err(io::Error::from)?;
    let (markdown, html) =
        (crate::render_markdown(incident), crate::render_html(incident, &Excerpts::read(engine, incident)?));
    let mut sums = String::new();
    for (name, mut bytes) in [
        (LOG_FILE, log),
        ("incident.json", &view),
        ("report.md", markdown.as_bytes()),
        ("report.html", html.as_bytes()),
    ] {
        sums += &format!("{}  {name}\n", append(name, bytes.len() as u64, &mut bytes)?);
    }
    // Files are named by their hash, since their original names are attacker-controlled.
    for Evidence { sha256, name, bytes, .. } in incident.evidence.iter().unique_by(|evidence| &evidence.sha256) {
        let path = format!("{EVIDENCE_DIRECTORY}{sha256}");
        if append(&path, *bytes, &mut engine.open_evidence(sha256, EvidenceForm::Original)?)? != *sha256 {
            return Err(build_invalid_error(format!(
                "the stored copy of {} no longer has the hash {sha256}",
                escape_controls(name)
            )));
        }
        sums += &format!("{sha256}  {path}\n");
    }
    append(CHECKSUM_FILE, sums.len() as u64, &mut sums.as_bytes())?;
    Ok(archive.into_inner()?.finish()?.flush()?)
}

/// A bundle that has been read and hashed. Nothing is unpacked.
pub struct BundleContents {
    pub log: Vec<u8>,
    sums: String,
    hashes: BTreeMap<String, String>,
}

impl BundleContents {
    pub fn read(input: impl Read) -> Result<Self> {
        let map_read_error =
            |error: io::Error| build_invalid_error(format!("the bundle is damaged, or is not a .tar.gz: {error}"));
        let (mut texts, mut hashes) = (BTreeMap::new(), BTreeMap::new());
        let mut archive = tar::Archive::new(MultiGzDecoder::new(input));
        let mut root = None;
        for entry in archive.entries().map_err(map_read_error)? {
            let entry = entry.map_err(map_read_error)?;
            let kind = entry.header().entry_type();
            if kind.is_dir() {
                continue;
            }
            let path =
                escape_controls(String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./")).into_owned();
            let (directory, name) = path.split_once('/').unwrap_or(("", &path));
            if !kind.is_file() || root.get_or_insert_with(|| directory.to_owned()) != directory {
                return Err(build_invalid_error(format!("{path} was added")));
            }
            let mut hashing = HashingReader::new(entry);
            if [LOG_FILE, CHECKSUM_FILE].contains(&name) {
                let text: &mut Vec<u8> = texts.entry(name.to_owned()).or_default();
                hashing.by_ref().take(MAX_TEXT_BYTES).read_to_end(text).map_err(map_read_error)?;
            }
            io::copy(&mut hashing, &mut io::sink()).map_err(map_read_error)?;
            if hashes.insert(name.to_owned(), hashing.finish()).is_some() {
                return Err(build_invalid_error(format!("{name} occurs twice in the bundle")));
            }
        }
        io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(map_read_error)?;
        let mut take = |name| texts.remove(name).ok_or_else(|| build_invalid_error(format!("{name} is missing")));
        hashes.remove(CHECKSUM_FILE);
        Ok(Self { log: take(LOG_FILE)?, sums: String::from_utf8_lossy_owned(take(CHECKSUM_FILE)?), hashes })
    }

    /// Verifies the files against the checksums and the `recorded` evidence. Returns the file count.
    pub fn verify_checksums(&self, recorded: &[Evidence]) -> Result<usize> {
        let expect = |path: &str, sha256: &str, label: &str| match self.hashes.get(path) {
            Some(found) if found == sha256 => Ok(()),
            Some(_) => Err(build_invalid_error(format!("{path}{label} was altered"))),
            None => Err(build_invalid_error(format!("{path}{label} is missing"))),
        };
        for Evidence { sha256, name, .. } in recorded {
            expect(&format!("{EVIDENCE_DIRECTORY}{sha256}"), sha256, &format!(" ({})", escape_controls(name)))?;
        }
        let listed: BTreeMap<_, _> =
            self.sums.lines().filter_map(|line| line.split_once("  ")).map(|(hash, path)| (path, hash)).collect();
        listed.iter().try_for_each(|(path, sha256)| expect(path, sha256, ""))?;
        match self.hashes.keys().find(|path| !listed.contains_key(path.as_str())) {
            Some(path) => Err(build_invalid_error(format!("{path} was added"))),
            None => Ok(self.hashes.len()),
        }
    }
}

fn build_invalid_error(message: String) -> Error {
    ErrorKind::Invalid.error(message)
}

struct HashingReader<R>(R, Sha256);

impl<R: Read> HashingReader<R> {
    fn new(input: R) -> Self {
        Self(input, Sha256::new())
    }

    fn finish(self) -> String {
        hex::encode(self.1.finalize())
    }
}

impl<R: Read> Read for HashingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.update(&buffer[..length]);
        Ok(length)
    }
}
