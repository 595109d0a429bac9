//! Requests that are running in the engine, each with its progress indicator.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use stair_api::{Command, Engine, Event, EventKind, Outcome, Request, Result};
use tower_lsp_server::ls_types::WorkDoneProgressReport;

use crate::notebook::escape::escape_plain_text;
use crate::notebook::format::truncate_chars;

#[derive(Clone)]
pub struct Job {
    pub root: PathBuf,
    pub engine: Arc<dyn Engine>,
    pub request: Request,
    pub shows_progress: bool,
    pub cancelled: bool,
}

/// A job's progress token is its request id.
#[derive(Default)]
pub struct JobRegistry {
    running: Mutex<HashMap<String, Job>>,
    finished: Condvar,
}

impl JobRegistry {
    pub fn add(&self, job: Job) {
        self.running.lock().insert(job.request.id.0.clone(), job);
    }

    /// Blocks until the job ends. Returns its outcome and whether it was cancelled.
    pub fn run(&self, Job { engine, request, .. }: Job) -> (Result<Outcome>, bool) {
        let token = request.id.0.clone();
        let outcome = engine.submit_request(request);
        let cancelled = self.running.lock().remove(&token).is_some_and(|job| job.cancelled);
        self.finished.notify_all();
        (outcome, cancelled)
    }

    pub fn is_running(&self, token: &str) -> bool {
        self.running.lock().contains_key(token)
    }

    pub fn cancel(&self, token: &str) {
        let job = self.running.lock().get_mut(token).map(|job| {
            job.cancelled = true;
            job.clone()
        });
        if let Some(Err(error)) = job.map(|job| job.engine.cancel_request(&job.request.id)) {
            tracing::warn!("cannot cancel: {error}");
        }
    }

    /// Stops planning, and waits for the changes that were approved.
    pub fn shut_down(&self) {
        let plans = |job: &&Job| matches!(job.request.command, Command::Advance { .. } | Command::Replan { .. });
        let planning: Vec<_> = self.running.lock().values().filter(plans).map(|job| job.request.id.0.clone()).collect();
        planning.iter().for_each(|token| self.cancel(token));
        self.finished.wait_while(&mut self.running.lock(), |running| !running.is_empty());
    }

    /// The newest event of each job's incident.
    pub fn build_progress_reports(&self, root: &Path, events: &[Event]) -> Vec<(String, WorkDoneProgressReport)> {
        let running = self.running.lock();
        let reports = running.iter().filter(|(_, job)| job.shows_progress && job.root == root).map(|(token, job)| {
            let incident = job.request.command.get_incident_id();
            let event = events.iter().rfind(|event| event.incident == incident && event.kind != EventKind::Other)?;
            let message = Some(escape_plain_text(&truncate_chars(&event.text, 100)));
            Some((token.clone(), WorkDoneProgressReport { message, ..Default::default() }))
        });
        reports.flatten().collect()
    }
}
