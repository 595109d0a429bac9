//! Bounds the attempts at a message that Slack refuses, or at a thread that cannot be built.

use std::collections::HashMap;
use std::time::Duration;

use stair_api::IncidentId;

const FIRST_DELAY: Duration = Duration::from_secs(30);
const MAX_DELAY: Duration = Duration::from_mins(10);
/// About a day, which leaves time to invite the bot or to grant a scope.
const MAX_ATTEMPTS: u32 = 150;

/// Consecutive failures, by incident and message key.
#[derive(Default)]
pub struct RetryTracker(HashMap<(IncidentId, String), u32>);

impl RetryTracker {
    /// Returns the delay before the next attempt, or `None` after the last.
    pub fn record_failure(&mut self, id: IncidentId, key: &str) -> Option<Duration> {
        let failure_count = self.0.entry((id, key.into())).or_default();
        *failure_count += 1;
        if *failure_count >= MAX_ATTEMPTS {
            tracing::error!("stopped sending {key} of {id} after {MAX_ATTEMPTS} attempts; restart the server to retry");
            return None;
        }
        Some(FIRST_DELAY.saturating_mul(2_u32.saturating_pow(*failure_count - 1)).min(MAX_DELAY))
    }

    pub fn record_success(&mut self, id: IncidentId, key: &str) {
        self.0.remove(&(id, key.into()));
    }

    pub fn is_exhausted(&self, id: IncidentId, key: &str) -> bool {
        self.0.get(&(id, key.into())).is_some_and(|failure_count| *failure_count >= MAX_ATTEMPTS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attempts_back_off_and_end_for_one_message_only() {
        let (mut retries, id) = (RetryTracker::default(), IncidentId(1));
        let delays: Vec<_> = std::iter::from_fn(|| retries.record_failure(id, "root")).take(1000).collect();
        assert_eq!((delays[0], delays[1], delays[148], delays.len()), (FIRST_DELAY, 2 * FIRST_DELAY, MAX_DELAY, 149));
        assert!(retries.is_exhausted(id, "root") && !retries.is_exhausted(id, "news"));
        retries.record_success(id, "root");
        assert_eq!(retries.record_failure(id, "root"), Some(FIRST_DELAY));
    }
}
