//! Each aggregated event across all the evidence that shows it. Logs overlap, and what two of them show happened once.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use stair_types::facts::{AggregatedEvent, Observation, Sighting};
use stair_types::{Evidence, EvidenceRef};

/// For aggregated events other than answered attacks, whose samples are all retained.
const MAX_SAMPLES: usize = 16;

pub type EventAggregates = IndexMap<(Arc<Observation>, Option<String>), EventAggregate, foldhash::fast::RandomState>;

#[derive(Debug, Clone, Default)]
pub struct EventAggregate {
    pub count: u64,
    /// Shared with the graph.
    pub sightings: Arc<Vec<CitedSighting>>,
    pub samples: Vec<String>,
    /// The cursors at which it first appeared, and at which it was last seen anew.
    pub first_seen_cursor: u64,
    pub last_seen_cursor: u64,
    /// The UTC offset that intake assumed for times without a zone. If the sightings differ in it, the first one set.
    pub assumed_offset_seconds: Option<i32>,
    /// How often each fetched log shows it. A log that is fetched again repeats itself, so these are not summed.
    counts_by_log: HashMap<String, u64>,
    sample_hashes: foldhash::HashSet<u64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct CitedSighting {
    pub evidence_ref: EvidenceRef,
    pub time: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// The UTC offset that intake assumed for `time` and `until`, if the record states no zone.
    pub assumed_offset_seconds: Option<i32>,
}

impl CitedSighting {
    /// By time, and within one second of one log by line.
    pub fn is_before(&self, other: &Self) -> bool {
        match self.time.zip(other.time) {
            Some((own, others)) if own != others => own < others,
            _ => {
                self.evidence_ref.sha256 == other.evidence_ref.sha256
                    && self.evidence_ref.line < other.evidence_ref.line
            }
        }
    }
}

/// The evidence that aggregated events are merged from.
pub struct EvidenceOrigin<'a> {
    pub evidence: &'a Evidence,
    pub sha256: Arc<str>,
    pub cursor: u64,
    /// It may hold records that earlier evidence holds too.
    pub overlaps: bool,
}

pub fn merge_aggregate(behaviours: &mut EventAggregates, behaviour: AggregatedEvent, origin: &EvidenceOrigin) {
    let (hasher, keeps_all_samples) = (behaviours.hasher().clone(), behaviour.what.is_answered_attack());
    let key = (Arc::new(behaviour.what), origin.evidence.host.clone());
    let merged = behaviours
        .entry(key)
        .or_insert_with(|| EventAggregate { first_seen_cursor: origin.cursor, ..EventAggregate::default() });
    let known_until = merged.sightings.last().and_then(|sighting| sighting.time);
    let repeated = merged.add_sightings(&behaviour.sightings, behaviour.assumed_offset_seconds, origin);
    merged.assumed_offset_seconds = merged.assumed_offset_seconds.or(behaviour.assumed_offset_seconds);
    if origin.evidence.host.is_some() {
        let count = merged.counts_by_log.entry(origin.evidence.name.clone()).or_default();
        *count = behaviour.count.max(*count);
        merged.count = merged.counts_by_log.values().sum();
    } else if repeated > 0 {
        // Only the ends of a long run are listed. What lies between is taken to be known as far as it can be.
        let later = behaviour.sightings.iter().filter(|sighting| sighting.time > known_until).count() as u64;
        let is_fully_listed = behaviour.count <= behaviour.sightings.len() as u64;
        let known = if is_fully_listed { repeated } else { merged.count.min(behaviour.count - later) };
        merged.count += behaviour.count.saturating_sub(known);
    } else {
        merged.count += behaviour.count;
    }
    for sample in behaviour.samples {
        let is_retained = if keeps_all_samples {
            merged.sample_hashes.insert(hasher.hash_one(&sample))
        } else {
            merged.samples.len() < MAX_SAMPLES && !merged.samples.contains(&sample)
        };
        if is_retained {
            merged.samples.push(sample);
        }
    }
}

impl EventAggregate {
    /// Returns how many of them were known.
    fn add_sightings(&mut self, new: &[Sighting], assumed_offset_seconds: Option<i32>, origin: &EvidenceOrigin) -> u64 {
        let sightings = Arc::make_mut(&mut self.sightings);
        let (known_count, is_fetched) = (sightings.len(), origin.evidence.host.is_some());
        // By time, how many known sightings are matched already.
        let mut matched_counts = foldhash::HashMap::<Option<Timestamp>, usize>::default();
        if known_count == 0 {
            sightings.reserve_exact(new.len());
        }
        for &Sighting { line, time, until } in new {
            if origin.overlaps && (time.is_some() || is_fetched) {
                let known = &mut sightings[..known_count];
                let index = known.partition_point(|it| it.time < time) + matched_counts.get(&time).unwrap_or(&0);
                if let Some(same) = known.get_mut(index).filter(|it| it.time == time) {
                    same.until = same.until.or(until);
                    *matched_counts.entry(time).or_default() += 1;
                    continue;
                }
            }
            let pointer = EvidenceRef { sha256: origin.sha256.clone(), line };
            sightings.push(CitedSighting { evidence_ref: pointer, time, until, assumed_offset_seconds });
            self.last_seen_cursor = origin.cursor;
        }
        // Sightings mostly arrive in order, so only the end is sorted.
        if let Some(earliest) = sightings[known_count..].iter().map(|sighting| sighting.time).min() {
            let start = sightings[..known_count].partition_point(|sighting| sighting.time <= earliest);
            sightings[start..].sort_by_key(|sighting| sighting.time);
        }
        matched_counts.values().sum::<usize>() as u64
    }
}
