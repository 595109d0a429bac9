//! A file, command line or entry matches a signature.
//!
//! File names are ignored, since the attacker chooses them.
//!
//! ATT&CK: T1059.

use crate::candidates::context::ScoringContext;
use crate::candidates::entries::get_entry_command;
use crate::candidates::{Candidate, CandidateKind};
use crate::facts::score::EvidenceScore;
use crate::facts::signatures::score_command;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "malicious-content",
    tactic: "execution",
    technique: Some("T1059"),
    summary: "A file, command line or entry matches a signature",
    phase: Phase::Score(evaluate),
    order: 10,
};
inventory::submit!(RULE);

fn evaluate(_: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    Signal::from_score(match &candidate.kind {
        CandidateKind::File(facts) => facts.signature.clone(),
        CandidateKind::Process(seen) => score_command(&seen.item.command),
        CandidateKind::Entry(seen, _) => score_command(get_entry_command(seen.item)),
        CandidateKind::Account(_) | CandidateKind::DropInFile { .. } => return None,
    })
}
