//! Routes a command to its handler, at most once for each request id.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use stair_api::*;
use stair_state::check_waiting;

use super::request_handler::RequestHandler;
use crate::store::requests;

const LOCK_TIMEOUT: Duration = Duration::from_mins(5);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(5);

impl RequestHandler<'_> {
    pub fn handle_command(self, command: Command) -> Result<Outcome> {
        self.engine.load_state(self.incident)?;
        self.engine.store.prepare_writing()?;
        match self.engine.store.read(|connection| requests::find_outcome(connection, &self.request, &command))? {
            Some(Some(outcome)) => return outcome,
            Some(None) if !matches!(command, Command::Advance { .. } | Command::Plan { .. }) => {
                return Ok(Outcome::Recorded {
                    message: format!("This request was already taken up; see {}.", self.incident),
                });
            }
            _ => {}
        }
        let outcome = self.dispatch_command(command);
        if self.has_written.load(Ordering::Relaxed) {
            // The command's events are committed, so its outcome stands. Without this row a repeat is told that the
            // request was already taken up.
            let _ = self.engine.store.write(|connection| requests::store_outcome(connection, &self.request, &outcome));
        }
        outcome
    }

    fn dispatch_command(&self, command: Command) -> Result<Outcome> {
        let planned = |plan| Outcome::Planned(Box::new(plan));
        let acted = |actions| Outcome::Acted { actions };
        match command {
            Command::Plan { .. } => self.with_incident_lock(|| self.plan_once()).map(planned),
            Command::Replan { .. } => self.with_incident_lock(|| self.restart_planning()).map(planned),
            Command::Advance { .. } => self.with_incident_lock(|| self.advance_response()).map(planned),
            Command::Approve { proposal } => {
                // A concurrent second approval fails here, without waiting for the lock.
                check_waiting(&self.engine.load_state(self.incident)?.get_proposal(proposal)?.proposal)?;
                self.with_incident_lock(|| self.approve_proposal(proposal))
            }
            Command::Reject { proposal, reason } => self.reject_proposal(proposal, reason),
            Command::Choose { proposal, candidate } => self.choose_candidate(proposal, candidate).map(planned),
            Command::Amend { proposal, step, arguments } => self.amend_step(proposal, step, arguments).map(planned),
            Command::Propose { call, .. } => self.propose_user_step(&call).map(planned),
            Command::MarkDone { action } => self.mark_action_done(action).map(acted),
            Command::DoneByHand { proposal } => self.mark_proposal_done(proposal),
            Command::Undo { changes } => self.with_incident_lock(|| self.undo_changes(changes)).map(acted),
            Command::Extend { action, minutes } => self.with_incident_lock(|| self.extend_action(action, minutes)),
            Command::Feedback { text, .. } => self.submit_feedback(&text).map(Outcome::Heard),
            Command::State { statement, .. } => self.submit_assertion(statement).map(Outcome::Heard),
            Command::Accept { gaps, reason, .. } => self.accept_gaps(&gaps, reason),
            Command::FalseAlarm { reason, .. } => self.set_status(Status::FalseAlarm, reason),
            Command::Pause { .. } => self.set_status(Status::Paused, String::new()),
            Command::Resume { .. } => self.set_status(Status::Open, String::new()),
            Command::Close { .. } => self.set_status(Status::Closed, String::new()),
        }
    }

    /// Only one request at a time, in any process, works on an incident's hosts.
    fn with_incident_lock<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let start = Instant::now();
        let _lock = loop {
            if let Some(lock) = self.engine.try_lock_incident(self.incident)? {
                break lock;
            }
            self.check_cancelled()?;
            if start.elapsed() > LOCK_TIMEOUT {
                return Err(ErrorKind::Busy.error(format!("another request is still working on {}", self.incident)));
            }
            std::thread::sleep(LOCK_POLL_INTERVAL);
        };
        self.recover_interrupted_actions()?;
        work()
    }
}
