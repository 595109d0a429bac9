//! Lookups of sessions and access windows, so that no rule scans all of them for each login or file.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use iset::IntervalMap;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use stair_types::facts::Activity;

use super::access_window::{AccessLevel, AccessWindow};
use super::sessions::Session;
use crate::graph::{Graph, NodeIndex};

/// Maps closed intervals of time to indices into a vector.
#[derive(Debug, Clone, Default)]
struct IntervalIndex(IntervalMap<Timestamp, usize>);

impl IntervalIndex {
    fn insert(&mut self, from: Timestamp, to: Timestamp, index: usize) {
        if from <= to {
            self.0.force_insert(from..to + SignedDuration::from_nanos(1), index);
        }
    }
}

/// Built once: the investigation changes a session's verdict, and none of the fields that are indexed here.
#[derive(Debug, Clone, Default)]
pub struct SessionIndex {
    by_source: HashMap<Option<NodeIndex>, Vec<usize>>,
    pub by_key: HashMap<String, Vec<usize>>,
    by_host_and_time: HashMap<NodeIndex, IntervalIndex>,
    /// By account, the sorted times of its allowed sudo and su commands.
    elevation_times: HashMap<NodeIndex, Vec<Timestamp>>,
    /// The indices of the logins and elevations that have an unsampled interval.
    pub sampled_events: Vec<usize>,
}

impl SessionIndex {
    pub fn new(sessions: &[Session], graph: &Graph) -> Self {
        let mut lookup = Self::default();
        for (index, session) in sessions.iter().enumerate() {
            lookup.by_source.entry(session.source).or_default().push(index);
            if let Some(key) = &session.key {
                lookup.by_key.entry(key.clone()).or_default().push(index);
            }
            if let Some((host, (from, to))) = session.host.zip(session.get_known_span()) {
                lookup.by_host_and_time.entry(host).or_default().insert(from, to, index);
            }
        }
        for (index, event) in graph.events.iter().enumerate() {
            match (&event.observation.activity, event.account) {
                (Activity::Elevated { allowed: true, .. }, Some(account)) => {
                    lookup.elevation_times.entry(account).or_default().extend(event.iter_times());
                }
                (Activity::Login { .. }, Some(_)) => {}
                _ => continue,
            }
            lookup.sampled_events.extend(event.unsampled_interval.is_some().then_some(index));
        }
        lookup.elevation_times.values_mut().for_each(|times| times.sort());
        lookup
    }

    /// In order of time.
    pub fn get_indices_from(&self, source: Option<NodeIndex>) -> &[usize] {
        self.by_source.get(&source).map_or(&[], Vec::as_slice)
    }

    /// The indices of the sessions on `host` that cover `time`.
    pub fn find_covering(&self, host: NodeIndex, time: Timestamp) -> impl Iterator<Item = usize> {
        self.by_host_and_time.get(&host).into_iter().flat_map(move |tree| tree.0.values_overlap(time)).copied()
    }

    pub fn get_elevation_times(&self, account: NodeIndex) -> &[Timestamp] {
        self.elevation_times.get(&account).map_or(&[], Vec::as_slice)
    }
}

#[derive(Debug, Clone, Default)]
struct HostAccessWindows {
    windows: Vec<AccessWindow>,
    by_time: IntervalIndex,
    entry_time: Option<Timestamp>,
}

#[derive(Debug, Clone, Default)]
pub struct AccessWindowIndex {
    by_host: HashMap<NodeIndex, HostAccessWindows>,
    /// On any host, the start of the first access window that is more than a doubt.
    pub first_attack_time: Option<Timestamp>,
}

impl AccessWindowIndex {
    pub fn new(windows: Vec<AccessWindow>) -> Self {
        let mut lookup = Self::default();
        lookup.extend(windows);
        lookup
    }

    pub fn extend(&mut self, windows: Vec<AccessWindow>) {
        for window in windows {
            let host = self.by_host.entry(window.host).or_default();
            let get_earlier = |known: Option<Timestamp>| known.into_iter().chain([window.from]).min();
            if window.level != AccessLevel::PostCompromise {
                host.entry_time = get_earlier(host.entry_time);
            }
            if window.level > AccessLevel::Doubtful {
                self.first_attack_time = get_earlier(self.first_attack_time);
            }
            host.by_time.insert(window.from, window.to, host.windows.len());
            host.windows.push(window);
        }
    }

    pub fn get_on_host(&self, host: NodeIndex) -> &[AccessWindow] {
        self.by_host.get(&host).map_or(&[], |host| &host.windows)
    }

    pub fn get_entry_time(&self, host: NodeIndex) -> Option<Timestamp> {
        self.by_host.get(&host)?.entry_time
    }

    /// In order of insertion.
    pub fn find_overlapping(&self, host: NodeIndex, interval: RangeInclusive<Timestamp>) -> Vec<&AccessWindow> {
        let Some(host) = self.by_host.get(&host) else { return Vec::new() };
        host.by_time.0.values(interval).sorted().map(|index| &host.windows[*index]).collect()
    }
}
