//! The attacker's command contains an entry's text.
//!
//! That command wrote the entry.
//!
//! ATT&CK: T1098.004.

use stair_types::facts::survey::{PersistenceEntry, PersistenceKind};

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::data::parameters;
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "entry-in-command",
    tactic: "persistence",
    technique: Some("T1098.004"),
    summary: "The attacker's command contains an entry's text",
    phase: Phase::Score(evaluate),
    order: 62,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let (seen, file) = candidate.as_entry()?;
    if context.is_unchanged(file) || !is_in_hostile_command(context, seen.item) {
        return None;
    }
    Signal::from_linked_evidence(PARAMETERS.weight, "is spelled out in a command of the attacker's")
}

/// The base64 text of every SSH public key is longer than this.
const MIN_KEY_LENGTH: usize = 40;

fn is_in_hostile_command(context: &ScoringContext, entry: &PersistenceEntry) -> bool {
    let text = match entry.kind {
        PersistenceKind::SshKey => {
            entry.text.split_whitespace().find(|word| word.starts_with("AAAA") && word.len() > MIN_KEY_LENGTH)
        }
        PersistenceKind::Job | PersistenceKind::SudoRule if entry.text.trim() != entry.value.trim() => {
            Some(entry.text.trim())
        }
        // A line that is only a command may have been run, and not written.
        _ => None,
    };
    text.is_some_and(|text| !text.is_empty() && context.commands.iter().any(|command| command.contains(text)))
}
