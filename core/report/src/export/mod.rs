//! An incident in the formats that other tools read.

pub mod bundle;
mod cacao;
mod spreadsheet;
mod stix;

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use stair_api::{Edge, Evidence, EvidenceKind, Incident, Node, NodeClass};

pub use self::cacao::build_cacao_playbook;
pub use self::spreadsheet::render_csv;
pub use self::stix::build_stix_bundle;

/// Stair as the author of STIX objects and playbooks.
const IDENTITY: &str = "identity--5b0c1f4e-8d57-4c3a-9a41-7e2f6d3b9c10";

/// The same on every export, so that a second import updates the first. Both standards ask for version 4.
fn build_identifier(kind: &str, incident: &Incident, key: &str) -> String {
    let hash = Sha256::digest(format!("{} {} {kind} {key}", incident.summary.id, incident.summary.opened));
    format!("{kind}--{}", uuid::Builder::from_random_bytes(std::array::from_fn(|index| hash[index])).into_uuid())
}

fn format_millisecond_timestamp(time: Timestamp) -> String {
    format!("{time:.3}")
}

/// The copy that was preserved of a file.
fn find_preserved_copy<'a>(incident: &'a Incident, node: &Node) -> Option<&'a Evidence> {
    let copies = incident.evidence.iter().filter(|evidence| evidence.kind == EvidenceKind::Preserved);
    copies
        .filter(|_| node.class == NodeClass::File)
        .find(|evidence| evidence.name == node.name && evidence.host == node.host)
}

/// The attack edges of an incident, indexed by node id.
struct AttackEdgeIndex<'a>(HashMap<&'a str, Vec<&'a Edge>>);

impl<'a> AttackEdgeIndex<'a> {
    fn from_incident(incident: &'a Incident) -> Self {
        Self(
            incident
                .list_attack_edges()
                .flat_map(|edge| [(edge.from.as_str(), edge), (edge.to.as_str(), edge)])
                .into_group_map(),
        )
    }

    fn iter_edges(&self, node: &Node) -> impl Iterator<Item = &'a Edge> {
        self.0.get(node.id.as_str()).into_iter().flatten().copied()
    }

    fn get_first_seen(&self, node: &Node) -> Option<Timestamp> {
        self.iter_edges(node).filter_map(|edge| edge.first).min()
    }

    fn get_last_seen(&self, node: &Node) -> Option<Timestamp> {
        self.iter_edges(node).filter_map(|edge| edge.last).max()
    }

    fn list_techniques(&self, node: &Node) -> BTreeSet<&'a str> {
        self.iter_edges(node).filter_map(|edge| edge.technique.as_deref()).collect()
    }
}
