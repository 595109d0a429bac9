//! A detached process runs as a site's account in its directory.
//!
//! A web script does not normally leave processes behind.
//!
//! ATT&CK: T1505.003.

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::candidates::processes::find_parent;
use crate::data::parameters;
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "orphaned-web-process",
    tactic: "persistence",
    technique: Some("T1505.003"),
    summary: "A detached process runs as a site's account in its directory",
    phase: Phase::Score(evaluate),
    order: 45,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let seen = candidate.as_process()?;
    let site = context.host_evidence.find_site(&seen.item.directory)?;
    if !site.accounts.contains(&seen.item.account) || find_parent(seen).is_some_and(|parent| parent.pid != 1) {
        return None;
    }
    Signal::from_evidence(PARAMETERS.weight, "was left running by a web script")
}
