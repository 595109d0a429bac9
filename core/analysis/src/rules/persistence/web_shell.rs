//! A new script was uploaded and then run by one client, or only the attacker requests it.
//!
//! Legitimate clients do not know its path.
//!
//! ATT&CK: T1505.003.

use crate::candidates::context::ScoringContext;
use crate::candidates::{Candidate, FileFacts};
use crate::data::{SCALE, parameters};
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "web-shell",
    tactic: "persistence",
    technique: Some("T1505.003"),
    summary: "A new script was uploaded and then run by one client, or only the attacker requests it",
    phase: Phase::Score(evaluate),
    order: 36,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    command_weight: f64,
    request_weight: f64,
    upload_weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let FileFacts { usage, signature, .. } = candidate.as_new_file()?;
    let mut evidence = EvidenceScore { actor: usage.uploader, ..EvidenceScore::default() };
    if usage.attacker.is_some() && (signature.weight >= SCALE.strong || usage.for_commands) {
        let weight = if usage.for_commands { PARAMETERS.command_weight } else { PARAMETERS.request_weight };
        evidence.add_linked(weight, "was requested by the attacker and by no legitimate client");
    }
    if let Some(uploader) = usage.uploader {
        let name = &context.findings.graph[uploader].name;
        evidence.add_linked(
            PARAMETERS.upload_weight,
            format!("appeared when {name} sent an upload, and {name} then ran it"),
        );
    }
    Signal::from_score(evidence)
}
