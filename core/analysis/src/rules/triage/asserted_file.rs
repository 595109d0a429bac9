//! An analyst reports a malicious file on an unsurveyed host.
//!
//! The manual finding substitutes for a survey.
//!
//! ATT&CK: no single technique.

use stair_types::{NodeClass, Rationale};

use crate::facts::Facts;
use crate::findings::Findings;
use crate::findings::artifacts::{Artifact, ArtifactKind};
use crate::findings::host_evidence::HostEvidence;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal, Subject};

const RULE: Rule = Rule {
    id: "asserted-file",
    tactic: "triage",
    technique: None,
    summary: "An analyst reports a malicious file on an unsurveyed host",
    phase: Phase::LogOnly(evaluate),
    order: 2,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, &Facts { hosts, .. }: &Facts) -> Vec<Signal> {
    let mut signals = Vec::new();
    let graph = &findings.graph;
    let unseen = graph
        .iter_nodes()
        .filter(|(host, node)| node.is_internal_asset() && HostEvidence::find_by_host(hosts, Some(*host)).is_none());
    for host in unseen.map(|(host, _)| host) {
        for path in graph.list_asserted_files(host) {
            let file = Subject::from_name(NodeClass::File, Some(host), &path);
            let text = format!("A responder found the attacker's {path} on {}", graph[host].name);
            signals.push(Signal::confirm(host, Rationale::new(text.clone(), Vec::new())));
            signals.push(Signal::link(host, file.clone(), "holds", None));
            let trace = Artifact::from_log(host, ArtifactKind::File { path, sha256: None }, None, "");
            signals.push(Signal::new(file, Claim::Artifact(Box::new(trace))).with_reason(text));
        }
    }

    signals
}
