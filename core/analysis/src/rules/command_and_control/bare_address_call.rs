//! An unlinked candidate connects to a literal public IP address.
//!
//! Ordinary software connects to names, or within its own network.
//!
//! ATT&CK: T1071.

use stair_types::facts::is_internal;

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::data::parameters;
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "bare-address-call",
    tactic: "command-and-control",
    technique: Some("T1071"),
    summary: "An unlinked candidate connects to a literal public IP address",
    phase: Phase::Score(evaluate),
    order: 50,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, score: &EvidenceScore) -> Option<Signal> {
    if score.is_linked || context.entry_time.is_none() {
        return None;
    }
    let graph = &context.findings.graph;
    let is_ours = |address| graph.find_address(address).is_some_and(|node| graph[node].is_exempt_from_blocking());

    let address = candidate.trace.calls.iter().find(|address| !is_internal(**address) && !is_ours(**address))?;
    Signal::from_evidence(PARAMETERS.weight, format!("calls the bare outside address {address}"))
}
