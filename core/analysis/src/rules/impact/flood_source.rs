//! During a flood, an address holds many connections and completes no request.
//!
//! Alerts rarely name every source of a flood.
//!
//! ATT&CK: T1499.

use itertools::Itertools;
use stair_types::facts::{Activity, Threat};
use stair_types::{EvidenceRef, Rationale};

use crate::data::parameters;
use crate::facts::Facts;
use crate::facts::signatures::is_remote;
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::graph::EventGroup;
use crate::rules::{Phase, Rule};
use crate::signal::{Signal, Subject};

const RULE: Rule = Rule {
    id: "flood-source",
    tactic: "impact",
    technique: Some("T1499"),
    summary: "During a flood, an address holds many connections and completes no request",
    phase: Phase::Audit(evaluate),
    order: 3,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    min_connections: usize,
});

fn evaluate(findings: &Findings, _: &Facts, host_evidence: &HostEvidence) -> Vec<Signal> {
    let mut signals = Vec::new();
    let events = || findings.graph.events.iter().filter(|event| event.host == Some(host_evidence.host));
    let floods = events().filter(|event| {
        event.hostile && matches!(event.observation.activity, Activity::Alert { threat: Threat::DenialOfService, .. })
    });
    let ports = floods.filter_map(|event| event.observation.port).unique().collect_vec();
    let is_served = |event: &&EventGroup| {
        matches!(event.observation.activity, Activity::Request { status: ..400, .. } | Activity::Login { .. })
    };
    let served =
        events().filter(is_served).flat_map(|event| [event.remote, event.relay]).flatten().unique().collect_vec();
    for surveyed in &host_evidence.surveys {
        let flooded = surveyed.survey.sockets.iter().filter(|socket| ports.contains(&socket.local.port()));
        let held = flooded
            .filter_map(|socket| Some(socket.peer?.ip().to_canonical()))
            .filter(|peer| is_remote(*peer))
            .counts();
        for (peer, count) in held.into_iter().filter(|(_, count)| *count >= PARAMETERS.min_connections).sorted() {
            let is_exempt = |node| served.contains(&node) || findings.graph[node].is_exempt_from_blocking();
            if !findings.graph.find_address(peer).is_some_and(is_exempt) {
                let text = format!(
                    "{peer} holds {count} connections to {} during the flood, and finishes no request",
                    surveyed.host
                );
                let evidence = vec![EvidenceRef { sha256: surveyed.sha256.clone(), line: 1 }];
                signals.push(Signal::confirm(Subject::Address(peer), Rationale::new(text, evidence)));
                signals.push(Signal::link(Subject::Address(peer), host_evidence.host, "floods", Some("T1499")));
            }
        }
    }

    signals
}
