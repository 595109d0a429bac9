//! An unlinked file or process is older than the attacker's first entry.
//!
//! Age clears it, unless it looks like a backdoor or the log was edited. `touch` cannot set ctime back.
//!
//! ATT&CK: no single technique.

use crate::candidates::context::ScoringContext;
use crate::candidates::files::is_implicated;
use crate::candidates::{Candidate, CandidateKind};
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "predates-intrusion",
    tactic: "triage",
    technique: None,
    summary: "An unlinked file or process is older than the attacker's first entry",
    phase: Phase::Score(evaluate),
    order: 40,
};
inventory::submit!(RULE);

fn evaluate(context: &ScoringContext, candidate: &Candidate, score: &EvidenceScore) -> Option<Signal> {
    let (time, proof) = match &candidate.kind {
        CandidateKind::File(facts) if !is_implicated(context, facts, score) => {
            (facts.file.changed, "last changed before the attacker got in")
        }
        CandidateKind::Process(seen) if !score.is_linked => (seen.item.started, "started before the attacker got in"),
        _ => return None,
    };
    if !context.predates(time) {
        return None;
    }
    Signal::from_score(context.score_age(score.weight, time, false, proof))
}
