//! A new program's mtime is earlier than its creation.
//!
//! An attacker backdates a file to match its neighbours.
//!
//! ATT&CK: T1070.006.

use jiff::SignedDuration;

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::data::parameters;
use crate::facts::files::is_executable;
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "timestomp",
    tactic: "defense-evasion",
    technique: Some("T1070.006"),
    summary: "A new program's mtime is earlier than its creation",
    phase: Phase::Score(evaluate),
    order: 22,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    min_backdating: SignedDuration,
    weight: f64,
});

fn evaluate(_: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let file = candidate.as_new_file()?.file;
    let is_backdated = file.changed.duration_since(file.modified) > PARAMETERS.min_backdating
        && file.born.is_some_and(|born| born > file.modified);
    if !(is_backdated && is_executable(file)) {
        return None;
    }
    Signal::from_evidence(PARAMETERS.weight, "is timestomped")
}
