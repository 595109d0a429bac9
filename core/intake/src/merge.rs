//! Aggregates events into behaviours, in bounded memory.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use jiff::Timestamp;

use crate::aggregates::{Aggregate, AggregateIndex, AggregateTable};
use crate::limits::{Limits, MAX_PROBLEMS};
use crate::overflow::OverflowFile;
use crate::parsed_event::{ParsedEvent, SessionBoundary};
use crate::retention::{RetentionPool, remove_detail};
use crate::{Activity, AggregatedEvent, ParsedInput, gaps};

/// With the aggregate of its other user names, a source reaches the brute-force threshold of three accounts.
const UNKNOWN_ACCOUNTS_PER_SOURCE: u8 = 2;
/// An eviction frees this fraction of a pool, so that the pass over all behaviours is rare.
const EVICTION_DIVISOR: usize = 4;
const DETAIL_REMOVED: &str = "from here on, records that show no attack are summarised by source: unknown user names, \
                              content paths and routine details are merged";
const REQUESTS_SAMPLED: &str =
    "from here on, repeated requests with a body are summarised by their first and last times";

/// One more record of a known behaviour.
pub struct DuplicateEvent {
    fingerprint: u64,
    count: u64,
    time: Option<Timestamp>,
    sample: Option<String>,
}

#[derive(Default)]
pub struct Aggregator {
    limits: Limits,
    parsed_input: ParsedInput,
    aggregates: AggregateTable,
    overflow: OverflowFile,
    fingerprints: foldhash::quality::RandomState,
    /// Indexed by retention pool.
    used_slots: [usize; 2],
    /// By the hash of a source, the unknown user names retained past `Limits::detailed_behaviours`.
    unknown_account_counts: HashMap<u64, u8>,
    detail_removed_line: Option<u64>,
    /// The login's fingerprint and line.
    sessions: HashMap<u64, (u64, u64)>,
}

impl Aggregator {
    pub fn new(limits: Limits) -> Self {
        Self { limits, aggregates: AggregateTable::new(limits), ..Self::default() }
    }

    pub fn record_gap(&mut self, clause: &str) {
        if !self.parsed_input.gaps.iter().any(|known| known == clause) {
            self.parsed_input.gaps.push(clause.to_owned());
        }
    }

    pub fn get_record_counts(&self) -> stair_api::RecordCounts {
        self.parsed_input.records
    }

    pub fn count_record(&mut self, format: &str) {
        self.parsed_input.records.read += 1;
        if !self.parsed_input.formats.iter().any(|known| known == format) {
            self.parsed_input.formats.push(format.to_owned());
        }
    }

    pub fn count_unreadable(&mut self, line: u64, cause: impl ToString) {
        self.parsed_input.records.unreadable += 1;
        self.add_warning(line, cause);
    }

    pub fn add_warning(&mut self, line: u64, cause: impl ToString) {
        // Lines buffered for IOC extraction are reported last, so they arrive out of order.
        let index = self.parsed_input.problems.partition_point(|(earlier, _)| *earlier <= line);
        if index < MAX_PROBLEMS {
            self.parsed_input.problems.insert(index, (line, cause.to_string()));
            self.parsed_input.problems.truncate(MAX_PROBLEMS);
        }
    }

    pub fn add_event(&mut self, mut event: ParsedEvent, line: u64) {
        let time = event.time.map(|time| time.timestamp);
        let mut fingerprint = self.compute_fingerprint(&event);
        match event.session {
            Some(SessionBoundary::Opens(keys)) if self.sessions.len() < keys.len() * self.limits.complete_sightings => {
                self.sessions.extend(keys.map(|key| (key, (fingerprint, line))));
            }
            Some(SessionBoundary::Opens(_)) => self.record_gap(gaps::SAMPLED_HISTORY),
            Some(SessionBoundary::Closes(key)) => self.end_session(key, time),
            None => {}
        }
        if event.is_truncated {
            self.record_gap(gaps::TRUNCATED_RECORDS);
        }
        let mut index = self.aggregates.find(fingerprint);
        if index.is_none()
            && self.aggregates.len() >= self.limits.detailed_behaviours
            && self.summarise_record(&mut event)
        {
            self.detail_removed_line.get_or_insert(line);
            fingerprint = self.compute_fingerprint(&event);
            index = self.aggregates.find(fingerprint);
        }
        let assumed_offset_seconds = event.time.and_then(|time| time.assumed_offset_seconds);
        let index = index.unwrap_or_else(|| {
            let aggregate = self.aggregates.create_aggregate(fingerprint, event.what, assumed_offset_seconds, line);
            self.insert_aggregate(aggregate)
        });
        self.aggregates.record_event(index, event.count, line, time, event.sample.as_deref());
    }

    /// Removes the fields of `event` that no verdict depends on, and returns whether there were any.
    fn summarise_record(&mut self, event: &mut ParsedEvent) -> bool {
        if !matches!(event.what.activity, Activity::LoginFailed { unknown_account: true, .. }) {
            return remove_detail(&mut event.what, self.aggregates.len() >= self.limits.context_behaviours / 2);
        }
        if event.what.account.is_none() {
            return false;
        }
        let name_count = self.unknown_account_counts.entry(self.fingerprints.hash_one(&event.what.remote)).or_default();
        if *name_count < UNKNOWN_ACCOUNTS_PER_SOURCE {
            *name_count += 1;
            return false;
        }
        event.what.account = None;
        true
    }

    /// The data that `event` adds to an existing aggregate, if there is one. Read-only, so worker threads can call it.
    pub fn to_duplicate(&self, event: &ParsedEvent) -> Option<DuplicateEvent> {
        let fingerprint = self.compute_fingerprint(event);
        let index = self.aggregates.find(fingerprint).filter(|_| event.session.is_none() && !event.is_truncated)?;
        let sample =
            event.sample.as_deref().and_then(|sample| self.aggregates.select_sample(index, sample)).map(str::to_owned);
        Some(DuplicateEvent { fingerprint, count: event.count, time: event.time.map(|time| time.timestamp), sample })
    }

    /// Returns false, and changes nothing, if the aggregate has since been evicted.
    pub fn add_duplicate(
        &mut self,
        DuplicateEvent { fingerprint, count, time, sample }: DuplicateEvent,
        line: u64,
    ) -> bool {
        let index = self.aggregates.find(fingerprint);
        index.map(|index| self.aggregates.record_event(index, count, line, time, sample.as_deref())).is_some()
    }

    fn compute_fingerprint(&self, event: &ParsedEvent) -> u64 {
        self.fingerprints.hash_one((&event.what, event.time.and_then(|time| time.assumed_offset_seconds)))
    }

    fn end_session(&mut self, key: u64, time: Option<Timestamp>) {
        if let Some((login, line)) = self.sessions.remove(&key)
            && let Some(index) = self.aggregates.find(login)
        {
            self.aggregates.end_session(index, line, time);
        }
    }

    fn insert_aggregate(&mut self, aggregate: Aggregate) -> AggregateIndex {
        let (capacity, gap) = match aggregate.pool {
            RetentionPool::Context => (self.limits.context_behaviours, gaps::EVICTED_CONTEXT),
            RetentionPool::Essential => (self.limits.essential_behaviours, gaps::EVICTED_ESSENTIAL),
        };
        if self.used_slots[aggregate.pool as usize] >= capacity {
            self.record_gap(gap);
            self.evict_aggregates(
                aggregate.pool,
                self.used_slots[aggregate.pool as usize] - capacity + capacity.div_ceil(EVICTION_DIVISOR),
            );
        }
        self.used_slots[aggregate.pool as usize] += aggregate.slot_count;
        self.aggregates.insert(aggregate)
    }

    fn evict_aggregates(&mut self, pool: RetentionPool, slot_count: usize) {
        self.unknown_account_counts.clear();
        for aggregate in self.aggregates.evict(pool, slot_count) {
            self.used_slots[pool as usize] -= aggregate.slot_count;
            self.parsed_input.unlisted += aggregate.count;
            let is_restorable = pool == RetentionPool::Context
                && aggregate.what.remote.is_some()
                && !matches!(aggregate.what.activity, Activity::Routine { .. });
            if is_restorable
                && self.overflow.write_behaviour(aggregate.source_hash, &aggregate.into_behaviour()).is_err()
            {
                self.record_gap(gaps::OVERFLOW_FAILED);
            }
        }
    }

    /// The evicted behaviours of sources that logged in, attacked or raised an alert.
    fn restore_evicted(&mut self) -> Vec<AggregatedEvent> {
        let mut restored = Vec::new();
        if self.parsed_input.unlisted == 0 {
            return restored;
        }
        let (mut selected_sources, mut login_sources) = (HashSet::default(), HashSet::default());
        for aggregate in self.aggregates.iter().filter(|aggregate| aggregate.pool == RetentionPool::Essential) {
            selected_sources.insert(aggregate.source_hash);
            login_sources
                .extend(matches!(aggregate.what.activity, Activity::Login { .. }).then_some(aggregate.source_hash));
        }
        let mut failure_budget = self.limits.essential_behaviours;
        let mut other_budget = self.limits.context_behaviours / EVICTION_DIVISOR;
        let restore_behaviour = |source_hash: u64, behaviour: AggregatedEvent| {
            let is_failure = matches!(behaviour.what.activity, Activity::LoginFailed { .. });
            let budget = if is_failure && login_sources.contains(&source_hash) {
                &mut failure_budget
            } else {
                &mut other_budget
            };
            if *budget > 0 {
                *budget -= 1;
                restored.push(behaviour);
            }
        };
        let is_selected = |source_hash: u64| selected_sources.contains(&source_hash);
        if std::mem::take(&mut self.overflow).read_behaviours(is_selected, restore_behaviour).is_err() {
            self.record_gap(gaps::OVERFLOW_FAILED);
        }
        self.parsed_input.unlisted -= restored.iter().map(|behaviour| behaviour.count).sum::<u64>();
        restored
    }

    pub fn finish(mut self) -> ParsedInput {
        self.aggregates.flush_updates();
        if self.aggregates.is_complete_history_sampled {
            self.record_gap(gaps::SAMPLED_HISTORY);
        }
        let summaries = [
            (self.detail_removed_line, DETAIL_REMOVED),
            (self.aggregates.preferred_history_sampled_line, REQUESTS_SAMPLED),
        ];
        for (line, summary) in summaries {
            if let Some(line) = line {
                // A summary is listed even if unreadable records fill the list.
                self.parsed_input.problems.truncate(MAX_PROBLEMS - 1);
                self.parsed_input.problems.insert(0, (line, summary.into()));
            }
        }
        self.parsed_input.problems.sort_by_key(|(line, _)| *line);
        let restored = self.restore_evicted();
        let mut behaviours = merge_restored(restored, self.aggregates.finish());
        behaviours.sort_by_cached_key(|behaviour| behaviour.sightings.first().map(|first| first.line));
        ParsedInput { behaviours, ..self.parsed_input }
    }
}

/// Joins the parts of each behaviour that was evicted and seen again. `restored` precedes `retained` in the input.
fn merge_restored(restored: Vec<AggregatedEvent>, mut retained: Vec<AggregatedEvent>) -> Vec<AggregatedEvent> {
    if restored.is_empty() {
        return retained;
    }
    let get_key = |behaviour: &AggregatedEvent| (behaviour.what.clone(), behaviour.assumed_offset_seconds);
    let append_part = |earlier: &mut AggregatedEvent, later: &AggregatedEvent| {
        earlier.count += later.count;
        earlier.sightings.extend_from_slice(&later.sightings);
    };
    let mut merged = IndexMap::<_, AggregatedEvent>::new();
    for part in restored {
        merged.entry(get_key(&part)).and_modify(|earlier| append_part(earlier, &part)).or_insert(part);
    }
    retained.retain(|part| merged.get_mut(&get_key(part)).map(|earlier| append_part(earlier, part)).is_none());
    retained.extend(merged.into_values());
    retained
}
