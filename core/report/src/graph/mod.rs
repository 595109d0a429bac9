//! The attack graph, reduced to a readable size.

mod layout;
mod svg;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use stair_api::format::format_label;
use stair_api::*;

pub use self::svg::render_svg;
use crate::sanitize::sanitize_text;

/// Further nodes of one class and state share a card. The limit is halved for nodes that are not suspected.
const MAX_CARDS_PER_GROUP: usize = 4;
/// Past this many, all further nodes share the card of their group.
const MAX_SINGLE_CARDS: usize = 28;

pub struct Diagram {
    pub cards: Vec<DiagramNode>,
    /// At most one from a card to another, the most important first.
    pub arrows: Vec<DiagramEdge>,
}

pub struct DiagramNode {
    pub name: String,
    pub caption: String,
    pub state: Disposition,
    pub handled: Option<String>,
}

pub struct DiagramEdge {
    pub from: usize,
    pub to: usize,
    pub label: String,
}

#[derive(PartialEq, Eq, Hash)]
enum GroupKey<'a> {
    Single(&'a str),
    Shared(NodeClass, Disposition),
}

impl Diagram {
    pub fn from_incident(incident: &Incident) -> Self {
        let joined: HashSet<&str> =
            incident.list_attack_edges().flat_map(|edge| [edge.from.as_str(), edge.to.as_str()]).collect();
        // A host without edges is named in the captions of its artifacts.
        let is_drawn = |node: &&Node| {
            joined.contains(node.id.as_str()) || node.state == Disposition::Confirmed && node.class != NodeClass::Host
        };

        let mut members: IndexMap<GroupKey, Vec<&Node>> = IndexMap::new();
        let mut group_counts: HashMap<_, usize> = HashMap::new();
        let mut card_of = HashMap::new();
        for node in incident.nodes.iter().filter(is_drawn) {
            let in_group = group_counts.entry((node.class, node.state)).or_default();
            *in_group += 1;
            let max_nodes =
                if node.state >= Disposition::Suspected { MAX_CARDS_PER_GROUP } else { MAX_CARDS_PER_GROUP / 2 };
            let single = *in_group <= max_nodes && members.len() < MAX_SINGLE_CARDS;
            let entry = members.entry(if single {
                GroupKey::Single(&node.id)
            } else {
                GroupKey::Shared(node.class, node.state)
            });
            card_of.insert(node.id.as_str(), entry.index());
            entry.or_default().push(node);
        }

        let mut arrows = IndexMap::new();
        for edge in incident.list_attack_edges() {
            if let (Some(&from), Some(&to)) = (card_of.get(edge.from.as_str()), card_of.get(edge.to.as_str()))
                && from != to
            {
                arrows.entry((from, to)).or_insert_with(|| DiagramEdge { from, to, label: sanitize_text(&edge.label) });
            }
        }
        Self {
            cards: members.values().map(|nodes| build_node(nodes)).collect(),
            arrows: arrows.into_values().collect(),
        }
    }
}

fn build_node(nodes: &[&Node]) -> DiagramNode {
    let first = nodes[0];
    let shared = |field: fn(&Node) -> &Option<String>| {
        field(first).as_ref().filter(|_| nodes.iter().all(|node| field(node) == field(first)))
    };
    let host_suffix = format_host_suffix(shared(|node| &node.host));
    DiagramNode {
        name: if nodes.len() == 1 { sanitize_text(&first.name) } else { format!("{} more", nodes.len()) },
        caption: sanitize_text(format!("{}{host_suffix}", format_label(first.class))),
        state: first.state,
        handled: shared(|node| &node.handled).map(sanitize_text),
    }
}

/// " on web-1", or nothing.
pub fn format_host_suffix(host: Option<&String>) -> String {
    host.map(|host| format!(" on {host}")).unwrap_or_default()
}
