//! An alert reports that a host calls an address or domain.
//!
//! The destination must be blocked for that host.
//!
//! ATT&CK: T1071.

use stair_types::NodeClass;

use crate::facts::alerts::Alert;
use crate::findings::Findings;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal};

const RULE: Rule = Rule {
    id: "alert-callback",
    tactic: "command-and-control",
    technique: Some("T1071"),
    summary: "An alert reports that a host calls an address or domain",
    phase: Phase::Alert(evaluate),
    order: 4,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, alert: &Alert) -> Vec<Signal> {
    let is_callback = alert.threat.is_outbound() && alert.get_target(&findings.graph).is_some();
    let Some(host) = alert.host.filter(|_| is_callback) else { return Vec::new() };
    let list_domains = || alert.list_mentions(&findings.graph, &[NodeClass::Domain]);
    let verdicts = list_domains()
        .map(|domain| Signal::confirm_or_suspect(domain, alert.is_conclusive_for_target(), &alert.rationale));
    let callbacks = alert
        .remote
        .into_iter()
        .chain(list_domains())
        .map(|node| Signal::new(node, Claim::Callback { host }).with_rationale(alert.rationale.clone()));
    verdicts.chain(callbacks).collect()
}
