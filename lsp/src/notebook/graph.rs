//! The subgraph of an incident that is rendered as a diagram.

use std::collections::HashMap;
use std::fmt::Write;

use itertools::Itertools;
use serde::Serialize;
use stair_api::{Disposition, EdgeKind, Incident, Node, NodeKind};

use super::escape::{escape_mermaid_label, escape_plain_text};
use super::format::{format_disposition, format_label, truncate_chars};

const MAX_NODES: usize = 18;
/// Unsuspicious entities are included only up to this node count.
const MAX_NODES_WITH_CONTEXT: usize = 8;
const MAX_EDGES: usize = 28;

#[derive(Debug, Serialize)]
pub struct GraphDiagram {
    pub shapes: Vec<DiagramNode>,
    pub arrows: Vec<DiagramEdge>,
    /// How many entities are not drawn.
    pub omitted: usize,
}

#[derive(Debug, Serialize)]
pub struct DiagramNode {
    /// Derived from the node's id, so that a new node changes no other line of a diff.
    pub key: String,
    pub name: String,
    pub caption: String,
    pub kind: NodeKind,
    pub state: Disposition,
    pub handled: bool,
}

#[derive(Debug, Serialize)]
pub struct DiagramEdge {
    pub from: String,
    pub to: String,
    pub label: String,
    pub attack: bool,
}

impl GraphDiagram {
    /// Selects suspicious entities and their neighbours. Response actions appear in the captions.
    pub fn from_incident(incident: &Incident) -> Self {
        let nodes: HashMap<_, _> = incident.nodes.iter().map(|node| (node.id.as_str(), node)).collect();
        let mut graph = Self { shapes: Vec::new(), arrows: Vec::new(), omitted: 0 };
        let mut drawn = Vec::new();
        let edges = incident.edges.iter().filter(|edge| edge.kind != EdgeKind::Response && edge.from != edge.to);
        let edges =
            edges.filter_map(|edge| Some((edge, *nodes.get(edge.from.as_str())?, *nodes.get(edge.to.as_str())?)));
        let is_context_edge = |from: &Node, to: &Node| from.state.min(to.state) < Disposition::Suspected;
        for (edge, from, to) in edges.sorted_by_key(|(_, from, to)| is_context_edge(from, to)) {
            let max_nodes = if is_context_edge(from, to) { MAX_NODES_WITH_CONTEXT } else { MAX_NODES };
            let attack = edge.kind == EdgeKind::Attack;
            let new: Vec<_> = [&from.id, &to.id].into_iter().filter(|id| !drawn.contains(id)).collect();
            let fits = drawn.len() + new.len() <= max_nodes && graph.arrows.len() < MAX_EDGES;
            if fits && (attack || from.state >= Disposition::Suspected) {
                drawn.extend(new);
                let count_suffix = if edge.count > 1 { format!(" ×{}", edge.count) } else { String::new() };
                let label = escape_plain_text(&truncate_chars(&edge.label, 26)) + &count_suffix;
                graph.arrows.push(DiagramEdge {
                    from: compute_node_key(&from.id),
                    to: compute_node_key(&to.id),
                    label,
                    attack,
                });
            }
        }
        for node in incident.nodes.iter().filter(|node| node.state >= Disposition::Suspected) {
            if drawn.len() < MAX_NODES && !drawn.contains(&&node.id) {
                drawn.push(&node.id);
            }
        }
        drawn.sort();
        graph.arrows.sort_by(|a, b| (&a.from, &a.to, &a.label).cmp(&(&b.from, &b.to, &b.label)));
        let entities = incident.nodes.iter().filter(|node| node.kind != NodeKind::Defender).count();
        graph.omitted = entities.saturating_sub(drawn.len());
        graph.shapes.extend(drawn.iter().map(|id| nodes[id.as_str()]).map(|node| DiagramNode {
            key: compute_node_key(&node.id),
            name: escape_plain_text(&truncate_chars(&node.name, 26)),
            caption: escape_plain_text(&format!("{}, {}", format_label(node.class), format_disposition(node))),
            kind: node.kind,
            state: node.state,
            handled: node.handled.is_some(),
        }));
        graph
    }

    pub fn to_mermaid(&self) -> String {
        let mut text = String::from("```mermaid\nflowchart LR\n");
        for DiagramNode { key, name, caption, kind, state, .. } in &self.shapes {
            let (open, close) = if *kind == NodeKind::Machine { ('[', ']') } else { ('(', ')') };
            let _ = writeln!(
                text,
                "  {key}{open}\"{}<br>{}\"{close}:::{state}",
                escape_mermaid_label(name),
                escape_mermaid_label(caption)
            );
        }
        for DiagramEdge { from, to, label, attack } in &self.arrows {
            let line = if *attack { "-->" } else { "-.->" };
            let _ = writeln!(text, "  {from} {line}|\"{}\"| {to}", escape_mermaid_label(label));
        }
        text + "  classDef confirmed stroke:#d1242f,stroke-width:2px\n  classDef suspected stroke:#bf8700,stroke-width:2px\n```"
    }
}

fn compute_node_key(id: &str) -> String {
    format!("n{:06x}", super::checksum::compute_checksum(0, id) >> 8)
}
