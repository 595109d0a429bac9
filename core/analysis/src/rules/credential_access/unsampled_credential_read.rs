//! Malicious requests whose targets were not stored may have read a credential.
//!
//! That cannot be checked, so it is a coverage gap.
//!
//! ATT&CK: T1552.001.

use stair_types::facts::{Activity, WebAttack};

use crate::facts::Facts;
use crate::facts::credentials::list_named_accounts;
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "unsampled-credential-read",
    tactic: "credential-access",
    technique: Some("T1552.001"),
    summary: "Malicious requests whose targets were not stored may have read a credential",
    phase: Phase::Audit(evaluate),
    order: 5,
};
inventory::submit!(RULE);

/// How many distinct request targets a digest of format 1 keeps for a behaviour.
const FORMAT_1_SAMPLE_COUNT: usize = 4;

fn evaluate(findings: &Findings, &Facts { hosts, .. }: &Facts, host_evidence: &HostEvidence) -> Vec<Signal> {
    let has_unsampled_reads = findings.list_malicious_events(host_evidence.host).any(|event| {
        let mut attacks = event.get_parameters().iter().filter_map(|parameter| parameter.attack);
        matches!(event.observation.activity, Activity::Request { status: 200, .. })
            && attacks.any(|attack| !matches!(attack, WebAttack::SqlInjection | WebAttack::CrossSiteScripting))
            && event.samples.len() == FORMAT_1_SAMPLE_COUNT
            && event.count > event.samples.len() as u64
    });
    if !has_unsampled_reads {
        return Vec::new();
    }
    let mut signals = Vec::new();
    for seen in host_evidence.files.values().filter(|seen| !seen.item.path.starts_with("/etc/ssh/")) {
        let file = seen.item;
        let is_readable = file.mode & 0o044 != 0 || host_evidence.is_web_account(&file.owner);
        let holds_valid_credential = || match &file.key {
            Some(key) => !findings.exposed.keys.contains_key(key),
            None => list_named_accounts(seen, host_evidence, hosts, findings)
                .iter()
                .any(|it| !findings.exposed.passwords.contains_key(it)),
        };
        if is_readable && holds_valid_credential() {
            let text = format!(
                "On {}, {} holds a credential, and not all of the attacker's requests were checked for reading it.",
                findings.graph[host_evidence.host].name, file.path
            );
            signals.push(Signal::report_gap(Some(host_evidence.host), text));
        }
    }

    signals
}
