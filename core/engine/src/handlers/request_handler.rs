//! The context of one request. The other modules of `handlers` add a method for each command.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use stair_api::*;
use stair_types::schema::EventPayload;

use crate::engine::LocalEngine;
use crate::queries::snapshot::Snapshot;
use crate::store::requests;
use crate::transaction::EventWriter;

pub struct RequestHandler<'a> {
    pub engine: &'a LocalEngine,
    pub incident: IncidentId,
    pub actor: Actor,
    pub cancelled: Arc<AtomicBool>,
    is_lead: bool,
    pub request: RequestId,
    command: Command,
    pub has_written: AtomicBool,
}

impl Drop for RequestHandler<'_> {
    fn drop(&mut self) {
        self.engine.running_requests.lock().remove(&self.request);
        self.engine.changed.notify_all();
    }
}

impl<'a> RequestHandler<'a> {
    pub fn new(engine: &'a LocalEngine, request: &Request) -> Self {
        Self {
            engine,
            incident: request.command.get_incident_id(),
            actor: request.actor.clone(),
            cancelled: engine.begin_request(&request.id),
            is_lead: request.is_lead,
            request: request.id.clone(),
            command: request.command.clone(),
            has_written: AtomicBool::new(false),
        }
    }

    pub fn get_snapshot(&self) -> Result<Snapshot<'a>> {
        self.engine.get_snapshot(self.incident)
    }

    pub fn write_events<T>(&self, change: impl FnOnce(&mut EventWriter) -> Result<T>) -> Result<T> {
        let value = self.engine.run_transaction(&self.request, |transaction| {
            if !self.has_written.load(Ordering::Relaxed) {
                requests::register_request(transaction.connection, &self.request, &self.command)?;
            }
            transaction.with_incident(self.incident, change)
        })?;
        self.has_written.store(true, Ordering::Relaxed);
        Ok(value)
    }

    /// Appends `record` with Stair as the actor.
    pub fn append_event(&self, record: EventPayload) -> Result<()> {
        self.write_events(|writer| writer.append(&Actor::new_system(), record))
    }

    pub fn record_retry_time(&self, host: &str) {
        self.engine.get_cache(self.incident).last_retry_times.lock().insert(host.into(), Instant::now());
    }

    pub fn require_lead(&self, operation: &str) -> Result<()> {
        let build_error = || ErrorKind::Forbidden.error(format!("Nothing was done: only the leads may {operation}."));
        self.is_lead.ok_or_else(build_error)
    }

    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) {
            Err(ErrorKind::Cancelled.error("stopped; nothing is half done"))
        } else {
            Ok(())
        }
    }
}
