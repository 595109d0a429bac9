//! Which incident new alerts belong to: one that names the same entity at about the same time.
//!
//! Only the most significant events of a delivery open or join incidents. The others follow them, so that a log's
//! benign lines are context and no incidents of their own.

mod keys;
mod login_routing;
pub mod reopening;

use foldhash::HashMap;
use indexmap::IndexMap;
use petgraph::unionfind::UnionFind;
use rusqlite::Connection;
use stair_api::{IncidentId, RecordCounts, Result};
use stair_config::Config;
use stair_types::facts::ParsedInput;

use self::keys::AccessEvent;
pub use self::keys::CorrelationKeys;
use self::login_routing::{LoginRoutes, find_earlier_attack, format_access_key};
use crate::store::entity_index::{self, TimeSpan};

/// The limit on incidents that one delivery opens. Further groups join the last one.
const MAX_OPENED_INCIDENTS: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum RouteTarget {
    Existing(IncidentId),
    /// By the index of one of its correlation keys.
    New(usize),
}

/// The part of a delivery that goes to one incident.
pub struct IncidentBatch {
    /// `None` opens one.
    pub incident: Option<IncidentId>,
    pub digest: ParsedInput,
    pub index_entries: EntityIndexEntries,
}

/// The names by which later alerts will find an incident.
#[derive(Default)]
pub struct EntityIndexEntries(HashMap<String, TimeSpan>);

impl EntityIndexEntries {
    pub fn from_keys(correlation_keys: &[CorrelationKeys]) -> Self {
        let mut ties = Self::default();
        list_primary_keys(correlation_keys).for_each(|(_, event_keys)| ties.add_keys(event_keys));
        correlation_keys.iter().for_each(|event_keys| ties.add_access(event_keys));
        ties
    }

    fn add_keys(&mut self, event_keys: &CorrelationKeys) {
        event_keys.get_index_names().iter().for_each(|name| self.add_name(name.clone(), event_keys.span));
    }

    fn add_access(&mut self, event_keys: &CorrelationKeys) {
        if let Some(name) = format_access_key(event_keys) {
            self.add_name(name, event_keys.span);
        }
    }

    fn add_name(&mut self, name: String, span: TimeSpan) {
        self.0.entry(name).and_modify(|known| *known = known.to_union(span)).or_insert(span);
    }

    pub fn store_entries(&self, connection: &Connection, incident: IncidentId) -> Result<()> {
        self.0.iter().try_for_each(|(name, span)| entity_index::upsert_entity(connection, name, incident, *span))
    }
}

fn list_primary_keys(correlation_keys: &[CorrelationKeys]) -> impl Iterator<Item = (usize, &CorrelationKeys)> {
    let max_significance = correlation_keys.iter().map(|event_keys| event_keys.significance).max();
    correlation_keys.iter().enumerate().filter(move |(_, event_keys)| Some(event_keys.significance) == max_significance)
}

/// `correlation_keys` are those of the parse result's aggregated events, in order. Returns at least one batch.
pub fn split_by_incident(
    connection: &Connection,
    config: &Config,
    mut digest: ParsedInput,
    correlation_keys: &[CorrelationKeys],
) -> Result<Vec<IncidentBatch>> {
    let window = i64::from(config.server.related_minutes) * 60;
    let mut lookup_cache = HashMap::default();
    let mut known = |event_keys: &CorrelationKeys| -> Result<Option<IncidentId>> {
        let mut newest = None;
        for name in event_keys.get_lookup_names() {
            let key = (name.clone(), event_keys.span);
            if !lookup_cache.contains_key(&key) {
                lookup_cache.insert(
                    key.clone(),
                    entity_index::find_incident_by_entity(connection, name, event_keys.span.with_margin(window))?,
                );
            }
            newest = newest.max(lookup_cache[&key]);
        }
        Ok(newest)
    };

    let groups = group_keys(correlation_keys, window);
    let mut joined = HashMap::<usize, Option<IncidentId>>::default();
    for (index, event_keys) in list_primary_keys(correlation_keys) {
        let incident = joined.entry(groups[index]).or_default();
        *incident = known(event_keys)?.max(*incident);
    }
    let mut shares = IndexMap::<RouteTarget, IncidentBatch>::new();
    let (mut assigned_targets, mut targets_by_name) = (vec![None; correlation_keys.len()], HashMap::default());
    let empty = |target| IncidentBatch {
        incident: if let RouteTarget::Existing(id) = target { Some(id) } else { None },
        digest: ParsedInput { formats: digest.formats.clone(), gaps: digest.gaps.clone(), ..ParsedInput::default() },
        index_entries: EntityIndexEntries::default(),
    };
    let mut newest_opened = (0, RouteTarget::New(0));
    let mut routes = LoginRoutes::load_stored(connection, correlation_keys, window)?;
    let is_host_activity =
        |event_keys: &CorrelationKeys| matches!(event_keys.access, Some(AccessEvent::HostActivity { .. }));
    // Commands are placed last, since they follow the logins, which follow the failures.
    let (commands, others): (Vec<_>, Vec<_>) =
        list_primary_keys(correlation_keys).partition(|(_, event_keys)| is_host_activity(event_keys));
    let mut assign_primary = |(index, event_keys): (usize, &CorrelationKeys), routes: &mut LoginRoutes| {
        let related = joined[&groups[index]].map_or(RouteTarget::New(groups[index]), RouteTarget::Existing);
        let mut target = routes.get_target(event_keys).unwrap_or(related);
        if matches!(target, RouteTarget::New(_)) && !shares.contains_key(&target) {
            if newest_opened.0 < MAX_OPENED_INCIDENTS {
                newest_opened = (newest_opened.0 + 1, target);
            }
            target = newest_opened.1;
        }
        shares.entry(target).or_insert_with(|| empty(target)).index_entries.add_keys(event_keys);
        targets_by_name.extend(correlation_keys[index].get_index_names().iter().map(|name| (name, target)));
        assigned_targets[index] = Some(target);
        routes.add_failure(event_keys, target);
    };
    others.into_iter().for_each(|leader| assign_primary(leader, &mut routes));
    let suspect_logins: Vec<_> = correlation_keys
        .iter()
        .filter_map(|event_keys| Some((routes.add_suspect_host(event_keys)?, event_keys.span)))
        .collect();
    commands.into_iter().for_each(|leader| assign_primary(leader, &mut routes));
    for ((name, target), span) in suspect_logins {
        shares.entry(target).or_insert_with(|| empty(target)).index_entries.add_name(name, span);
    }
    let first = shares.keys().next().copied().unwrap_or(RouteTarget::New(0));
    shares.entry(first).or_insert_with(|| empty(first));
    for ((behaviour, event_keys), assigned_targets) in
        std::mem::take(&mut digest.behaviours).into_iter().zip(correlation_keys).zip(assigned_targets)
    {
        let routed = assigned_targets.or_else(|| routes.get_target(event_keys));
        let target = match routed
            .or_else(|| event_keys.get_lookup_names().iter().find_map(|name| targets_by_name.get(name).copied()))
        {
            Some(target) => target,
            None => known(event_keys)?.map_or(first, RouteTarget::Existing),
        };
        // The login is context where it is placed, and may be the return of an earlier incident's attacker.
        let earlier =
            if routes.get_target(event_keys).is_none() { find_earlier_attack(connection, event_keys)? } else { None };
        if let Some(earlier) = earlier.map(RouteTarget::Existing).filter(|earlier| *earlier != target) {
            shares.entry(earlier).or_insert_with(|| empty(earlier)).digest.behaviours.push(behaviour.clone());
        }
        let share = shares.entry(target).or_insert_with(|| empty(target));
        share.index_entries.add_access(event_keys);
        share.digest.behaviours.push(behaviour);
    }
    Ok(assign_record_counts(shares.into_values().collect(), digest))
}

/// For each element of `correlation_keys`, the index of its group's representative.
fn group_keys(correlation_keys: &[CorrelationKeys], window: i64) -> Vec<usize> {
    let mut by_name = HashMap::<_, Vec<_>>::default();
    for (index, event_keys) in list_primary_keys(correlation_keys) {
        // One system's log is never split, since its history identifies the legitimate users.
        let span = if event_keys.is_logged { event_keys.span.with_margin(i64::MAX) } else { event_keys.span };
        event_keys.get_index_names().iter().for_each(|name| by_name.entry(name).or_default().push((span, index)));
    }
    let mut groups = UnionFind::new(correlation_keys.len());
    for mut named in by_name.into_values() {
        named.sort_unstable();
        let mut window_end = named[0].0.last;
        for &[(_, earlier), (span, later)] in named.array_windows() {
            if span.first <= window_end.saturating_add(window) {
                groups.union(earlier, later);
            }
            window_end = window_end.max(span.last);
        }
    }
    groups.into_labeling()
}

/// Each record is counted once. What belongs to no aggregated event is counted in the first batch.
fn assign_record_counts(mut shares: Vec<IncidentBatch>, total: ParsedInput) -> Vec<IncidentBatch> {
    let mut remaining_count = total.records.read;
    for IncidentBatch { digest, .. } in &mut shares[1..] {
        digest.records.read =
            digest.behaviours.iter().map(|behaviour| behaviour.count).sum::<u64>().min(remaining_count);
        remaining_count -= digest.records.read;
    }
    let first = &mut shares[0].digest;
    *first = ParsedInput {
        records: RecordCounts { read: remaining_count, ..total.records },
        behaviours: std::mem::take(&mut first.behaviours),
        ..total
    };
    shares
}
