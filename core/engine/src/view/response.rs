//! What the response did to the graph's nodes. It is never stored, since an undo or an expiry changes it.

use foldhash::HashMap;
use stair_api::*;
use stair_harness::Catalog;

pub const DEFENDER_NODE_ID: &str = "responder::Stair";

pub struct ResponseOverlay<'a> {
    /// The value of [`Node::handled`], by node id.
    pub handled: HashMap<&'a str, &'a str>,
    pub edges: Vec<Edge>,
}

impl<'a> ResponseOverlay<'a> {
    /// `containing_files` pairs the id of an artifact with the id of its file.
    pub fn new(
        catalogue: &'a Catalog,
        actions: &'a [Action],
        is_node: impl Fn(&str) -> bool,
        containing_files: &'a [(String, String)],
    ) -> Self {
        let mut handled: HashMap<&str, &str> = HashMap::default();
        let mut edges = Vec::new();
        for action in actions
            .iter()
            .filter(|action| action.status == ActionStatus::Succeeded && action.step.impact != Impact::None)
        {
            let label = catalogue.get(&action.step.call.capability).map_or("", |manifest| &manifest.handled);
            let has_ended = action.step.undo.is_some() && !action.in_force;
            for target in action.step.targets.iter().filter(|target| is_node(target)) {
                let is_incidental = match action.stage {
                    Stage::Hardening => {
                        target.starts_with("host:")
                            || target.starts_with("file:") && handled.contains_key(target.as_str())
                    }
                    Stage::Restoration => true,
                    _ => false,
                };
                if !label.is_empty() && !has_ended && !is_incidental {
                    handled.insert(target, label);
                }
                edges.push(Edge {
                    from: DEFENDER_NODE_ID.into(),
                    to: target.clone(),
                    kind: EdgeKind::Response,
                    label: format::format_label(&action.step.call.capability),
                    technique: None,
                    count: 1,
                    first: Some(action.started),
                    last: action.finished,
                    evidence: Vec::new(),
                });
            }
        }

        // An artifact inside a file is removed with that file.
        for (artifact_id, file_id) in containing_files {
            if let Some(label) = handled.get(file_id.as_str()).copied() {
                handled.entry(artifact_id).or_insert(label);
            }
        }
        Self { handled, edges }
    }
}

/// `edges` must start with its attack edges. The response edges follow those.
pub fn insert_response_edges(mut edges: Vec<Edge>, response_edges: Vec<Edge>) -> Vec<Edge> {
    let index = edges.partition_point(|edge| edge.kind == EdgeKind::Attack);
    edges.splice(index..index, response_edges);
    edges
}
