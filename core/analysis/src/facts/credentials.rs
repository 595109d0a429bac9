//! The credentials that the attacker used or could read.

use itertools::Itertools;
use stair_types::Rationale;
use stair_types::facts::Activity;
use stair_types::facts::survey::{File, Password};

use super::files::runs_when_requested;
use super::signatures::{contains_password, extract_paths};
use crate::findings::access_window::AccessLevel;
use crate::findings::host_evidence::{HostEvidence, SurveyedItem};
use crate::findings::{ExposedCredentials, Findings};
use crate::graph::NodeIndex;

pub fn find_exposed_credentials(findings: &Findings, hosts: &[HostEvidence]) -> ExposedCredentials {
    let graph = &findings.graph;
    let mut exposed = ExposedCredentials::default();
    for session in findings.sessions.iter().filter(|session| session.hostile) {
        if let Some(key) = &session.key {
            let text = format!("The attacker logged in as {} with the key {key}", graph[session.account].name);
            exposed.keys.entry(key.clone()).or_insert(session.build_rationale(text));
        }
    }
    for host_evidence in hosts {
        let (asked_for, host) = (list_requested_files(findings, host_evidence), &graph[host_evidence.host].name);
        for seen in host_evidence.files.values().filter(|seen| !seen.item.path.starts_with("/etc/ssh/")) {
            let file = seen.item;
            let was_read = asked_for.iter().any(|path| file.path.ends_with(path));
            let mut windows =
                findings.list_host_windows(host_evidence.host).filter(|window| window.level >= AccessLevel::Command);
            let rationale = |text| Rationale::new(text, vec![seen.get_citation()]);
            match &file.key {
                Some(key)
                    if was_read || windows.any(|window| window.acts_as(&file.owner) || file.mode & 0o004 != 0) =>
                {
                    exposed.keys.entry(key.clone()).or_insert(rationale(format!(
                        "The attacker could read the private key {} on {host}",
                        file.path
                    )));
                }
                None if was_read => {
                    for account in list_named_accounts(seen, host_evidence, hosts, findings) {
                        let text = format!(
                            "The attacker read {} on {host}, which holds a password and names {}",
                            file.path, account.1
                        );
                        exposed.passwords.entry(account).or_insert(rationale(text));
                    }
                }
                _ => {}
            }
        }
    }
    exposed
}

/// The ends of the paths in the attacker's requests, past any directory traversal.
fn list_requested_files(findings: &Findings, host_evidence: &HostEvidence) -> Vec<String> {
    let requests = findings
        .list_malicious_events(host_evidence.host)
        .filter(|event| matches!(event.observation.activity, Activity::Request { status: 200, .. }));
    let served = requests.clone().filter_map(|event| match &event.observation.activity {
        Activity::Request { path, .. } => {
            host_evidence.find_served_file(path).filter(|file| !runs_when_requested(file)).map(|file| file.path.clone())
        }
        _ => None,
    });
    let queries = requests
        .flat_map(|event| event.decode_samples())
        .filter_map(|target| Some(target.split_once('?')?.1.replace("..", " ")));
    queries
        .flat_map(|query| extract_paths(&query, None, None))
        .filter(|path| path.matches('/').count() > 1)
        .chain(served)
        .unique()
        .collect()
}

/// The accounts whose password a file may hold: on the file's own host, and on hosts that it names.
pub fn list_named_accounts(
    seen: &SurveyedItem<File>,
    own: &HostEvidence,
    hosts: &[HostEvidence],
    findings: &Findings,
) -> Vec<(NodeIndex, String)> {
    let Some(text) = seen.item.text.as_deref().filter(|text| contains_password(text)) else {
        return Vec::new();
    };
    let words = text.split(|c: char| !c.is_alphanumeric() && !"_.-".contains(c)).collect_vec();
    let named = hosts.iter().filter(|host_evidence| {
        let host = &findings.graph[host_evidence.host];
        host_evidence.host == own.host
            || host.aliases.iter().chain([&host.name]).any(|name| words.contains(&name.as_str()))
    });
    let accounts = named.flat_map(|host_evidence| {
        host_evidence.accounts.values().map(move |account| (host_evidence.host, account.item))
    });
    // A database has a root of its own.
    let logins = accounts.filter(|(_, account)| {
        account.password == Password::Set && account.uid != 0 && words.contains(&account.name.as_str())
    });
    logins.map(|(host, account)| (host, account.name.clone())).collect()
}
