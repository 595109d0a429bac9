//! One unattended planning pass over an incident, and the limit on repeating it after a failure.

use std::sync::Arc;

use stair_api::{Engine, Error, ErrorKind, Request};
use stair_engine::LocalEngine;

use crate::spawn_engine_call;

/// Consecutive failed passes after which an incident waits for a person or for new evidence.
const MAX_FAILURE_COUNT: u32 = 5;

/// The consecutive failed passes of one incident.
#[derive(Clone)]
pub struct PassFailures {
    pub attempt_count: u32,
    /// Excludes attempts while the storage was unavailable, so that planning resumes after an outage of any length.
    failure_count: u32,
    last_error: Error,
}

impl PassFailures {
    pub fn is_halted(&self) -> bool {
        self.last_error.kind == ErrorKind::Stuck || self.failure_count >= MAX_FAILURE_COUNT
    }
}

/// Submits `request`. If that fails, reports it and returns `previous` with the failure added.
pub async fn run_pass(
    engine: Arc<LocalEngine>,
    request: Request,
    previous: Option<PassFailures>,
) -> Option<PassFailures> {
    let incident = request.command.get_incident_id();
    let (attempt_count, failure_count) = previous.as_ref().map_or((0, 0), |it| (it.attempt_count, it.failure_count));
    let outcome = spawn_engine_call(&engine, move |engine| match previous {
        // Another pass must not get around a limit of the engine.
        Some(PassFailures { last_error, .. }) if last_error.kind == ErrorKind::Stuck => Err(last_error),
        Some(_) => engine.check_storage(0).and_then(|()| engine.submit_request(request)),
        None => engine.submit_request(request),
    });
    let error = outcome.await.err().filter(|error| error.kind != ErrorKind::Cancelled)?;
    let is_storage_available = spawn_engine_call(&engine, |engine| engine.check_storage(0)).await.is_ok();
    let failures = PassFailures {
        attempt_count: attempt_count.saturating_add(1),
        failure_count: failure_count.saturating_add(is_storage_available.into()),
        last_error: error.clone(),
    };
    if !failures.is_halted() {
        tracing::error!(%incident, %error, attempt = failures.attempt_count, "planning failed and will be retried");
        return Some(failures);
    }
    let message = match error.kind {
        ErrorKind::Stuck => format!("Automatic planning is halted: {error}."),
        _ => format!("Automatic planning is halted after {MAX_FAILURE_COUNT} failures in a row: {error}."),
    } + &format!(" `stair run {incident}` goes on.");
    tracing::error!(%incident, reason = ?message, "planning is halted until a person acts");
    if let Err(error) = spawn_engine_call(&engine, move |engine| engine.record_halt(incident, message)).await {
        tracing::error!(%incident, %error, "cannot record that planning is halted");
    }
    Some(failures)
}
