//! A process runs a planted file, or has a malicious parent, entry or account.
//!
//! What a confirmed artifact starts is the attacker's too.
//!
//! ATT&CK: T1059.

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::candidates::processes::find_parent;
use crate::data::parameters;
use crate::facts::score::EvidenceScore;
use crate::findings::artifacts::ArtifactKind;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "process-lineage",
    tactic: "execution",
    technique: Some("T1059"),
    summary: "A process runs a planted file, or has a malicious parent, entry or account",
    phase: Phase::Score(evaluate),
    order: 31,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let seen = candidate.as_process()?;
    let (process, parent, findings, host) =
        (seen.item, find_parent(seen), context.findings, context.host_evidence.host);
    let mut evidence = EvidenceScore::default();
    if let Some(name) = context.find_planted_name(&candidate.trace.paths) {
        evidence.add_linked(PARAMETERS.weight, format!("runs the attacker's {name}"));
    }
    for (node, other) in findings.list_host_artifacts(host) {
        match &other.kind {
            ArtifactKind::Process { identity, .. } if parent.is_some_and(|parent| parent.identity == *identity) => {
                evidence.add_linked(PARAMETERS.weight, "was started by a process of the attacker's");
            }
            ArtifactKind::Entry(entry) if entry.value.len() > 8 && process.command.contains(entry.value.trim()) => {
                evidence
                    .add_linked(PARAMETERS.weight, format!("was started by the attacker's entry in {}", entry.path));
            }
            ArtifactKind::Account if findings.graph[node].name == process.account && process.account != "root" => {
                evidence.add_linked(PARAMETERS.weight, "runs as an account that the attacker made");
            }
            _ => {}
        }
    }

    Signal::from_score(evidence)
}
