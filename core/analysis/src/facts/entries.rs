//! The identity and age of jobs, keys, startup lines and sudo rules.

use foldhash::HashSet;
use sha2::{Digest, Sha256};
use stair_types::NodeClass;
use stair_types::facts::survey::{PersistenceEntry, PersistenceKind};

use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;

/// The fingerprints of the keys in files that last changed before the attacker gained access anywhere.
pub fn list_established_keys(findings: &Findings, hosts: &[HostEvidence]) -> HashSet<String> {
    let first_attack_time = findings.windows.first_attack_time.filter(|_| findings.edited_logs.is_empty());
    let entries =
        hosts.iter().flat_map(|host_evidence| host_evidence.entries.values().map(move |seen| (host_evidence, seen)));
    let established = entries.filter(|(host_evidence, seen)| {
        seen.item.kind == PersistenceKind::SshKey
            && host_evidence
                .get_surveyed_file(seen.first, &seen.item.path)
                .is_some_and(|file| Some(file.changed) < first_attack_time)
    });
    established.map(|(_, seen)| seen.item.value.clone()).collect()
}

/// The node's class, key and name.
pub fn identify_entry(entry: &PersistenceEntry) -> (NodeClass, String, String) {
    let (class, name) = match entry.kind {
        PersistenceKind::Job => (NodeClass::Job, &entry.value),
        PersistenceKind::SshKey => (NodeClass::SshKey, &entry.value),
        PersistenceKind::Startup => (NodeClass::StartupEntry, &entry.value),
        PersistenceKind::SudoRule => (NodeClass::SudoRule, &entry.text),
    };
    // The line itself can hold a secret, and the key becomes part of the node's id.
    let line = hex::encode(&Sha256::digest(&entry.text)[..6]);
    (class, format!("{}#{line}", entry.path), name.trim().to_owned())
}
