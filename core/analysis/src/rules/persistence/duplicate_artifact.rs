//! A file or entry has the same content as a confirmed one.
//!
//! Attackers reuse their tools on every host.
//!
//! ATT&CK: T1570.

use crate::candidates::context::ScoringContext;
use crate::candidates::{Candidate, CandidateKind, FileFacts};
use crate::data::parameters;
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "duplicate-artifact",
    tactic: "persistence",
    technique: Some("T1570"),
    summary: "A file or entry has the same content as a confirmed one",
    phase: Phase::Score(evaluate),
    order: 53,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let graph = &context.findings.graph;
    let reason = match &candidate.kind {
        CandidateKind::File(FileFacts { file, .. }) => {
            let original = context
                .indicators
                .get(file.sha256.as_deref()?)
                .filter(|node| context.planted.get(file.path.as_str()) != Some(*node))?;
            format!("has the same content as {}", graph[*original].name)
        }
        CandidateKind::Entry(seen, file) if !context.is_unchanged(*file) => {
            let find_own_node =
                || graph.find_artifact(candidate.class, Some(context.host_evidence.host), &candidate.key);
            let original =
                context.indicators.get(seen.item.value.as_str()).filter(|node| Some(**node) != find_own_node())?;
            format!("is the same as what the attacker added on {}", graph.get_host_name(graph[*original].host))
        }
        _ => return None,
    };
    Signal::from_linked_evidence(PARAMETERS.weight, reason)
}
