//! An alert names a surveyed file or process.
//!
//! Malware, web shell and ransomware alerts weigh more than others.
//!
//! ATT&CK: no single technique.

use stair_types::NodeClass;

use crate::candidates::context::ScoringContext;
use crate::candidates::{Candidate, CandidateKind};
use crate::facts::score::EvidenceScore;
use crate::graph::derive_process_key;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "alerted-artifact",
    tactic: "execution",
    technique: None,
    summary: "An alert names a surveyed file or process",
    phase: Phase::Score(evaluate),
    order: 35,
};
inventory::submit!(RULE);

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let weight = match &candidate.kind {
        CandidateKind::File(facts) => context.get_alert_weight(NodeClass::File, &facts.file.path)?,
        CandidateKind::Process(seen) => {
            context.get_alert_weight(NodeClass::Process, &derive_process_key(&seen.item.command))?
        }
        _ => return None,
    };
    Signal::from_linked_evidence(weight, "is named in an alert")
}
