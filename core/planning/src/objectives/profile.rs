//! The evaluation profile: what the harness must protect, and what it may destroy, on one host.

use itertools::Itertools;
use stair_api::{Disposition, NodeClass};
use stair_harness::{ConfirmedTarget, EvaluationProfile};
use stair_types::facts::Activity;

use super::IncidentContext;
use stair_analysis::graph::{Node, NodeIndex};
use stair_analysis::investigation::{ArtifactKind, Remediation};

pub fn build_profile(case: IncidentContext, host: Option<NodeIndex>) -> EvaluationProfile {
    let (findings, graph) = (case.findings, &case.findings.graph);
    let mut profile = EvaluationProfile::default();
    for (index, node) in graph.iter_nodes().filter(|(_, node)| node.host.is_none() || node.host == host) {
        let is_allowlisted = node.must_stay_up || node.asserted_hostile == Some(false);
        if is_allowlisted || node.relay {
            profile.never_block.extend(&node.addresses);
        }
        if is_allowlisted {
            profile.protected.push(node.name.clone());
        } else if node.is_confirmed() {
            profile.confirmed.extend(node.addresses.iter().copied().map(ConfirmedTarget::Address));
            profile
                .confirmed
                .extend(classify_node(node, findings.artifacts.get(&index).map(|artifact| &artifact.kind)));
        }
    }
    let entry = |path: &String, text: &String| ConfirmedTarget::Entry { path: path.clone(), text: text.clone() };
    for (_, artifact) in findings.list_confirmed_artifacts().filter(|(_, artifact)| Some(artifact.host) == host) {
        let targets = match &artifact.kind {
            ArtifactKind::Entry(line) | ArtifactKind::ExposedKey(line) => vec![entry(&line.path, &line.text)],
            ArtifactKind::Tampered { path, lines, .. } => lines
                .iter()
                .map(|line| entry(path, line))
                .chain([ConfirmedTarget::TamperedFile(path.clone())])
                .collect(),
            ArtifactKind::Replaced { path } => vec![ConfirmedTarget::TamperedFile(path.clone())],
            ArtifactKind::File { path, .. } => vec![ConfirmedTarget::PlantedFile(path.clone())],
            ArtifactKind::Process { identity, .. } => vec![ConfirmedTarget::Process(identity.clone())],
            ArtifactKind::Account | ArtifactKind::Privilege => continue,
        };
        profile.confirmed.extend(targets);
    }
    for weakness in findings.misconfigurations.iter().filter(|weakness| Some(weakness.host) == host) {
        if let Remediation::RevokeRule(rule) = &weakness.remediation {
            profile.confirmed.insert(entry(&rule.path, &rule.text));
        }
    }

    let benign_groups = graph.events.iter().filter(|group| {
        let is_benign = group.remote.is_some_and(|client| {
            graph[client].disposition < Disposition::Suspected || graph[client].is_internal_asset()
        });
        group.host == host && is_benign && !group.hostile && !group.superseded && !group.is_suspicious()
    });
    let clients = benign_groups.clone().filter(|group| group.relay.is_none()).filter_map(|group| {
        let port = match group.observation.activity {
            Activity::Login { .. } => group.observation.port.unwrap_or(22),
            Activity::Request { status: ..400, .. } => group.observation.port.unwrap_or(80),
            _ => return None,
        };
        Some(graph[group.remote?].addresses.iter().map(move |address| (*address, port)))
    });
    profile.clients = clients.flatten().unique().collect();
    let targets = benign_groups.flat_map(|group| match &group.observation.activity {
        Activity::Request { method, path, status: 200..300, .. } if method == "GET" => {
            if group.samples.is_empty() {
                std::slice::from_ref(path)
            } else {
                group.samples.as_slice()
            }
        }
        _ => &[],
    });
    profile.legitimate_requests = targets.unique().cloned().collect();
    profile
}

/// A confirmed account or file is attacker-created only if `artifact` says so, or if a file without one has an
/// analyst's verdict.
fn classify_node(node: &Node, artifact: Option<&ArtifactKind>) -> Option<ConfirmedTarget> {
    let name = node.name.clone();
    Some(match (node.class, artifact) {
        (NodeClass::Job | NodeClass::StartupEntry, _) => return None,
        (NodeClass::Account, Some(ArtifactKind::Account)) => ConfirmedTarget::PlantedAccount(name),
        (NodeClass::Account, _) => ConfirmedTarget::CompromisedAccount(name),
        (NodeClass::File, Some(ArtifactKind::File { .. })) => ConfirmedTarget::PlantedFile(name),
        (NodeClass::File, None) if node.asserted_hostile == Some(true) => ConfirmedTarget::PlantedFile(name),
        (NodeClass::File, _) => ConfirmedTarget::TamperedFile(name),
        (NodeClass::Process, _) => ConfirmedTarget::Process(name),
        _ => name.parse().map_or(ConfirmedTarget::Other(name), ConfirmedTarget::Address),
    })
}
