//! The history of model calls in an incident, and what it allows next.

use jiff::{SignedDuration, Timestamp};

use stair_types::format::format_count;
use stair_types::goals::ObjectiveKey;
use stair_types::schema::{ModelEvent, ModelSample};

use crate::incident_state::IncidentState;
pub use crate::model_events::{ModelHistory, ModelHistoryEntry};

/// A model that is down would otherwise cost its timeout at every step.
const OUTAGE_BACKOFF: SignedDuration = SignedDuration::from_mins(5);

/// The model's attempts at one objective since it last made progress there, newest first.
pub struct ModelAttempts<'a> {
    state: &'a IncidentState,
    pub attempts: Vec<&'a ModelHistoryEntry>,
}

/// The cause of a failure within [`OUTAGE`], during which the model is not called.
pub fn get_outage_cause(ledger: &IncidentState) -> Option<&str> {
    let recent = ledger.model_history.entries.iter().rev();
    let mut recent =
        recent.take_while(|entry| entry.cursor > ledger.replan_cursor && entry.at + OUTAGE_BACKOFF > Timestamp::now());
    recent.find_map(|entry| match &entry.event {
        ModelEvent::Failed { objective: None, cause } => Some(cause.as_str()),
        _ => None,
    })
}

impl<'a> ModelAttempts<'a> {
    pub fn from_objective(ledger: &'a IncidentState, key: &ObjectiveKey) -> Self {
        let entries = ledger.model_history.entries.iter().rev().take_while(|entry| entry.cursor > ledger.replan_cursor);
        let own = entries.filter(|entry| match &entry.event {
            ModelEvent::Sampled(ModelSample { objective, .. })
            | ModelEvent::Failed { objective: Some(objective), .. } => objective == key,
            _ => false,
        });
        let progressed =
            |entry: &ModelHistoryEntry| matches!(&entry.event, ModelEvent::Sampled(it) if it.passed && it.advances);
        Self { state: ledger, attempts: own.take_while(|entry| !progressed(entry)).collect() }
    }

    /// Whether nobody has written a note since the last try.
    pub fn is_awaiting_feedback(&self) -> bool {
        self.attempts.first().is_some_and(|last| last.cursor > self.state.model_history.last_note_cursor)
    }

    /// Why the built-in reasoner plans the objective. People's notes have rounds of their own, after Stair's are spent.
    pub fn get_fallback_reason(&self, feedback_rounds: u32) -> Option<String> {
        let allowed = feedback_rounds as usize * if self.is_awaiting_feedback() { 1 } else { 2 };
        match (get_outage_cause(self.state), self.attempts.first().map(|last| &last.event)) {
            (Some(cause), _) => Some(cause.into()),
            (_, Some(ModelEvent::Failed { cause, .. })) if self.is_awaiting_feedback() => Some(cause.clone()),
            _ => (self.attempts.len() > allowed).then(|| format_attempts_exhausted(self.attempts.len())),
        }
    }
}

pub fn format_attempts_exhausted(tries: usize) -> String {
    format!("found no consistent way on in {}", format_count(tries, "round"))
}
