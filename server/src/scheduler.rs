//! Schedules planning passes that advance each incident until it needs a human decision.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use stair_api::*;
use stair_engine::LocalEngine;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::planning_pass::{PassFailures, run_pass};
use crate::spawn_engine_call;

/// The limit on concurrent passes, which mostly wait for hosts and models.
const MAX_CONCURRENT_PASSES: usize = 16;
/// The cooldown after a pass is a multiple of its duration, within these bounds.
const MIN_COOLDOWN: Duration = Duration::from_secs(2);
const COOLDOWN_FACTOR: u32 = 4;
const MAX_COOLDOWN: Duration = Duration::from_secs(30);
/// A proposal expires without an event, so incidents are also polled at this interval.
const SWEEP_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum PassTrigger {
    Decision,
    Evidence,
    /// No new event: the sweep, or the retry of a failed pass.
    Timer,
}

/// The incidents that need a pass, each with its highest-priority trigger.
type PendingIncidents = BTreeMap<IncidentId, PassTrigger>;

pub struct PlanningScheduler(mpsc::UnboundedSender<PendingIncidents>);

impl PlanningScheduler {
    pub fn start(engine: Arc<LocalEngine>, stop: CancellationToken) -> Result<Self> {
        let (unreadable, readable): (Vec<_>, Vec<_>) =
            engine.list_incidents()?.into_iter().partition(|it| it.error.is_some());
        for error in unreadable.iter().filter_map(|summary| summary.error.as_ref()) {
            tracing::error!(?error, "an incident is not planned");
        }
        let unfinished =
            readable.into_iter().filter(|it| matches!(it.status, Status::Open | Status::Running | Status::Waiting));
        let pending = unfinished.map(|incident| (incident.id, PassTrigger::Evidence)).collect();
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(stop.clone().run_until_cancelled_owned(run_sweeps(engine.clone(), sender.clone())));
        let schedule = SchedulerState {
            engine,
            pending,
            running: HashMap::new(),
            cooldowns: HashMap::new(),
            failures: HashMap::new(),
        };
        tokio::spawn(schedule.run(receiver, stop));
        Ok(Self(sender))
    }

    /// Fails once the schedule has ended.
    pub fn handle_events(&self, events: &[Event]) -> Result<()> {
        let mut causes = BTreeMap::new();
        for event in events.iter().filter(|event| event.by.via != Channel::Stair) {
            let is_evidence = matches!(event.kind, EventKind::Opened | EventKind::EvidenceAdded);
            add_pending(
                &mut causes,
                event.incident,
                if is_evidence { PassTrigger::Evidence } else { PassTrigger::Decision },
            );
        }
        self.0.send(causes).map_err(|_| ErrorKind::Internal.error("automatic planning has stopped"))
    }
}

fn add_pending(pending: &mut PendingIncidents, id: IncidentId, cause: PassTrigger) {
    pending.entry(id).and_modify(|existing| *existing = cause.min(*existing)).or_insert(cause);
}

struct SchedulerState {
    engine: Arc<LocalEngine>,
    pending: PendingIncidents,
    running: HashMap<IncidentId, RequestId>,
    /// The time until which new evidence starts no pass. A user's decision always starts one.
    cooldowns: HashMap<IncidentId, Instant>,
    /// The incidents whose last pass failed. A user's decision clears the entry.
    failures: HashMap<IncidentId, PassFailures>,
}

impl SchedulerState {
    async fn run(mut self, mut receiver: mpsc::UnboundedReceiver<PendingIncidents>, stop: CancellationToken) {
        let mut passes = JoinSet::new();
        loop {
            let now = Instant::now();
            self.cooldowns.retain(|_, until| *until > now);
            while let Some(id) = self.select_next_incident() {
                let cause = self.pending.remove(&id);
                let failures = self.failures.remove(&id).filter(|_| cause != Some(PassTrigger::Decision));
                let request = Request::new(Actor::new_system(), Command::Advance { incident: id });
                self.running.insert(id, request.id.clone());
                let pass = run_pass(self.engine.clone(), request, failures);
                passes.spawn(async move { (id, pass.await, now.elapsed()) });
            }
            let next_due = self.cooldowns.values().min().copied().unwrap_or(now + SWEEP_INTERVAL);
            tokio::select! {
                () = stop.cancelled() => break,
                Some(causes) = receiver.recv() => causes.into_iter().for_each(|(id, cause)| add_pending(&mut self.pending, id, cause)),
                Some(Ok((id, failures, elapsed))) = passes.join_next() => self.finish_pass(id, failures, elapsed),
                () = sleep_until(next_due) => {}
            }
        }
        for request in self.running.values() {
            if let Err(error) = self.engine.cancel_request(request) {
                tracing::warn!(%error, "cannot cancel planning");
            }
        }
    }

    /// A decision has priority and ignores the concurrency limit, so that an alert storm cannot delay a user.
    fn select_next_incident(&self) -> Option<IncidentId> {
        let has_capacity = self.running.len() < MAX_CONCURRENT_PASSES;
        let may_start = |(id, cause): &(&IncidentId, &PassTrigger)| {
            let is_due = has_capacity && !self.cooldowns.contains_key(id);
            !self.running.contains_key(id)
                && match cause {
                    PassTrigger::Decision => true,
                    PassTrigger::Evidence => is_due,
                    PassTrigger::Timer => is_due && !self.failures.get(id).is_some_and(PassFailures::is_halted),
                }
        };
        self.pending.iter().filter(may_start).min_by_key(|(_, cause)| **cause).map(|(id, _)| *id)
    }

    fn finish_pass(&mut self, id: IncidentId, failures: Option<PassFailures>, elapsed: Duration) {
        self.running.remove(&id);
        let mut delay = elapsed * COOLDOWN_FACTOR;
        if let Some(failures) = failures {
            delay = delay.max(Duration::from_secs(2_u64.saturating_pow(failures.attempt_count)));
            self.failures.insert(id, failures);
            add_pending(&mut self.pending, id, PassTrigger::Timer);
        }
        self.cooldowns.insert(id, Instant::now() + delay.clamp(MIN_COOLDOWN, MAX_COOLDOWN));
    }
}

/// Runs as a separate task, since scanning all incidents can take seconds and must not delay a decision.
async fn run_sweeps(engine: Arc<LocalEngine>, schedule: mpsc::UnboundedSender<PendingIncidents>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        match spawn_engine_call(&engine, list_stalled_incidents).await {
            Ok(incidents) => drop(schedule.send(incidents.into_iter().map(|id| (id, PassTrigger::Timer)).collect())),
            Err(error) => tracing::error!(%error, "cannot list the incidents"),
        }
    }
}

fn list_stalled_incidents(engine: &LocalEngine) -> Result<Vec<IncidentId>> {
    let has_expired = |id| {
        engine.get_incident(id).is_ok_and(|incident| {
            let has_just_passed = |time| (incident.summary.updated..=jiff::Timestamp::now()).contains(&time);
            let expired_proposals = incident.proposals.iter().filter(|it| it.status == ProposalStatus::Expired);
            let changes = incident.actions.iter().filter(|it| it.status == ActionStatus::Succeeded);
            expired_proposals.map(|it| it.expires).chain(changes.filter_map(|it| it.expires)).any(has_just_passed)
        })
    };
    let is_stalled =
        |it: &IncidentSummary| it.status == Status::Open || it.status == Status::Waiting && has_expired(it.id);
    Ok(engine.list_incidents()?.into_iter().filter(is_stalled).map(|incident| incident.id).collect())
}
