//! The attacker could act as root on a surveyed host.
//!
//! Root can read every secret and falsify the survey.
//!
//! ATT&CK: T1078.003.

use crate::facts::Facts;
use crate::findings::Findings;
use crate::findings::access_window::{AccessLevel, AccessWindow};
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "root-access",
    tactic: "privilege-escalation",
    technique: Some("T1078.003"),
    summary: "The attacker could act as root on a surveyed host",
    phase: Phase::Conclusion(evaluate),
    order: 5,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, &Facts { hosts, .. }: &Facts) -> Vec<Signal> {
    let mut signals = Vec::new();
    for host_evidence in hosts {
        let was_root =
            |window: &AccessWindow| window.level > AccessLevel::Doubtful && window.account.as_deref() == Some("root");
        if findings.list_host_windows(host_evidence.host).any(was_root) {
            let host = &findings.graph[host_evidence.host].name;
            signals.push(Signal::recommend(format!("The attacker could act as root on {host}. Change every secret that it holds, and consider rebuilding it.")));
        }
    }

    signals
}
