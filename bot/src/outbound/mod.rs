//! Reconciles each thread with its incident.
//!
//! Only incident ids are queued. Each update compares the rendered messages with the posted ones and makes one API
//! call, so the thread converges after an alert storm, a rate limit, an outage or a crash.

mod rate_limiter;
mod retries;
mod send;
pub mod update_queue;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use stair_api::*;
use tokio::time::Instant;

use self::rate_limiter::{RateLimitClass, RateLimiter};
use self::retries::RetryTracker;
use self::send::ThreadOperation;
use self::update_queue::{QueuedUpdate, UpdatePriority};
use crate::Bot;
use crate::messages::PARENT_KEY;
use crate::slack::web::ApiError;
use crate::store::PostedMessage;

const USER_ACTIVITY_WINDOW: SignedDuration = SignedDuration::from_mins(10);
/// The retry key for failures of a whole thread.
const THREAD_KEY: &str = "the thread";
const MIN_EDIT_INTERVAL: Duration = Duration::from_secs(1);
const IDLE_TIMEOUT: Duration = Duration::from_hours(1);

struct Publisher {
    bot: Arc<Bot>,
    rate_limiter: RateLimiter,
    /// Messages that must not be sent before that time.
    deferred_until: HashMap<(IncidentId, String), Instant>,
    retries: RetryTracker,
}

pub async fn run_publisher(bot: Arc<Bot>) {
    let mut publisher = Publisher {
        bot: bot.clone(),
        rate_limiter: RateLimiter::new(Instant::now()),
        deferred_until: HashMap::new(),
        retries: RetryTracker::default(),
    };
    loop {
        let next = bot.update_queue.lock().pop_ready_update(&publisher.rate_limiter, Instant::now());
        match next {
            Ok((id, entry)) => {
                let result = publisher.update_thread(id, entry).await;
                let next_entry =
                    result.inspect(|_| publisher.retries.record_success(id, THREAD_KEY)).unwrap_or_else(|error| {
                        tracing::error!(incident = %id, %error, "cannot update the thread");
                        publisher
                            .retries
                            .record_failure(id, THREAD_KEY)
                            .map(|delay| QueuedUpdate::from_due_time(Instant::now() + delay))
                    });
                if let Some(entry) = next_entry {
                    bot.update_queue.lock().push_update(id, entry);
                }
            }
            Err(ready) => {
                let _ = tokio::time::timeout_at(ready.unwrap_or(Instant::now() + IDLE_TIMEOUT), bot.changed.notified())
                    .await;
            }
        }
    }
}

impl Publisher {
    /// Makes at most one API call, and returns the entry to requeue.
    async fn update_thread(&mut self, id: IncidentId, entry: QueuedUpdate) -> Result<Option<QueuedUpdate>> {
        let incident = self.bot.get_incident(id).await?;
        let posted = self.bot.store.list_messages(id)?;
        let (now, clock) = (Instant::now(), Timestamp::now());
        let rank = Some(compute_priority(&incident, &posted, clock));
        self.deferred_until.retain(|_, until| *until > now);
        let (abandoned, jobs): (Vec<_>, Vec<_>) = self
            .bot
            .list_operations(&incident, &posted, clock)
            .into_iter()
            .partition(|job| self.retries.is_exhausted(id, job.get_key()));
        let (deferred, mut jobs): (Vec<_>, Vec<_>) =
            jobs.into_iter().partition(|job| self.deferred_until.contains_key(&(id, job.get_key().into())));
        if jobs.is_empty() {
            if deferred.is_empty() && abandoned.is_empty() && incident.summary.status.is_terminal() {
                self.bot.store.mark_finished(id, incident.summary.revision)?;
            }
            let deadline = self
                .bot
                .create_renderer()
                .find_next_deadline(&incident, clock)
                .map(|at| at.duration_since(clock).unsigned_abs());
            let wait = deadline
                .into_iter()
                .chain(deferred.iter().map(|job| self.deferred_until[&(id, job.get_key().into())] - now))
                .min();
            return Ok(wait.map(|wait| QueuedUpdate::from_due_time(now + wait)));
        }
        let ready_index =
            jobs.iter().position(|job| self.rate_limiter.get_ready_time(job.get_rate_limit_class()) <= now);
        // A thread without a priority is requeued with one before it makes a call.
        let Some(position) = ready_index.filter(|_| entry.priority.is_some()) else {
            return Ok(Some(QueuedUpdate {
                due: now,
                priority: rank,
                waits_for: jobs.iter().map(ThreadOperation::get_rate_limit_class).collect(),
            }));
        };
        let job = jobs.swap_remove(position);
        let (class, key) = (job.get_rate_limit_class(), job.get_key().to_owned());
        let thread = posted.get(PARENT_KEY).and_then(|root| root.ts.as_deref());
        let failure = self.bot.execute_operation(&incident, thread, job).await?.err();
        let caught_up = jobs.is_empty() && deferred.is_empty() && class == RateLimitClass::Edit && failure.is_none();
        self.record_call_result(id, key, class, failure);
        // In an alert storm the message is outdated again at once, and must not exhaust the edit rate limit.
        let delay = if caught_up { update_queue::MAX_ALERT_COUNT_LAG } else { Duration::ZERO };
        Ok(Some(QueuedUpdate::from_due_time(Instant::now() + delay)))
    }

    fn record_call_result(&mut self, id: IncidentId, key: String, class: RateLimitClass, failure: Option<ApiError>) {
        let now = Instant::now();
        if let Some(failure) = &failure {
            self.bot.log_failure(&format!("send {key} of {id}"), failure);
            if matches!(failure, ApiError::Rejected(_)) {
                // The thread's other messages are still sent.
                let delay = self.retries.record_failure(id, &key);
                self.deferred_until.extend(delay.map(|delay| ((id, key), now + delay)));
                return self.rate_limiter.record_call(class, None, now);
            }
        } else {
            self.retries.record_success(id, &key);
        }
        if class == RateLimitClass::Edit && key == PARENT_KEY {
            self.deferred_until.insert((id, key), now + MIN_EDIT_INTERVAL);
        }
        self.rate_limiter.record_call(class, failure.as_ref(), now);
    }
}

fn compute_priority(incident: &Incident, posted: &BTreeMap<String, PostedMessage>, now: Timestamp) -> UpdatePriority {
    let mut recent =
        incident.timeline.iter().rev().take_while(|event| now.duration_since(event.at) < USER_ACTIVITY_WINDOW);
    let attended = recent.any(|event| matches!(event.by.via, Channel::Slack | Channel::Editor | Channel::Cli));
    UpdatePriority {
        has_recent_user_activity: attended,
        is_unposted: !posted.contains_key(PARENT_KEY),
        severity: incident.summary.severity,
    }
}
