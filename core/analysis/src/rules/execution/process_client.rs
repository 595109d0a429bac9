//! A process was started from the attacker's connection, or from a trusted address.
//!
//! A responder who inspects the attacker's files names them too, so a trusted client clears the process.
//!
//! ATT&CK: T1059.004.

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::candidates::processes::find_malicious_client;
use crate::data::{SCALE, parameters};
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "process-client",
    tactic: "execution",
    technique: Some("T1059.004"),
    summary: "A process was started from the attacker's connection, or from a trusted address",
    phase: Phase::Score(evaluate),
    order: 23,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, score: &EvidenceScore) -> Option<Signal> {
    let (process, graph) = (candidate.as_process()?.item, &context.findings.graph);
    if let Some(client) = find_malicious_client(context, process) {
        let mut evidence = EvidenceScore { actor: Some(client), ..EvidenceScore::default() };
        evidence.add_linked(
            PARAMETERS.weight,
            format!("was started from the attacker's connection, from {}", graph[client].name),
        );
        return Signal::from_score(evidence);
    }
    if !graph[graph.find_address(process.client?)?].trusted || score.weight >= SCALE.strong {
        return None;
    }
    Signal::from_clearance("was started from a trusted address")
}
