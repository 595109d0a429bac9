//! An unknown time zone leaves a lateral login undecided, or a compromised host's times have no zone.
//!
//! Such times cannot be ordered against other sources.
//!
//! ATT&CK: T1021.004.

use itertools::Itertools;
use stair_types::facts::Threat;
use stair_types::format::format_list;

use crate::facts::Facts;
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal};

const RULE: Rule = Rule {
    id: "unknown-time-zone",
    tactic: "lateral-movement",
    technique: Some("T1021.004"),
    summary: "An unknown time zone leaves a lateral login undecided, or a compromised host's times have no zone",
    phase: Phase::Conclusion(evaluate),
    order: 2,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, &Facts { hosts, .. }: &Facts) -> Vec<Signal> {
    let mut signals = Vec::new();
    for &index in &findings.undecided_lateral_sessions {
        let session = &findings.sessions[index];
        let (false, Some(host), Some(doubt)) = (session.hostile, session.host, &session.suspicion) else { continue };
        // Only a host without a survey has steps of its own to ask about.
        if HostEvidence::find_by_host(hosts, Some(host)).is_some() || findings.graph[host].is_confirmed() {
            signals.push(Signal::report_gap(Some(host), format!("{doubt}.")));
        } else {
            signals.push(Signal::suspect(host, session.build_rationale(doubt.clone())));
            signals.push(Signal::new(host, Claim::Threat(Threat::LateralMovement)));
        }
    }
    let hosts = findings.list_compromised_hosts().filter(|host| findings.hostile_clocks.contains(&(*host, true)));
    let names = format_list(hosts.map(|host| findings.graph[host].get_label()).collect_vec());
    if !names.is_empty() {
        signals.push(Signal::recommend(format!(
            "Times logged for {names} state no zone, so their order against other sources is weak evidence."
        )));
    }

    signals
}
