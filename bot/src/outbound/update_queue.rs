//! A priority queue of the threads that need an update.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use stair_api::{Event, EventKind, IncidentId, Severity};
use tokio::time::Instant;

use super::rate_limiter::{RateLimitClass, RateLimiter};

/// Events arrive in bursts, which one edit should cover.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(100);
/// The longest that a message's alert count may lag during an alert storm.
pub const MAX_ALERT_COUNT_LAG: Duration = Duration::from_secs(5);

/// A greater value is processed first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct UpdatePriority {
    /// A user acted on the incident recently.
    pub has_recent_user_activity: bool,
    pub is_unposted: bool,
    pub severity: Severity,
}

#[derive(Debug, Clone)]
pub struct QueuedUpdate {
    pub due: Instant,
    /// `None` until the incident has been loaded.
    pub priority: Option<UpdatePriority>,
    /// The update is ready once any of these classes has capacity. Empty if unknown.
    pub waits_for: Vec<RateLimitClass>,
}

impl QueuedUpdate {
    pub fn from_due_time(due: Instant) -> Self {
        Self { due, priority: None, waits_for: Vec::new() }
    }

    fn get_ready_time(&self, rate_limiter: &RateLimiter) -> Instant {
        self.waits_for
            .iter()
            .map(|class| rate_limiter.get_ready_time(*class))
            .min()
            .map_or(self.due, |ready_at| ready_at.max(self.due))
    }
}

#[derive(Default)]
pub struct UpdateQueue(BTreeMap<IncidentId, QueuedUpdate>);

impl UpdateQueue {
    pub fn enqueue_event(&mut self, event: &Event, now: Instant) {
        if event.kind == EventKind::EvidenceAdded {
            let entry = self.0.entry(event.incident).or_insert(QueuedUpdate::from_due_time(now + MAX_ALERT_COUNT_LAG));
            entry.due = entry.due.min(now + MAX_ALERT_COUNT_LAG);
        } else {
            self.push_update(event.incident, QueuedUpdate::from_due_time(now + DEBOUNCE_DELAY));
        }
    }

    /// Merges `entry` with any entry that was queued for `id` in the meantime.
    pub fn push_update(&mut self, id: IncidentId, entry: QueuedUpdate) {
        match self.0.get_mut(&id) {
            Some(existing) if existing.due <= entry.due => *existing = QueuedUpdate::from_due_time(existing.due),
            _ => drop(self.0.insert(id, entry)),
        }
    }

    /// Removes the highest-priority entry that is ready at `now`, or returns when one will be.
    pub fn pop_ready_update(
        &mut self,
        rate_limiter: &RateLimiter,
        now: Instant,
    ) -> Result<(IncidentId, QueuedUpdate), Option<Instant>> {
        let ready = self.0.iter().filter(|(_, entry)| entry.get_ready_time(rate_limiter) <= now);
        let first = ready
            .max_by_key(|(id, entry)| (entry.priority.is_none(), entry.priority, Reverse(**id)))
            .map(|(id, _)| *id);
        first
            .and_then(|id| self.0.remove_entry(&id))
            .ok_or_else(|| self.0.values().map(|entry| entry.get_ready_time(rate_limiter)).min())
    }

    pub fn count_overdue(&self, now: Instant) -> usize {
        self.0.values().filter(|entry| entry.due <= now).count()
    }
}
