//! A file, process or entry connects to a confirmed attacker's address.
//!
//! This holds even for a candidate that predates the first known entry.
//!
//! ATT&CK: T1071.

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::data::parameters;
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "attacker-address-call",
    tactic: "command-and-control",
    technique: Some("T1071"),
    summary: "A file, process or entry connects to a confirmed attacker's address",
    phase: Phase::Score(evaluate),
    order: 30,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let address = &context.findings.graph[context.find_attacker_address(&candidate.trace.calls)?].name;
    Signal::from_linked_evidence(PARAMETERS.weight, format!("calls the attacker's address {address}"))
}
