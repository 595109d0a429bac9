//! A file changed or a process started during an access window or a legitimate session.
//!
//! The weight depends on who had the rights to make the change at that time.
//!
//! ATT&CK: no single technique.

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::data::SCALE;
use crate::facts::score::EvidenceScore;
use crate::facts::temporal_attribution::HostChange;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "change-timing",
    tactic: "execution",
    technique: None,
    summary: "A file changed or a process started during an access window or a legitimate session",
    phase: Phase::Score(evaluate),
    order: 60,
};
inventory::submit!(RULE);

fn evaluate(context: &ScoringContext, candidate: &Candidate, score: &EvidenceScore) -> Option<Signal> {
    let (findings, host) = (context.findings, context.host_evidence.host);
    if let Some(facts) = candidate.as_file() {
        let change = HostChange::from_file(facts.file, if facts.is_new { "was written" } else { "was changed" });
        return Signal::from_score(findings.score_timing(host, change));
    }
    let process = candidate.as_process()?.item;
    let start =
        HostChange { subject: "", verb: "started", time: process.started, owner: &process.account, open_to_all: false };
    let timing = findings.score_timing(host, start);
    // A short-lived child of anything can start at such a time.

    if timing.get_total_weight() > SCALE.weak || score.weight > 0.0 { Signal::from_score(timing) } else { None }
}
