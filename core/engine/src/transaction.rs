//! Write transactions, which append events and keep the cached state equal to a replay of the log.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::Connection;
use stair_api::*;
use stair_state::IncidentState;
use stair_types::schema::EventPayload;

use crate::cache::replay_new_events;
use crate::engine::LocalEngine;
use crate::store::log;

/// Appends records to one incident, inside a transaction.
pub struct EventWriter<'a> {
    pub connection: &'a Connection,
    state: &'a mut Arc<IncidentState>,
    request: &'a RequestId,
    changes: &'a Mutex<PendingChanges>,
}

impl EventWriter<'_> {
    pub fn get_state(&self) -> &IncidentState {
        self.state
    }

    pub fn append(&mut self, by: &Actor, record: EventPayload) -> Result<()> {
        self.changes.lock().incidents.insert(self.state.id);
        let appended = log::append_event(self.connection, Arc::make_mut(self.state), self.request, by, record);
        appended.inspect_err(|error| self.changes.lock().append_error = Some(error.clone()))
    }
}

/// What an open transaction has done to the cached states.
#[derive(Default)]
struct PendingChanges {
    incidents: HashSet<IncidentId>,
    /// A refused record has left its row, so the transaction must not commit even if the caller ignores the error.
    append_error: Option<Error>,
}

impl LocalEngine {
    /// One transaction over any number of incidents, each opened with [`Transaction::on`].
    pub(crate) fn run_transaction<T>(
        &self,
        request: &RequestId,
        change: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let changes = Mutex::new(PendingChanges::default());
        let work = |connection: &Connection| {
            let value = change(&mut Transaction { engine: self, connection, request, changes: &changes })?;
            changes.lock().append_error.take().map_or(Ok(value), Err)
        };
        // A state that took records which were then not stored is read again.
        let forget = || {
            for id in changes.lock().incidents.drain() {
                *self.get_cache(id).state.lock() = Arc::new(IncidentState::new(id));
            }
        };
        let outcome = self.store.write_with_rollback_hook(work, forget);
        self.changed.notify_all();
        outcome
    }
}

pub struct Transaction<'a> {
    engine: &'a LocalEngine,
    pub connection: &'a Connection,
    request: &'a RequestId,
    changes: &'a Mutex<PendingChanges>,
}

impl Transaction<'_> {
    /// With what this transaction has added, which may yet be rolled back.
    pub fn get_state(&self, id: IncidentId) -> Arc<IncidentState> {
        self.engine.get_cache(id).state.lock().clone()
    }

    pub fn with_incident<T>(
        &mut self,
        id: IncidentId,
        change: impl FnOnce(&mut EventWriter) -> Result<T>,
    ) -> Result<T> {
        let cached = self.engine.get_cache(id);
        let mut ledger = cached.state.lock();
        replay_new_events(self.connection, &mut ledger)?;
        change(&mut EventWriter {
            connection: self.connection,
            state: &mut ledger,
            request: self.request,
            changes: self.changes,
        })
    }

    /// The incident that alerts related to `related` go to. If that is none or cannot be read, it is a new one, and in
    /// the second case the history that the new one lacks is added to `gaps`.
    pub fn resolve_incident(&mut self, related: Option<IncidentId>, gaps: &mut Vec<String>) -> Result<IncidentId> {
        if let Some(id) = related {
            if self.with_incident(id, |writer| Ok(writer.get_state().get_revision())).is_ok_and(|revision| revision > 0)
            {
                return Ok(id);
            }
            gaps.push(format!("the earlier related alerts of {id} were not analysed, because {id} cannot be read"));
        }
        log::create_incident(self.connection)
    }
}

#[cfg(test)]
mod tests;
