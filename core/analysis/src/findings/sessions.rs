//! Logins, built from the events of the graph.

use std::net::IpAddr;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use stair_state::CitedSighting;
use stair_types::Rationale;
use stair_types::facts::survey::ManagementAccess;
use stair_types::facts::{Activity, LoginMethod};

use super::access_window::{CLOCK_TOLERANCE, get_latest_instant};
use super::host_evidence::HostEvidence;
use crate::data::parameters;
use crate::graph::{EventGroup, Graph, NodeIndex};

parameters!("sessions", {
    max_visit_duration: SignedDuration,
});

/// One login. An address or an account can have both hostile and legitimate ones.
#[derive(Debug, Clone)]
pub struct Session {
    pub event_index: usize,
    pub source: Option<NodeIndex>,
    pub host: Option<NodeIndex>,
    pub account: NodeIndex,
    pub method: LoginMethod,
    pub key: Option<String>,
    pub sighted: CitedSighting,
    /// The time of the last survey that showed it still open.
    pub open_at: Option<Timestamp>,
    pub hostile: bool,
    /// Why it is neither plainly hostile nor plainly legitimate.
    pub suspicion: Option<String>,
    /// Its source had attacked nothing yet.
    pub(crate) before_attacks: bool,
}

impl Session {
    pub fn precedes(&self, other: &Self) -> bool {
        self.sighted.is_before(&other.sighted)
    }

    /// The same credential, shortly before: an attacker's reconnaissance is no proof that their address is a legitimate user's.
    pub fn is_prelude_to(&self, other: &Self) -> bool {
        let times = self.sighted.time.zip(other.sighted.time);
        let soon = times.is_some_and(|(own, others)| others.duration_since(own) < PARAMETERS.max_visit_duration);
        soon && self.key == other.key && (self.key.is_some() || self.account == other.account && other.before_attacks)
    }

    pub(crate) fn build_rationale(&self, text: String) -> Rationale {
        Rationale::new(text, vec![self.sighted.evidence_ref.clone()])
    }

    pub fn is_legitimate(&self) -> bool {
        !self.hostile && self.suspicion.is_none()
    }

    /// From login to logout. One with no known end is given `otherwise` to last.
    pub fn get_span(&self, otherwise: SignedDuration) -> Option<(Timestamp, Timestamp)> {
        let from = self.sighted.time?;
        let to =
            self.sighted.until.map(get_latest_instant).or(self.open_at).unwrap_or(get_latest_instant(from) + otherwise);
        Some((from - CLOCK_TOLERANCE, to))
    }

    pub fn get_known_span(&self) -> Option<(Timestamp, Timestamp)> {
        self.get_span(SignedDuration::from_secs(1))
    }

    pub(crate) fn covers(&self, time: Timestamp) -> bool {
        self.get_known_span().is_some_and(|(from, to)| (from..=to).contains(&time))
    }
}

/// In order of time.
pub fn build_sessions(graph: &Graph, hosts: &[HostEvidence]) -> Vec<Session> {
    let mut first_attacks: HashMap<NodeIndex, &CitedSighting> = HashMap::default();
    for event in graph.events.iter().filter(|event| event.is_suspicious()) {
        if let Some((source, sighted)) = event.remote.zip(event.sightings.first()) {
            let first = first_attacks.entry(source).or_insert(sighted);
            *first = if sighted.is_before(first) { sighted } else { *first };
        }
    }
    let mut sessions = Vec::new();
    for (index, event) in graph.events.iter().enumerate() {
        let (Activity::Login { method, key, .. }, Some(account)) = (&event.observation.activity, event.account) else {
            continue;
        };
        let host_evidence = HostEvidence::find_by_host(hosts, event.host);
        let addresses = event.remote.map_or(&[][..], |source| &graph[source].addresses);
        if host_evidence.is_some_and(|host_evidence| {
            host_evidence
                .surveys
                .iter()
                .any(|surveyed| is_responder_login(&surveyed.survey.access, event, addresses, key))
        }) {
            continue;
        }
        let last_connected = host_evidence.and_then(|host_evidence| host_evidence.get_last_connection_time(addresses));
        for sighted in event.sightings.iter() {
            let first_attack = event.remote.and_then(|source| first_attacks.get(&source));
            sessions.push(Session {
                event_index: index,
                source: event.remote,
                host: event.host,
                account,
                method: *method,
                key: key.clone(),
                sighted: sighted.clone(),
                open_at: last_connected.filter(|_| sighted.until.is_none()),
                hostile: false,
                suspicion: None,
                before_attacks: first_attack.is_none_or(|attack| sighted.is_before(attack)),
            });
        }
    }
    sessions.sort_by_key(|session| (session.sighted.time, session.sighted.evidence_ref.line));
    sessions
}

/// Stair's own logins are neither the attacker's nor evidence of legitimate use.
fn is_responder_login(
    access: &ManagementAccess,
    event: &EventGroup,
    addresses: &[IpAddr],
    key: &Option<String>,
) -> bool {
    let from_our_address = access.address.is_some_and(|address| addresses.contains(&address));
    from_our_address && access.account == event.get_account_name() && access.key.is_some() && access.key == *key
}
