//! What is derived from one incident's log. Other processes append to the log too, so each value has a revision.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rusqlite::Connection;
use stair_analysis::investigation::Findings;
use stair_api::*;
use stair_planning::objectives::ResponsePlan;
use stair_state::IncidentState;
use stair_types::schema::{FindingsRef, StoredFindings};

use crate::store::log;

/// Each field has its own lock, so that an investigation blocks no writer.
pub struct IncidentCache {
    pub state: Mutex<Arc<IncidentState>>,
    pub findings: Mutex<RevisionCache<Findings>>,
    pub agenda: Mutex<RevisionCache<ResponsePlan>>,
    pub closure: Mutex<Option<CachedClosure>>,
    pub view: Mutex<Option<CachedView>>,
    pub redacted_view: Mutex<Option<RedactedView>>,
    /// When this process last tried each unreachable host.
    pub last_retry_times: Mutex<HashMap<String, Instant>>,
}

impl IncidentCache {
    pub fn new(id: IncidentId) -> Self {
        Self {
            state: Mutex::new(Arc::new(IncidentState::new(id))),
            findings: Mutex::default(),
            agenda: Mutex::default(),
            closure: Mutex::default(),
            view: Mutex::default(),
            redacted_view: Mutex::default(),
            last_retry_times: Mutex::default(),
        }
    }
}

/// A value with the revision that it was derived from.
pub struct RevisionCache<T>(Option<(u64, Arc<T>)>);

impl<T> Default for RevisionCache<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> RevisionCache<T> {
    pub fn get_or_derive(&mut self, revision: u64, derive: impl FnOnce() -> T) -> Arc<T> {
        self.0.take_if(|(cached_revision, _)| *cached_revision != revision);
        self.0.get_or_insert_with(|| (revision, Arc::new(derive()))).1.clone()
    }
}

/// The findings of a closed incident.
pub struct CachedClosure {
    pub reference: FindingsRef,
    pub stored: Arc<StoredFindings>,
    /// What the running rules derive from the events up to closure. Needed only once later facts exist.
    pub baseline: Option<StoredFindings>,
    /// `stored` with the later facts applied, by `facts_revision`.
    pub merged: RevisionCache<StoredFindings>,
}

pub struct CachedView {
    pub incident: Arc<Incident>,
    pub facts_revision: u64,
    pub stored_findings: Option<FindingsRef>,
}

/// A view, and the same view as front ends get it.
pub struct RedactedView {
    pub source: Arc<Incident>,
    pub redacted: Arc<Incident>,
}

/// If applying a record fails or panics, `ledger` is left empty and the next call replays the whole log.
pub fn replay_new_events(connection: &Connection, ledger: &mut Arc<IncidentState>) -> Result<()> {
    let id = ledger.id;
    let unreadable = |cause: String| {
        ErrorKind::Internal.error(format!("{id} cannot be read: {cause}; run `stair verify`, or restore a backup"))
    };
    let records =
        log::read_payloads(connection, id, ledger.get_revision()).map_err(|error| unreadable(error.message))?;
    if records.is_empty() {
        return Ok(());
    }
    let mut updated = std::mem::replace(ledger, Arc::new(IncidentState::new(id)));
    for (event, record) in records {
        let cursor = event.cursor;
        let applied = Arc::make_mut(&mut updated).apply_event(event, record);
        applied.map_err(|error| unreadable(format!("event {cursor} contradicts the earlier ones ({error})")))?;
    }
    *ledger = updated;
    Ok(())
}
