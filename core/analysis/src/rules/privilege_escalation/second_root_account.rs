//! A new account has user id 0.
//!
//! It has root's rights under another name.
//!
//! ATT&CK: T1136.001.

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::data::parameters;
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "second-root-account",
    tactic: "privilege-escalation",
    technique: Some("T1136.001"),
    summary: "A new account has user id 0",
    phase: Phase::Score(evaluate),
    order: 71,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    weight: f64,
});

fn evaluate(_: &ScoringContext, candidate: &Candidate, score: &EvidenceScore) -> Option<Signal> {
    if candidate.as_account()?.item.uid != 0 || score.reasons.is_empty() {
        return None;
    }
    Signal::from_evidence(PARAMETERS.weight, "is a second account with root's user id")
}
