//! A file names a planted file.
//!
//! A loader is part of the same toolkit.
//!
//! ATT&CK: T1059.

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::data::parameters;
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "planted-file-reference",
    tactic: "execution",
    technique: Some("T1059"),
    summary: "A file names a planted file",
    phase: Phase::Score(evaluate),
    order: 54,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let file = candidate.as_file()?.file;
    let name = context.find_planted_name(candidate.trace.paths.iter().filter(|path| **path != file.path))?;
    Signal::from_linked_evidence(PARAMETERS.weight, format!("names the attacker's {name}"))
}
