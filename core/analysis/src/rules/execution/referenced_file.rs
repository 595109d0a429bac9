//! The attacker's command, code, process or entry names a new file.
//!
//! A file that they run weighs more than one that they only name.
//!
//! ATT&CK: T1105.

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "referenced-file",
    tactic: "execution",
    technique: Some("T1105"),
    summary: "The attacker's command, code, process or entry names a new file",
    phase: Phase::Score(evaluate),
    order: 51,
};
inventory::submit!(RULE);

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let &(weight, reason) = context.named.get(&candidate.as_new_file()?.file.path)?;
    Signal::from_linked_evidence(weight, reason)
}
