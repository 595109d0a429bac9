//! Where timing is inconclusive: in the unsampled interval of a behaviour, and between times with and without a zone.

use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};
use stair_types::facts::{Activity, Threat};

use super::requests::can_run_code;
use crate::findings::Findings;
use crate::findings::access_window::{AccessLevel, AccessWindow};
use crate::findings::host_evidence::HostEvidence;
use crate::findings::sessions::Session;
use crate::graph::{EventGroup, NodeIndex};

const MAX_UTC_OFFSET: SignedDuration = SignedDuration::from_hours(14);

/// The intervals in which the attacker repeated an action at times that were not stored.
pub fn list_unsampled_windows(findings: &Findings, hosts: &[HostEvidence]) -> Vec<AccessWindow> {
    let mut windows = Vec::new();
    for (index, event) in findings.graph.events.iter().enumerate().filter(|(_, event)| event.hostile) {
        let Some(interval) = &event.unsampled_interval else { continue };
        let Some(host_evidence) = HostEvidence::find_by_host(hosts, event.host) else { continue };
        let accounts = match &event.observation.activity {
            Activity::Login { .. }
                if findings.can_elevate(event) || host_evidence.is_superuser(event.get_account_name()) =>
            {
                vec![None]
            }
            Activity::Login { .. } => vec![event.observation.account.clone()],
            Activity::Elevated { to, allowed: true, .. } => vec![Some(to.clone())],
            Activity::Alert { threat: Threat::Exploit, .. } if !host_evidence.serves_web(event.observation.port) => {
                vec![
                    event
                        .observation
                        .port
                        .and_then(|port| host_evidence.find_listener(port))
                        .map(|process| process.account.clone()),
                ]
            }
            Activity::Request { .. } if can_run_code(findings, host_evidence, index) => {
                host_evidence.list_web_accounts().into_iter().cloned().map(Some).collect()
            }
            _ => continue,
        };
        windows.extend(accounts.into_iter().map(|account| AccessWindow {
            host: host_evidence.host,
            account,
            from: *interval.start(),
            to: *interval.end(),
            level: AccessLevel::Doubtful,
            through: event.remote.unwrap_or(host_evidence.host),
        }));
    }
    windows
}

/// Each host that has hostile events, with each value of `has_unknown_zone` among them.
pub fn list_hostile_clocks(findings: &Findings) -> HashSet<(NodeIndex, bool)> {
    let events = findings.graph.events.iter().filter(|event| event.hostile);
    events.filter_map(|event| Some((event.host?, event.has_unknown_zone))).collect()
}

impl Findings {
    fn can_elevate(&self, login: &EventGroup) -> bool {
        login.account.is_some_and(|account| !self.session_index.get_elevation_times(account).is_empty())
    }

    /// The account of a legitimate user who may have had the rights of `owner` at `time`, by an event that was not stored.
    pub(crate) fn find_unsampled_user(&self, host: NodeIndex, time: Timestamp, owner: &str) -> Option<&str> {
        let events = self.session_index.sampled_events.iter().map(|index| &self.graph.events[*index]);
        let mut covering = events.filter(|event| event.host == Some(host) && event.is_unsampled_at(time));
        let legitimate_user = covering.find(|event| match event.observation.activity {
            Activity::Login { .. } => {
                let has_rights = [owner, "root"].contains(&event.get_account_name()) || self.can_elevate(event);
                let mut sessions = self.get_sessions_from(event.remote);
                has_rights && sessions.any(|session| session.is_legitimate() && Some(session.account) == event.account)
            }
            _ => self.has_legitimate_session(host, event.account, time),
        });
        legitimate_user.map(EventGroup::get_account_name)
    }

    /// Whether the times of `event` and of the intrusion on `host` either both have a known zone or both lack one.
    pub(crate) fn has_comparable_zone(&self, event: &EventGroup, host: NodeIndex) -> bool {
        self.hostile_clocks.contains(&(host, event.has_unknown_zone))
            || !self.hostile_clocks.contains(&(host, !event.has_unknown_zone))
    }

    /// Whether the attacker was on the source host of `session` at its time in some zone, where the zone is unknown.
    pub(crate) fn is_lateral_in_some_zone(&self, session: &Session) -> bool {
        let Some((source, time)) = session.source.zip(session.sighted.time) else { return false };
        self.graph[source].is_internal_asset()
            && session.host != Some(source)
            && !self.has_comparable_zone(&self.graph.events[session.event_index], source)
            && (self.windows.find_overlapping(source, time - MAX_UTC_OFFSET..=time + MAX_UTC_OFFSET).iter())
                .any(|window| window.level != AccessLevel::Doubtful)
    }
}
