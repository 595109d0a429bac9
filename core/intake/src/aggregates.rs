//! The aggregation table: each behaviour with its count and its retained sightings.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use crate::limits::{Limits, MAX_SAMPLE_BYTES};
use crate::normalize::truncate_bytes;
use crate::retention::{RetentionPool, SightingRetention, classify_observation, count_slots, select_history};
use crate::{Activity, AggregatedEvent, Observation, Sighting};

/// How many of the first and of the last sightings a segment retains.
const FULL_SAMPLING: (usize, usize) = (8, 24);
/// For behaviours past `Limits::detailed_behaviours`. No verdict on a login needs more than 10 failures before it.
const REDUCED_FAILURE_SAMPLING: (usize, usize) = (1, 10);
const REDUCED_SAMPLING: (usize, usize) = (1, 3);
/// A login that repeats starts a new segment of its source's failures at most once in this interval.
const SEGMENT_INTERVAL_SECONDS: u64 = 12 * 3600;
const MAX_SAMPLES: usize = 4;
const MAX_DEFERRED_UPDATES: usize = 1024;

#[derive(Clone, Copy)]
enum AggregateKind {
    /// With the time at which it last started a segment.
    Login {
        segment_second: Option<i64>,
    },
    /// With the line at which its current segment starts.
    FailedLogin {
        segment_line: u64,
    },
    AnsweredAttack,
    Other,
}

pub struct Aggregate {
    pub what: Box<Observation>,
    pub pool: RetentionPool,
    pub rank: u8,
    pub slot_count: usize,
    pub count: u64,
    /// The hash of `what.remote`.
    pub source_hash: u64,
    assumed_offset_seconds: Option<i32>,
    fingerprint: u64,
    kind: AggregateKind,
    history: SightingRetention,
    sampling: (usize, usize),
    sightings: Vec<Sighting>,
    /// The sightings before this index are final. Those from it on are sampled.
    segment_start: usize,
    /// The oldest of the last sightings, which form a ring once there are enough.
    oldest: usize,
    samples: Vec<String>,
}

/// Valid until the next eviction.
#[derive(Clone, Copy)]
pub struct AggregateIndex(u32);

enum DeferredUpdate {
    Sighted { count: u64, line: u64, time: Option<Timestamp> },
    SessionEnded { login_line: u64, time: Option<Timestamp> },
}

#[derive(Default)]
pub struct AggregateTable {
    limits: Limits,
    aggregates: Vec<Aggregate>,
    /// By a fingerprint of `what`, since comparing its scattered strings would take a third of the time. With a secret
    /// seed and this few behaviours, a false match is expected once in 10^7 inputs of a gigabyte.
    indices: HashMap<u64, AggregateIndex>,
    /// An aggregate is rarely in the CPU cache. Batching the updates lets the memory loads overlap.
    deferred: Vec<(AggregateIndex, DeferredUpdate)>,
    hasher: foldhash::quality::RandomState,
    /// By source hash, the line of the last login that starts a segment.
    login_lines: HashMap<u64, u64>,
    attack_sample_hashes: HashSet<u64>,
    attack_sample_bytes: usize,
    complete_sighting_count: usize,
    preferred_sighting_count: usize,
    /// Whether a sighting or a sample of a behaviour with `Complete` retention was discarded.
    pub is_complete_history_sampled: bool,
    /// The first line at which a sighting of a behaviour with `Preferred` retention was discarded.
    pub preferred_history_sampled_line: Option<u64>,
}

impl AggregateTable {
    pub fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.aggregates.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Aggregate> {
        self.aggregates.iter()
    }

    pub fn find(&self, fingerprint: u64) -> Option<AggregateIndex> {
        self.indices.get(&fingerprint).copied()
    }

    pub fn insert(&mut self, aggregate: Aggregate) -> AggregateIndex {
        let index = AggregateIndex(self.aggregates.len() as u32);
        self.indices.insert(aggregate.fingerprint, index);
        self.aggregates.push(aggregate);
        index
    }

    pub fn create_aggregate(
        &self,
        fingerprint: u64,
        what: Box<Observation>,
        assumed_offset_seconds: Option<i32>,
        line: u64,
    ) -> Aggregate {
        let (kind, reduced_sampling) = match what.activity {
            Activity::Login { .. } => (AggregateKind::Login { segment_second: None }, REDUCED_SAMPLING),
            Activity::LoginFailed { .. } => {
                (AggregateKind::FailedLogin { segment_line: line }, REDUCED_FAILURE_SAMPLING)
            }
            _ if what.is_answered_attack() => (AggregateKind::AnsweredAttack, REDUCED_SAMPLING),
            _ => (AggregateKind::Other, REDUCED_SAMPLING),
        };
        let (pool, rank) = classify_observation(&what);
        Aggregate {
            pool,
            rank,
            slot_count: count_slots(&what),
            count: 0,
            source_hash: self.hasher.hash_one(&what.remote),
            assumed_offset_seconds,
            fingerprint,
            kind,
            history: select_history(&what),
            sampling: if self.len() < self.limits.detailed_behaviours { FULL_SAMPLING } else { reduced_sampling },
            sightings: Vec::with_capacity(1),
            segment_start: 0,
            oldest: 0,
            samples: Vec::new(),
            what,
        }
    }

    pub fn record_event(
        &mut self,
        index: AggregateIndex,
        count: u64,
        line: u64,
        time: Option<Timestamp>,
        sample: Option<&str>,
    ) {
        if let Some(sample) = sample.and_then(|sample| self.select_sample(index, sample)) {
            self.add_sample(index, sample);
        }
        self.defer_update(index, DeferredUpdate::Sighted { count, line, time });
    }

    fn add_sample(&mut self, index: AggregateIndex, sample: &str) {
        let aggregate = &mut self.aggregates[index.0 as usize];
        if matches!(aggregate.kind, AggregateKind::AnsweredAttack) {
            if self.attack_sample_bytes >= self.limits.attack_sample_bytes {
                self.is_complete_history_sampled = true;
                return;
            }
            self.attack_sample_bytes += size_of::<String>() + sample.len();
            self.attack_sample_hashes.insert(self.hasher.hash_one((aggregate.fingerprint, sample)));
        }
        aggregate.samples.push(sample.to_owned());
    }

    pub fn end_session(&mut self, index: AggregateIndex, login_line: u64, time: Option<Timestamp>) {
        self.defer_update(index, DeferredUpdate::SessionEnded { login_line, time });
    }

    /// The part of `sample` that would be retained.
    pub fn select_sample<'a>(&self, index: AggregateIndex, sample: &'a str) -> Option<&'a str> {
        let aggregate = &self.aggregates[index.0 as usize];
        if matches!(aggregate.kind, AggregateKind::AnsweredAttack) {
            let is_known = self.attack_sample_hashes.contains(&self.hasher.hash_one((aggregate.fingerprint, sample)));
            return (!is_known).then_some(sample);
        }
        let (known, sample) = (&aggregate.samples, truncate_bytes(sample, MAX_SAMPLE_BYTES));
        (known.len() < MAX_SAMPLES && known.iter().all(|known| known != sample)).then_some(sample)
    }

    fn defer_update(&mut self, index: AggregateIndex, entry: DeferredUpdate) {
        self.deferred.push((index, entry));
        if self.deferred.len() >= MAX_DEFERRED_UPDATES {
            self.flush_updates();
        }
    }

    pub fn flush_updates(&mut self) {
        let mut deferred = std::mem::take(&mut self.deferred);
        for (index, entry) in deferred.drain(..) {
            match entry {
                DeferredUpdate::Sighted { count, line, time } => {
                    self.add_sighting(index, count, Sighting { line, time, until: None });
                }
                DeferredUpdate::SessionEnded { login_line, time } => {
                    let mut sightings = self.aggregates[index.0 as usize].sightings.iter_mut();
                    if let Some(login) = sightings.rfind(|sighting| sighting.line == login_line) {
                        login.until = login.until.max(time);
                    }
                }
            }
        }
        self.deferred = deferred;
    }

    fn add_sighting(&mut self, index: AggregateIndex, count: u64, sighting: Sighting) {
        let aggregate = &mut self.aggregates[index.0 as usize];
        aggregate.count += count;
        match aggregate.kind {
            AggregateKind::Login { segment_second } => {
                let second = sighting.time.map_or(0, Timestamp::as_second);
                if segment_second.is_none_or(|previous| previous.abs_diff(second) >= SEGMENT_INTERVAL_SECONDS) {
                    aggregate.kind = AggregateKind::Login { segment_second: Some(second) };
                    self.login_lines.insert(aggregate.source_hash, sighting.line);
                }
            }
            // The failures that precede a login decide its verdict, so later ones must not overwrite them.
            AggregateKind::FailedLogin { segment_line }
                if aggregate.is_segment_full()
                    && self.login_lines.get(&aggregate.source_hash).is_some_and(|line| *line > segment_line) =>
            {
                aggregate.close_segment();
                (aggregate.kind, aggregate.sampling) =
                    (AggregateKind::FailedLogin { segment_line: sighting.line }, FULL_SAMPLING);
            }
            _ => {}
        }
        let budget = match aggregate.history {
            SightingRetention::Complete => Some((&mut self.complete_sighting_count, self.limits.complete_sightings)),
            SightingRetention::Preferred => Some((&mut self.preferred_sighting_count, self.limits.preferred_sightings)),
            SightingRetention::FirstAndLast => None,
        };
        if let Some((used_count, _)) = budget.filter(|(used_count, limit)| **used_count < *limit) {
            *used_count += 1;
            aggregate.sightings.push(sighting);
            aggregate.segment_start = aggregate.sightings.len();
        } else if !aggregate.is_segment_full() {
            aggregate.sightings.push(sighting);
        } else {
            let (first_count, last_count) = aggregate.sampling;
            aggregate.sightings[aggregate.segment_start + first_count + aggregate.oldest] = sighting;
            aggregate.oldest = if aggregate.oldest + 1 == last_count { 0 } else { aggregate.oldest + 1 };
            match aggregate.history {
                SightingRetention::Complete => self.is_complete_history_sampled = true,
                SightingRetention::Preferred => drop(self.preferred_history_sampled_line.get_or_insert(sighting.line)),
                SightingRetention::FirstAndLast => {}
            }
        }
    }

    /// Removes the aggregates of `pool` with the lowest rank and count, until at least `slot_count` slots are free.
    pub fn evict(&mut self, pool: RetentionPool, slot_count: usize) -> Vec<Aggregate> {
        self.flush_updates();
        let candidates = self.aggregates.iter().enumerate().filter(|(_, aggregate)| aggregate.pool == pool);
        let mut candidates: Vec<_> =
            candidates.map(|(index, aggregate)| (aggregate.rank, aggregate.count, index)).collect();
        candidates.sort_unstable();
        let (mut is_evicted, mut freed_count) = (vec![false; self.aggregates.len()], 0);
        for (.., index) in candidates {
            if freed_count >= slot_count {
                break;
            }
            is_evicted[index] = true;
            freed_count += self.aggregates[index].slot_count;
        }
        let mut is_evicted = is_evicted.into_iter();
        let evicted = self.aggregates.extract_if(.., |_| is_evicted.next() == Some(true)).collect();
        self.indices.clear();
        self.indices.extend(
            (0..).zip(&self.aggregates).map(|(index, aggregate)| (aggregate.fingerprint, AggregateIndex(index))),
        );
        evicted
    }

    pub fn finish(mut self) -> Vec<AggregatedEvent> {
        self.flush_updates();
        self.aggregates.into_iter().map(Aggregate::into_behaviour).collect()
    }
}

impl Aggregate {
    fn is_segment_full(&self) -> bool {
        self.sightings.len() - self.segment_start >= self.sampling.0 + self.sampling.1
    }

    fn close_segment(&mut self) {
        if let Some(ring) = self.sightings.get_mut(self.segment_start + self.sampling.0..) {
            ring.rotate_left(self.oldest);
        }
        (self.segment_start, self.oldest) = (self.sightings.len(), 0);
    }

    pub fn into_behaviour(mut self) -> AggregatedEvent {
        self.close_segment();
        self.sightings.shrink_to_fit();
        let Self { what, count, sightings, samples, assumed_offset_seconds, .. } = self;
        AggregatedEvent { what: *what, count, sightings, samples, assumed_offset_seconds }
    }
}
