//! Exactly one login can account for a confirmed artifact.
//!
//! This leads backwards from an artifact to the initial access.
//!
//! ATT&CK: T1078.

use stair_types::format::truncate_chars;

use crate::findings::Findings;
use crate::findings::access_window::AccessLevel;
use crate::findings::artifacts::{Artifact, ArtifactKind};
use crate::graph::NodeIndex;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "artifact-login",
    tactic: "initial-access",
    technique: Some("T1078"),
    summary: "Exactly one login can account for a confirmed artifact",
    phase: Phase::Artifact(evaluate),
    order: 3,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, node: NodeIndex, trace: &Artifact) -> Vec<Signal> {
    let Some(index) = find_responsible_login(findings, node, trace).filter(|index| !findings.sessions[*index].hostile)
    else {
        return Vec::new();
    };
    let (graph, session) = (&findings.graph, &findings.sessions[index]);
    let (source, account) = (graph.get_source_name(session.source), &graph[session.account].name);
    let (name, host) = (truncate_chars(&graph[node].name, 100), &graph[trace.host].name);
    vec![Signal::confirm_session(index, format!("{source} was logged in as {account} when {name} appeared on {host}"))]
}

/// The one login that can account for an artifact which nothing else accounts for.
fn find_responsible_login(findings: &Findings, node: NodeIndex, trace: &Artifact) -> Option<usize> {
    let time = trace.time?;
    if let ArtifactKind::Process { client: Some(client), .. } = trace.kind {
        return findings.find_client_login(trace.host, client, time);
    }
    let [index] = findings.list_capable_sessions(trace.host, time, &trace.owner)[..] else { return None };
    let session = &findings.sessions[index];
    if findings.find_unsampled_user(trace.host, time, &trace.owner).is_some() {
        return None;
    }
    let covering = findings.windows.find_overlapping(trace.host, time..=time);
    let mut windows = covering.into_iter().filter(|window| window.through != node);
    let explained = windows.any(|window| match window.level {
        AccessLevel::PostCompromise => {
            window.acts_as(&trace.owner)
                && Some(window.from) < session.sighted.time
                && findings.artifacts.contains_key(&window.through)
        }
        level => level > AccessLevel::Doubtful,
    });
    let is_trusted = session.source.is_some_and(|source| findings.graph[source].trusted)
        || findings.get_sessions_from(session.source).any(|other| other.is_legitimate() && other.precedes(session));
    // In a file of many lines, the time is that of the last line's author, who may be someone else.
    let shared_file = matches!(trace.kind, ArtifactKind::Entry(_) | ArtifactKind::Tampered { .. });
    let circumstantial = shared_file || session.open_at.is_some();
    let excused = is_trusted && circumstantial && session.suspicion.is_none();
    (!explained && !excused).then_some(index)
}
