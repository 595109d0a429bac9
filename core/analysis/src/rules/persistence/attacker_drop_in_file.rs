//! A new drop-in file holds only confirmed entries.
//!
//! The whole file is then removed.
//!
//! ATT&CK: T1053.003.

use crate::candidates::context::ScoringContext;
use crate::candidates::{Candidate, CandidateKind};
use crate::data::{SCALE, parameters};
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "attacker-drop-in-file",
    tactic: "persistence",
    technique: Some("T1053.003"),
    summary: "A new drop-in file holds only confirmed entries",
    phase: Phase::Score(evaluate),
    order: 80,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    weight: f64,
});

fn evaluate(_: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let CandidateKind::DropInFile { min_entry_belief, actor } = candidate.kind else { return None };
    if min_entry_belief < SCALE.confirmed {
        return None;
    }
    let mut evidence = EvidenceScore { actor, ..EvidenceScore::default() };
    evidence.add_linked(PARAMETERS.weight, "holds nothing but what the attacker added");
    Signal::from_score(evidence)
}
