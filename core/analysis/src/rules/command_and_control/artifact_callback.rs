//! A confirmed artifact connects to an address.
//!
//! A public address is the attacker's. A private one may be an internal database, so it is only suspected.
//!
//! ATT&CK: T1071.

use stair_types::Rationale;
use stair_types::facts::is_internal;
use stair_types::format::truncate_chars;

use crate::findings::Findings;
use crate::findings::artifacts::Artifact;
use crate::graph::NodeIndex;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal, Subject};

const RULE: Rule = Rule {
    id: "artifact-callback",
    tactic: "command-and-control",
    technique: Some("T1071"),
    summary: "A confirmed artifact connects to an address",
    phase: Phase::Artifact(evaluate),
    order: 2,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, node: NodeIndex, trace: &Artifact) -> Vec<Signal> {
    let mut signals = Vec::new();
    let graph = &findings.graph;
    for address in &trace.calls {
        if graph
            .find_address(*address)
            .is_some_and(|called| graph[called].is_internal_asset() || graph[called].is_exempt_from_blocking())
        {
            continue;
        }
        let text = format!("{} on {} calls {address}", truncate_chars(&graph[node].name, 100), graph[trace.host].name);
        let (called, claim) =
            (Subject::Address(*address), if is_internal(*address) { Claim::Suspicious } else { Claim::AttackSource });
        signals.extend([
            Signal::new(called.clone(), claim).with_rationale(Rationale::new(text, graph[node].evidence.clone())),
            Signal::link(node, called.clone(), "calls", RULE.technique),
            Signal::new(called, Claim::Callback { host: trace.host }),
        ]);
    }
    signals
}
