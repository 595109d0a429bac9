//! The part of a view that the rules and the configuration determine: derived, or restored from a closure.

use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use stair_api::*;
use stair_harness::Catalog;
use stair_planning::objectives::{IncidentContext, ResponsePlan};
use stair_state::IncidentState;
use stair_types::schema::{StoredEdge, StoredFindings, StoredNode, StoredSignal, StoredTechnique};

use super::graph::{build_graph, list_containing_files};
use super::response::{ResponseOverlay, insert_response_edges};
use super::summary::{self, Headlines};

pub type SharedGraph = (Arc<[Node]>, Arc<[Edge]>);

pub struct FindingsView {
    pub headlines: Headlines,
    pub graph: SharedGraph,
    pub techniques: Vec<Technique>,
    pub follow_ups: Vec<String>,
    pub coverage_gaps: Vec<CoverageGap>,
    /// The stage of each open objective, in order.
    pub open_stages: Vec<Stage>,
    pub rule_set_version: Option<u32>,
}

impl FindingsView {
    /// `cached_graph` must be of the same findings and `actions`.
    pub fn from_rules(
        case: IncidentContext,
        agenda: &ResponsePlan,
        actions: &[Action],
        cached_graph: Option<SharedGraph>,
    ) -> Self {
        let graph = cached_graph.unwrap_or_else(|| {
            let (nodes, edges) = build_graph(case, actions);
            (nodes.into(), edges.into())
        });
        Self {
            headlines: summary::build_headlines(case),
            techniques: list_techniques(&graph.1),
            follow_ups: list_follow_ups(case, agenda),
            coverage_gaps: stair_planning::coverage::list_gaps(case),
            open_stages: list_open_stages(agenda),
            rule_set_version: None,
            graph,
        }
    }

    /// `cached_graph` must be of the same findings and `actions`.
    pub fn from_stored(
        stored: &StoredFindings,
        ledger: &IncidentState,
        catalogue: &Catalog,
        actions: &[Action],
        cached_graph: Option<SharedGraph>,
    ) -> Self {
        let restore_gap =
            |gap: &CoverageGap| CoverageGap { accepted_by: ledger.accepted_gaps.get(&gap.id).cloned(), ..gap.clone() };
        let restore_technique = |StoredTechnique { id, name, tactic }| Technique { id, name, tactic };
        Self {
            headlines: Headlines {
                title: stored.title.clone(),
                severity: stored.severity,
                lines: stored.headlines.clone(),
            },
            graph: cached_graph.unwrap_or_else(|| restore_graph(stored, catalogue, actions)),
            techniques: stored.techniques.iter().cloned().map(restore_technique).collect(),
            follow_ups: stored.follow_ups.clone(),
            coverage_gaps: stored.coverage_gaps.iter().map(restore_gap).collect(),
            open_stages: stored.open_stages.clone(),
            rule_set_version: ledger.stored_findings.as_ref().map(|reference| reference.rule_set_version),
        }
    }
}

/// The current findings in their stored form.
pub fn capture_findings(case: IncidentContext, agenda: &ResponsePlan) -> StoredFindings {
    let graph = &case.findings.graph;
    let (nodes, edges) = build_graph(case, &[]);
    let Headlines { title, severity, lines } = summary::build_headlines(case);
    let targets = case.state.actions.iter().flat_map(|record| &record.action.step.targets);
    let former_node_ids = targets.filter(|id| graph.find_node(id).is_some_and(|node| graph[node].id != **id));
    let capture_technique = |Technique { id, name, tactic }| StoredTechnique { id, name, tactic };
    StoredFindings {
        title,
        severity,
        headlines: lines,
        techniques: list_techniques(&edges).into_iter().map(capture_technique).collect(),
        nodes: nodes.into_iter().map(capture_node).collect(),
        edges: edges.into_iter().map(capture_edge).collect(),
        follow_ups: list_follow_ups(case, agenda),
        coverage_gaps: stair_planning::coverage::list_gaps(case),
        open_stages: list_open_stages(agenda),
        containing_files: list_containing_files(case),
        former_node_ids: former_node_ids.unique().cloned().collect(),
    }
}

fn capture_node(node: Node) -> StoredNode {
    let Node { id, kind, class, name, aliases, host, state, reasons, signals, handled: _, must_stay_up, evidence } =
        node;
    let convert_signal =
        |NodeSignal { rule_id, weight, reason, citations }| StoredSignal { rule_id, weight, reason, citations };
    let signals = signals.into_iter().map(convert_signal).collect();
    StoredNode { id, kind, class, name, aliases, host, state, reasons, signals, must_stay_up, evidence }
}

fn restore_node(node: StoredNode, handled: Option<String>) -> Node {
    let StoredNode { id, kind, class, name, aliases, host, state, reasons, signals, must_stay_up, evidence } = node;
    let convert_signal =
        |StoredSignal { rule_id, weight, reason, citations }| NodeSignal { rule_id, weight, reason, citations };
    let signals = signals.into_iter().map(convert_signal).collect();
    Node { id, kind, class, name, aliases, host, state, reasons, signals, handled, must_stay_up, evidence }
}

fn capture_edge(edge: Edge) -> StoredEdge {
    let Edge { from, to, kind, label, technique, count, first, last, evidence } = edge;
    StoredEdge { from, to, kind, label, technique, count, first, last, evidence }
}

fn restore_edge(edge: StoredEdge) -> Edge {
    let StoredEdge { from, to, kind, label, technique, count, first, last, evidence } = edge;
    Edge { from, to, kind, label, technique, count, first, last, evidence }
}

fn restore_graph(stored: &StoredFindings, catalogue: &Catalog, actions: &[Action]) -> SharedGraph {
    let node_ids: HashSet<&str> =
        stored.nodes.iter().map(|node| &node.id).chain(&stored.former_node_ids).map(String::as_str).collect();
    let overlay = ResponseOverlay::new(catalogue, actions, |id| node_ids.contains(id), &stored.containing_files);
    let get_handled = |node: &StoredNode| overlay.handled.get(node.id.as_str()).map(|label| (*label).to_owned());
    let nodes = stored.nodes.iter().map(|node| restore_node(node.clone(), get_handled(node))).collect();
    let edges = stored.edges.iter().cloned().map(restore_edge).collect();
    (nodes, insert_response_edges(edges, overlay.edges).into())
}

fn list_techniques(edges: &[Edge]) -> Vec<Technique> {
    let ids = edges.iter().filter(|edge| edge.kind == EdgeKind::Attack).filter_map(|edge| edge.technique.as_deref());
    ids.unique().filter_map(stair_intake::find_technique).collect()
}

fn list_open_stages(agenda: &ResponsePlan) -> Vec<Stage> {
    agenda.objectives.iter().map(|objective| objective.phase.to_stage()).collect()
}

fn list_follow_ups(case: IncidentContext, agenda: &ResponsePlan) -> Vec<String> {
    let (findings, graph) = (case.findings, &case.findings.graph);
    let flaws = findings.endpoints.iter().filter(|endpoint| graph[endpoint.node].is_confirmed()).map(|endpoint| {
        let (path, host) = (format::truncate_chars(&endpoint.path, 100), graph.get_host_name(endpoint.host));
        format!("Fix the flaw in {path} on {host}, and change any secret that it gave away. A web server rule is only a stopgap.")
    });
    let uploads = findings
        .upload_directories
        .iter()
        .map(|uploads| format!("Make the application on {} refuse uploads of scripts.", graph[uploads.host].name));
    agenda.unmet.iter().chain(&findings.recommendations).cloned().chain(flaws).chain(uploads).unique().collect()
}
