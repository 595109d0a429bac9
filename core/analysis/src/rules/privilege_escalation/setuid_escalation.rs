//! The attacker runs commands on a host with a setuid shell or similar tool.
//!
//! Such a program grants root without a log entry.
//!
//! ATT&CK: T1548.001.

use crate::facts::Facts;
use crate::facts::setuid::grants_root;
use crate::findings::Findings;
use crate::findings::access_window::{AccessLevel, AccessWindow};
use crate::findings::host_evidence::HostEvidence;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal};

const RULE: Rule = Rule {
    id: "setuid-escalation",
    tactic: "privilege-escalation",
    technique: Some("T1548.001"),
    summary: "The attacker runs commands on a host with a setuid shell or similar tool",
    phase: Phase::Escalation(evaluate),
    order: 3,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts, host_evidence: &HostEvidence) -> Vec<Signal> {
    let programs = host_evidence.files.values().map(|seen| seen.item).filter(|file| grants_root(file));
    let Some(installed_at) = programs.map(|file| file.changed).min() else { return Vec::new() };
    let acting = findings
        .list_host_windows(host_evidence.host)
        .filter(|window| window.level >= AccessLevel::Command && installed_at <= window.to);
    let as_root: Vec<_> = acting
        .map(|window| AccessWindow {
            account: Some("root".into()),
            from: window.from.max(installed_at),
            level: AccessLevel::Unlogged,
            ..window.clone()
        })
        .collect();

    if as_root.is_empty() {
        return Vec::new();
    }
    vec![
        Signal::new(host_evidence.host, Claim::AccessWindows(as_root))
            .with_reason("A setuid program let the attacker's commands run as root"),
    ]
}
