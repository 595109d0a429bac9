//! Failed logins by source and by campaign, and the input of the session rules.

use std::sync::LazyLock;

use foldhash::HashSet;
use itertools::Itertools;

use crate::data::load_table;
use crate::findings::Findings;
use crate::graph::{EventGroup, NodeIndex};

/// When failed logins count as password guessing.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GuessingLimits {
    pub min_failures: u64,
    pub min_known_source_failures: u64,
    pub min_accounts: usize,
    min_campaign_sources: usize,
}

pub static GUESSING: LazyLock<GuessingLimits> = LazyLock::new(|| load_table("guessing"));

/// A session that is not yet malicious.
pub struct SessionFacts<'a> {
    pub index: usize,
    /// Its source logged in to the same account before.
    pub is_habitual: bool,
    /// The fingerprints of the keys that the attacker added, on any host.
    pub planted_keys: &'a HashSet<String>,
}

#[derive(Default)]
pub struct FailureCounts {
    pub count: u64,
    pub accounts: usize,
}

impl FailureCounts {
    pub fn from_events<'a>(events: impl IntoIterator<Item = (&'a EventGroup, u64)>) -> Self {
        let events = events.into_iter().filter(|(_, count)| *count > 0).collect_vec();
        let accounts = events.iter().map(|(event, _)| event.get_account_name()).unique().count();
        Self { count: events.iter().map(|(_, count)| count).sum(), accounts }
    }

    pub fn exceeds_limit(&self, limit: u64) -> bool {
        self.count >= limit || self.accounts >= GUESSING.min_accounts
    }
}

/// Indices into `Graph::event_groups`, by node.
pub type EventsByNode = std::collections::HashMap<NodeIndex, Vec<usize>>;

fn list_failed_logins(findings: &Findings) -> impl Iterator<Item = (usize, &EventGroup)> {
    findings.graph.events.iter().enumerate().filter(|(_, event)| event.is_failed_login())
}

pub fn group_failures_by_source(findings: &Findings) -> EventsByNode {
    list_failed_logins(findings).filter_map(|(index, event)| Some((event.remote?, index))).into_group_map()
}

pub fn has_logged_in(findings: &Findings, source: NodeIndex) -> bool {
    !findings.session_index.get_indices_from(Some(source)).is_empty()
}

/// By account, the failures of sources that never logged in and that share the guessing between them.
pub fn find_campaigns(findings: &Findings) -> EventsByNode {
    let by_new_sources = list_failed_logins(findings)
        .filter(|(_, event)| event.remote.is_some_and(|source| !has_logged_in(findings, source)));
    let mut campaigns = by_new_sources.filter_map(|(index, event)| Some((event.account?, index))).into_group_map();
    campaigns.retain(|_, events| {
        let events = events.iter().map(|index| &findings.graph.events[*index]);
        events.clone().map(|event| event.remote).unique().count() >= GUESSING.min_campaign_sources
            && events.map(|event| event.count).sum::<u64>() >= GUESSING.min_known_source_failures
    });

    campaigns
}
