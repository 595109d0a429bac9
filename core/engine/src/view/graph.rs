//! The graph with the response in it, most important first.

use std::cmp::Reverse;

use foldhash::HashSet;
use itertools::Itertools;
use petgraph::visit::EdgeRef;
use stair_analysis::investigation::AppliedSignal;
use stair_api::*;

use stair_planning::objectives::IncidentContext;

use super::response::{DEFENDER_NODE_ID, ResponseOverlay, insert_response_edges};

fn to_node_signal(signal: &AppliedSignal) -> NodeSignal {
    let AppliedSignal { rule_id, weight, reason, citations, .. } = signal.clone();
    NodeSignal { rule_id: rule_id.into(), weight, reason, citations }
}

pub fn build_graph(case: IncidentContext, actions: &[Action]) -> (Vec<Node>, Vec<Edge>) {
    let graph = &case.findings.graph;
    let is_node = |id: &str| graph.find_node(id).is_some();
    let containing_files = list_containing_files(case);
    let ResponseOverlay { handled, edges: response_edges } =
        ResponseOverlay::new(case.catalog, actions, is_node, &containing_files);

    let hostile_sessions = case.findings.sessions.iter().filter(|session| session.hostile);
    let compromising_sources: HashSet<_> = hostile_sessions.filter_map(|session| session.source).collect();
    let by_importance = graph.iter_nodes().sorted_by_key(|(index, node)| {
        let is_attempt_only =
            node.class == NodeClass::Address && node.rationales.len() < 2 && !compromising_sources.contains(index);
        (
            Reverse(node.disposition.max(Disposition::Observed)),
            is_attempt_only && node.disposition > Disposition::Observed,
            Reverse(node.priority),
        )
    });
    let mut nodes = by_importance
        .map(|(index, node)| Node {
            id: node.id.clone(),
            kind: if matches!(node.class, NodeClass::Host | NodeClass::Address | NodeClass::Domain) {
                NodeKind::Machine
            } else {
                NodeKind::Artifact
            },
            class: node.class,
            name: node.name.clone(),
            aliases: node.aliases.clone(),
            host: node.host.map(|host| graph[host].name.clone()),
            state: node.disposition,
            reasons: node.rationales.iter().map(|ground| ground.text.clone()).collect(),
            signals: case.findings.get_node_signals(index).iter().map(to_node_signal).collect(),
            handled: handled.get(node.id.as_str()).map(|word| (*word).into()),
            must_stay_up: node.must_stay_up,
            evidence: node
                .rationales
                .iter()
                .flat_map(|ground| &ground.evidence)
                .chain(&node.evidence)
                .unique()
                .take(6)
                .cloned()
                .collect(),
        })
        .collect_vec();
    nodes.push(Node {
        id: DEFENDER_NODE_ID.into(),
        kind: NodeKind::Defender,
        class: NodeClass::Responder,
        name: "Stair".into(),
        aliases: Vec::new(),
        host: None,
        state: Disposition::Cleared,
        reasons: Vec::new(),
        signals: Vec::new(),
        handled: None,
        must_stay_up: false,
        evidence: Vec::new(),
    });

    let mut merged: indexmap::IndexMap<_, (Edge, bool)> = indexmap::IndexMap::new();
    for reference in graph.inner.edge_references() {
        let (link, from, to) = (reference.weight(), &graph[reference.source()], &graph[reference.target()]);
        let event_group = link.event_index.map(|index| &graph.events[index]);
        let kind =
            if event_group.is_some_and(|event_group| event_group.hostile) { EdgeKind::Attack } else { link.kind };
        let created = case.findings.artifacts.get(&reference.target()).and_then(|trace| trace.time);
        let (count, first, last) = event_group.map_or((1, created, created), |event_group| {
            (event_group.count, event_group.get_first_time(), event_group.get_last_time())
        });
        // An edge without a log event cites the evidence of its artifact.
        let list_artifact_evidence = || {
            let artifact = if to.host.is_none() && from.host.is_some() { from } else { to };
            let grounds = artifact.rationales.iter().flat_map(|ground| &ground.evidence);
            artifact.evidence.iter().chain(grounds).unique().take(6).cloned().collect()
        };
        let key = (reference.source(), reference.target(), kind, &link.label);
        let build_edge = || Edge {
            from: from.id.clone(),
            to: to.id.clone(),
            kind,
            label: link.label.clone(),
            technique: link.technique.clone(),
            count: 0,
            evidence: event_group.map_or_else(list_artifact_evidence, |event_group| event_group.list_citations()),
            first,
            last,
        };
        let is_failed_login = event_group.is_some_and(|event_group| event_group.is_failed_login());
        let (edge, _) = merged.entry(key).or_insert_with(|| (build_edge(), is_failed_login));
        edge.count += count;
        (edge.first, edge.last) = (edge.first.into_iter().chain(first).min(), edge.last.max(last));
    }
    let by_importance = merged
        .into_values()
        .sorted_by_key(|(edge, is_failed_login)| (edge.kind, *is_failed_login, Reverse(edge.count)));
    (nodes, insert_response_edges(by_importance.map(|(edge, _)| edge).collect(), response_edges))
}

/// The id of each confirmed artifact that has a path, with the id of the file at that path.
pub fn list_containing_files(case: IncidentContext) -> Vec<(String, String)> {
    let graph = &case.findings.graph;
    let pairs = case.findings.list_confirmed_artifacts().filter_map(|(node, trace)| {
        Some((graph[node].id.clone(), graph.format_artifact_id(NodeClass::File, Some(trace.host), trace.get_path()?)))
    });
    pairs.collect()
}
