//! A confirmed artifact compromises its host, and links to the planted files that it runs.
//!
//! The attacker had write access to that host.
//!
//! ATT&CK: no single technique.

use stair_types::format::truncate_chars;
use stair_types::{NodeClass, Rationale};

use crate::findings::Findings;
use crate::findings::artifacts::{Artifact, ArtifactKind};
use crate::graph::NodeIndex;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "artifact-host",
    tactic: "execution",
    technique: None,
    summary: "A confirmed artifact compromises its host, and links to the planted files that it runs",
    phase: Phase::Artifact(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, node: NodeIndex, trace: &Artifact) -> Vec<Signal> {
    let mut signals = Vec::new();
    let rationale = |text| Rationale::new(text, findings.graph[node].evidence.clone());
    let (name, host) = (truncate_chars(&findings.graph[node].name, 100), findings.graph[trace.host].name.clone());

    if !findings.graph[trace.host].is_confirmed() {
        signals.push(Signal::confirm(trace.host, rationale(format!("The attacker left {name} on {host}"))));
    }
    for path in trace.paths.iter().filter(|_| !matches!(trace.kind, ArtifactKind::File { .. })) {
        let file = findings.graph.find_artifact(NodeClass::File, Some(trace.host), path);
        if let Some(file) = file.filter(|file| findings.graph[*file].is_confirmed()) {
            signals.push(Signal::link(node, file, "runs", None));
        }
    }

    signals
}
