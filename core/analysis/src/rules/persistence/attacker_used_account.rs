//! The attacker logs in to an account that was created during the intrusion.
//!
//! They knew its credential.
//!
//! ATT&CK: T1136.001.

use crate::candidates::Candidate;
use crate::candidates::accounts::find_creation_event;
use crate::candidates::context::ScoringContext;
use crate::data::parameters;
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "attacker-used-account",
    tactic: "persistence",
    technique: Some("T1136.001"),
    summary: "The attacker logs in to an account that was created during the intrusion",
    phase: Phase::Score(evaluate),
    order: 72,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, score: &EvidenceScore) -> Option<Signal> {
    let account = candidate.as_account().filter(|_| score.weight > 0.0 && !score.predates_entry)?.item;
    let node = find_creation_event(context, account)?.account?;
    if !context.findings.sessions.iter().any(|session| session.hostile && session.account == node) {
        return None;
    }
    Signal::from_linked_evidence(PARAMETERS.weight, "was then used by the attacker")
}
