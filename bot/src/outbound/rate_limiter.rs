//! A token-bucket rate limiter for each class of API call.

use std::time::Duration;

use tokio::time::Instant;

use crate::slack::web::ApiError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RateLimitClass {
    Post,
    Edit,
}

/// A bucket of `burst` calls that gains one each `interval`.
struct TokenBucket {
    interval: Duration,
    burst: u32,
    /// When it will be full again.
    full_at: Instant,
    blocked_until: Instant,
    failure_count: u32,
}

pub struct RateLimiter([TokenBucket; 2]);

impl RateLimiter {
    pub fn new(now: Instant) -> Self {
        let bucket =
            |interval, burst| TokenBucket { interval, burst, full_at: now, blocked_until: now, failure_count: 0 };
        // Slack allows one post a second in a channel, and 50 edits a minute.
        Self([bucket(Duration::from_secs(1), 1), bucket(Duration::from_secs(2), 19)])
    }

    pub fn get_ready_time(&self, class: RateLimitClass) -> Instant {
        let TokenBucket { interval, burst, full_at: full, blocked_until: held_until, .. } = self.0[class as usize];
        full.checked_sub(interval * (burst - 1)).map_or(held_until, |ready| ready.max(held_until))
    }

    /// Records a completed call. After a `failure`, `class` backs off.
    pub fn record_call(&mut self, class: RateLimitClass, failure: Option<&ApiError>, now: Instant) {
        let bucket = &mut self.0[class as usize];
        bucket.full_at = bucket.full_at.max(now) + bucket.interval;
        bucket.failure_count = if failure.is_some() { bucket.failure_count + 1 } else { 0 };
        bucket.blocked_until =
            now + failure.map_or(Duration::ZERO, |failure| failure.compute_backoff(bucket.failure_count));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count_calls_per_minute(class: RateLimitClass) -> usize {
        let start = Instant::now();
        let mut rate_limiter = RateLimiter::new(start);
        let calls = std::iter::repeat_with(|| {
            let now = rate_limiter.get_ready_time(class);
            rate_limiter.record_call(class, None, now);
            now
        });
        calls.take_while(|now| *now - start < Duration::from_mins(1)).count()
    }

    #[test]
    fn calls_at_the_maximum_rate_stay_within_the_limits() {
        assert_eq!(count_calls_per_minute(RateLimitClass::Post), 60);
        assert!((45..=50).contains(&count_calls_per_minute(RateLimitClass::Edit)));
    }

    #[test]
    fn a_rate_limit_delays_only_its_own_class() {
        let now = Instant::now();
        let mut rate_limiter = RateLimiter::new(now);
        rate_limiter.record_call(RateLimitClass::Edit, Some(&ApiError::RateLimited(Duration::from_secs(30))), now);
        assert_eq!(rate_limiter.get_ready_time(RateLimitClass::Edit) - now, Duration::from_secs(30));
        assert_eq!(rate_limiter.get_ready_time(RateLimitClass::Post), now);
    }
}
