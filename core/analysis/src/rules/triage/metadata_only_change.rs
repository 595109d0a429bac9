//! A preexisting unpackaged file has an old mtime and no malicious line.
//!
//! Only its owner or mode changed.
//!
//! ATT&CK: no single technique.

use stair_types::facts::survey::PackageStatus;

use crate::candidates::context::ScoringContext;
use crate::candidates::{Candidate, FileFacts};
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "metadata-only-change",
    tactic: "triage",
    technique: None,
    summary: "A preexisting unpackaged file has an old mtime and no malicious line",
    phase: Phase::Score(evaluate),
    order: 56,
};
inventory::submit!(RULE);

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let FileFacts { file, is_new, text, .. } = candidate.as_file()?;
    if *is_new || !text.is_empty() || !context.predates(file.modified) || file.packaged != PackageStatus::No {
        return None;
    }
    Signal::from_clearance("had only its owner or mode changed")
}
