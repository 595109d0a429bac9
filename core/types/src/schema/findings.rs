//! An incident's findings at the time it was closed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::incident::CoverageGap;
use crate::values::{Disposition, EdgeKind, EvidenceRef, NodeClass, NodeKind, Severity, Stage};

/// Names a [`StoredFindings`] blob. The event holds only this, so that replay does not grow with the graph.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FindingsRef {
    /// Of the uncompressed JSON.
    pub sha256: String,
    pub rule_set_version: u32,
    /// The cursor of the last event that the findings were derived from.
    pub revision: u64,
}

/// It excludes what depends on the status of actions, which can still change after closing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredFindings {
    pub title: String,
    pub severity: Severity,
    pub headlines: Vec<String>,
    pub nodes: Vec<StoredNode>,
    pub edges: Vec<StoredEdge>,
    pub techniques: Vec<StoredTechnique>,
    pub follow_ups: Vec<String>,
    pub coverage_gaps: Vec<CoverageGap>,
    /// The stage of each open objective, in order.
    pub open_stages: Vec<Stage>,
    /// The id of each confirmed artifact that is part of a file, with the id of that file.
    pub containing_files: Vec<(String, String)>,
    /// Targets of actions that are earlier ids of a node, as after a host was renamed.
    pub former_node_ids: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredNode {
    pub id: String,
    pub kind: NodeKind,
    pub class: NodeClass,
    pub name: String,
    pub aliases: Vec<String>,
    pub host: Option<String>,
    pub state: Disposition,
    pub reasons: Vec<String>,
    pub signals: Vec<StoredSignal>,
    pub must_stay_up: bool,
    pub evidence: Vec<EvidenceRef>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredEdge {
    pub from: String,
    pub to: String,
    pub kind: EdgeKind,
    pub label: String,
    pub technique: Option<String>,
    pub count: u64,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    pub evidence: Vec<EvidenceRef>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredTechnique {
    pub id: String,
    pub name: String,
    pub tactic: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredSignal {
    pub rule_id: String,
    pub weight: f64,
    pub reason: String,
    pub citations: Vec<EvidenceRef>,
}
