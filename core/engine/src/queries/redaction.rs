//! Redacts what leaves the engine, and resolves the redacted names in what comes back.
//!
//! The state, and so whatever is executed, never holds a redacted form in place of a stored value.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use stair_api::redaction::{PLACEHOLDER, has_redacted_secret, map_strings, redact_field, redact_text};
use stair_api::*;

use super::snapshot::Snapshot;
use crate::cache::RedactedView;
use crate::engine::LocalEngine;

/// The fields that can hold a [`Node::id`].
const NODE_ID_FIELDS: [&str; 5] = ["id", "from", "to", "node", "targets"];

/// Each redacted string with its stored original, or with `None` if several originals have that redacted form.
type OriginalValues = HashMap<String, Option<String>>;

/// Like [`redact_field`], but two node ids that differ only in a secret stay distinct.
fn redact_string(field: &str, text: &str, get_salt: impl FnOnce() -> String) -> Option<String> {
    let redacted = redact_field(field, text)?;
    let has_class = text.split_once(':').is_some_and(|(class, _)| class.parse::<NodeClass>().is_ok());
    if !(has_class && NODE_ID_FIELDS.contains(&field)) {
        return Some(redacted);
    }
    Some(format!("{redacted}#{}", hex::encode(&Sha256::digest(get_salt() + text)[..6])))
}

pub fn redact_error(error: Error) -> Error {
    error.kind.error(error.message)
}

impl LocalEngine {
    /// A random value that no view shows, so that the hash in a node's id cannot confirm a guessed password.
    fn load_salt(&self, id: IncidentId) -> Result<String> {
        self.store.read(|connection| crate::store::log::read_first_request(connection, id))
    }

    /// `None` if `value` holds no secret.
    fn redact_in_incident<T: Serialize + DeserializeOwned>(
        value: &T,
        salt: &LazyCell<Result<String>, impl FnOnce() -> Result<String>>,
    ) -> Result<Option<T>> {
        let mut failure = None;
        let redacted = map_strings(value, |field, text| {
            redact_string(field, text, || {
                LazyCell::force(salt).clone().inspect_err(|error| failure = Some(error.clone())).unwrap_or_default()
            })
        });
        failure.map_or(redacted, Err)
    }

    pub(crate) fn redact_outcome(&self, id: IncidentId, outcome: Outcome) -> Result<Outcome> {
        Ok(Self::redact_in_incident(&outcome, &LazyCell::new(|| self.load_salt(id)))?.unwrap_or(outcome))
    }

    /// Cached for as long as `source` is current. Nodes and edges that `source` shares with its predecessor are reused.
    pub(crate) fn redact_view(&self, source: Arc<Incident>) -> Result<Arc<Incident>> {
        let id = source.summary.id;
        let cached = self.get_cache(id);
        let mut previous = cached.redacted_view.lock();
        if let Some(current) = previous.as_ref().filter(|previous| Arc::ptr_eq(&previous.source, &source)) {
            return Ok(current.redacted.clone());
        }
        let salt = LazyCell::new(|| self.load_salt(id));
        let has_same_graph = |previous: &&RedactedView| {
            Arc::ptr_eq(&previous.source.nodes, &source.nodes) && Arc::ptr_eq(&previous.source.edges, &source.edges)
        };
        let (nodes, edges) = match previous.as_ref().filter(has_same_graph) {
            Some(RedactedView { redacted, .. }) => (redacted.nodes.clone(), redacted.edges.clone()),
            None => (
                replace_items(&source.nodes, |node| Self::redact_in_incident(node, &salt))?,
                replace_items(&source.edges, |edge| Self::redact_in_incident(edge, &salt))?,
            ),
        };
        let remainder = Incident { nodes: Arc::default(), edges: Arc::default(), ..Incident::clone(&source) };
        let remainder = Self::redact_in_incident(&remainder, &salt)?.unwrap_or(remainder);
        let redacted = Arc::new(Incident { nodes, edges, ..remainder });
        *previous = Some(RedactedView { source, redacted: redacted.clone() });
        Ok(redacted)
    }

    /// Replaces what a front end copied from a redacted view with the stored value that it stands for.
    pub(crate) fn restore_command(&self, mut command: Command) -> Result<Command> {
        let mut has_placeholder = false;
        map_strings(&command, |_, text| {
            has_placeholder |= text.contains(PLACEHOLDER);
            None
        })?;
        if !has_placeholder {
            return Ok(command);
        }
        let snapshot = self.get_snapshot(command.get_incident_id())?;
        let salt = self.load_salt(command.get_incident_id())?;
        let mut originals = collect_node_originals(&snapshot, &salt);
        match &mut command {
            Command::Feedback { text, .. } | Command::Reject { reason: text, .. } => {
                let unambiguous = originals.iter().filter_map(|(shown, stored)| Some((shown, stored.as_ref()?)));
                for (shown, stored) in unambiguous.sorted_by_key(|(shown, _)| std::cmp::Reverse(shown.len())) {
                    *text = text.replace(shown, stored);
                }
                return Ok(command);
            }
            Command::Amend { proposal, step, arguments } => {
                originals.clear();
                if let Some(step) = snapshot.state.get_proposal(*proposal)?.proposal.steps.get(*step) {
                    // An argument that comes back as it was shown keeps its stored value.
                    let shown = redaction::redact_value(step.call.arguments.clone())?;
                    arguments.retain(|name, value| shown.get(name) != Some(&*value));
                    add_argument_originals(&mut originals, &step.call)?;
                }
            }
            Command::Propose { .. } => {
                let steps =
                    snapshot.state.proposals.iter().flat_map(|proposal_record| proposal_record.proposal.steps.iter());
                for step in steps {
                    add_argument_originals(&mut originals, &step.call)?;
                }
            }
            Command::State { .. } => {}
            _ => return Ok(command),
        }
        let is_call = !matches!(command, Command::State { .. });
        let mut unresolved_field = None;
        let restored = map_strings(&command, |field, text| {
            let original = originals.get(text).cloned().flatten();
            if is_call && original.is_none() && (text == PLACEHOLDER || has_redacted_secret(text)) {
                unresolved_field = Some(field.to_owned());
            }
            original
        })?;
        match unresolved_field {
            Some(field) => Err(ErrorKind::Invalid.error(format!(
                "the value of {field:?} holds {PLACEHOLDER} in place of a secret, and does not match exactly one \
                 stored value; give the whole value, which `stair evidence --original` shows"
            ))),
            None => Ok(restored.unwrap_or(command)),
        }
    }
}

/// Shares `items` if `replace` changes none of them.
fn replace_items<T: Clone>(items: &Arc<[T]>, replace: impl Fn(&T) -> Result<Option<T>>) -> Result<Arc<[T]>> {
    let mut copy: Option<Vec<T>> = None;
    for (index, item) in items.iter().enumerate() {
        if let Some(replacement) = replace(item)? {
            copy.get_or_insert_with(|| items.to_vec())[index] = replacement;
        }
    }
    Ok(copy.map_or_else(|| items.clone(), Into::into))
}

fn add_original(originals: &mut OriginalValues, shown: String, stored: &str) {
    let original = originals.entry(shown).or_insert_with(|| Some(stored.to_owned()));
    original.take_if(|known| known != stored);
}

fn collect_node_originals(snapshot: &Snapshot, salt: &str) -> OriginalValues {
    let mut originals = OriginalValues::new();
    for (_, node) in snapshot.findings.graph.iter_nodes() {
        if let Some(shown_id) = redact_string("id", &node.id, || salt.to_owned()) {
            add_original(&mut originals, shown_id, &node.id);
        }
        for stored in [&node.id, &node.name] {
            let shown = redact_text(stored);
            if shown.contains(PLACEHOLDER) && shown != PLACEHOLDER {
                add_original(&mut originals, shown.into_owned(), stored);
            }
        }
    }
    originals
}

fn add_argument_originals(originals: &mut OriginalValues, call: &CapabilityCall) -> Result<()> {
    let add = |field: &str, stored: &str| {
        let shown = redact_field(field, stored).unwrap_or_else(|| stored.to_owned());
        // A bare placeholder does not say which secret it stands for.
        if shown.contains(PLACEHOLDER) && shown != PLACEHOLDER {
            add_original(originals, shown, stored);
        }
        None
    };
    map_strings(&call.arguments, add).map(drop)
}
