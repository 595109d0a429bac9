//! Routes the parts of a possible compromise to one incident: a source's failed logins, its successful ones, and the
//! commands that follow on the host. Apart, none of them shows the compromise.

use std::net::IpAddr;

use foldhash::{HashMap, HashSet};
use rusqlite::Connection;
use stair_api::{IncidentId, Result};
use stair_types::facts::is_internal;

use super::RouteTarget;
use super::keys::{AccessEvent, CorrelationKeys};
use crate::store::entity_index::{TimeSpan, find_incident_by_entity};

/// The interval in which the investigation attributes failures to a login.
const BRUTE_FORCE_WINDOW_SECONDS: i64 = 86_400;
/// How long a source's logins are still copied to the incident in which it attacked.
const ATTACKER_RETENTION_SECONDS: i64 = 30 * 86_400;

fn format_failure_key(source: IpAddr) -> String {
    format!("failed login from {source}")
}

fn format_login_key(source: IpAddr) -> String {
    format!("login from {source}")
}

fn format_host_key(host: &str) -> String {
    format!("suspect login on {host}")
}

/// The entity name under which the other parts of a compromise find the incident of `event_keys`.
pub fn format_access_key(event_keys: &CorrelationKeys) -> Option<String> {
    match event_keys.access.as_ref()? {
        AccessEvent::FailedLogin { source, .. } => Some(format_failure_key(*source)),
        AccessEvent::Login { source, .. } => Some(format_login_key(*source)),
        AccessEvent::HostActivity { .. } => None,
    }
}

/// The incident that holds failed logins from `source`, or else an alert about it if it is an outside address.
fn find_attack(connection: &Connection, source: IpAddr, span: TimeSpan) -> Result<Option<IncidentId>> {
    match find_incident_by_entity(connection, &format_failure_key(source), span)? {
        None if !is_internal(source) => find_incident_by_entity(connection, &format!("machine {source}"), span),
        incident => Ok(incident),
    }
}

/// The incident of an earlier attack by the source of a login.
pub fn find_earlier_attack(connection: &Connection, event_keys: &CorrelationKeys) -> Result<Option<IncidentId>> {
    let Some(AccessEvent::Login { source, .. }) = event_keys.access else { return Ok(None) };
    find_attack(connection, source, event_keys.span.with_margin(ATTACKER_RETENTION_SECONDS))
}

/// The targets that take precedence over the newest related incident, for one delivery.
#[derive(Default)]
pub struct LoginRoutes {
    by_source: HashMap<IpAddr, RouteTarget>,
    by_host: HashMap<String, RouteTarget>,
    /// Sources whose failures are delivered after the login that they precede.
    late_sources: HashSet<IpAddr>,
}

impl LoginRoutes {
    /// Finds the stored incidents that hold other parts of what `correlation_keys` show.
    pub fn load_stored(
        connection: &Connection,
        correlation_keys: &[CorrelationKeys],
        window_seconds: i64,
    ) -> Result<Self> {
        let mut routes = Self::default();
        for event_keys in correlation_keys {
            let span = event_keys.span.with_margin(BRUTE_FORCE_WINDOW_SECONDS.max(window_seconds));
            let (source, incident) = match &event_keys.access {
                None => continue,
                Some(AccessEvent::HostActivity { host }) => {
                    let incident = find_incident_by_entity(
                        connection,
                        &format_host_key(host),
                        event_keys.span.with_margin(window_seconds),
                    )?;
                    routes.by_host.extend(incident.map(|id| (host.clone(), RouteTarget::Existing(id))));
                    continue;
                }
                Some(AccessEvent::FailedLogin { source, .. } | AccessEvent::Login { source, .. })
                    if routes.by_source.contains_key(source) =>
                {
                    continue;
                }
                Some(AccessEvent::Login { source, .. }) => (*source, find_attack(connection, *source, span)?),
                Some(AccessEvent::FailedLogin { source, .. }) => {
                    let later = TimeSpan { first: event_keys.span.first, ..span };
                    match find_incident_by_entity(connection, &format_failure_key(*source), span)? {
                        None => {
                            let incident = find_incident_by_entity(connection, &format_login_key(*source), later)?;
                            routes.late_sources.extend(incident.map(|_| *source));
                            (*source, incident)
                        }
                        incident => (*source, incident),
                    }
                }
            };
            routes.by_source.extend(incident.map(|id| (source, RouteTarget::Existing(id))));
        }
        Ok(routes)
    }

    pub fn get_target(&self, event_keys: &CorrelationKeys) -> Option<RouteTarget> {
        match event_keys.access.as_ref()? {
            AccessEvent::FailedLogin { source, .. } | AccessEvent::Login { source, .. } => {
                self.by_source.get(source).copied()
            }
            AccessEvent::HostActivity { host } => self.by_host.get(host).copied(),
        }
    }

    /// Sends the other records of a failed login's source to `target` too.
    pub fn add_failure(&mut self, event_keys: &CorrelationKeys, target: RouteTarget) {
        if let Some(AccessEvent::FailedLogin { source, .. }) = event_keys.access {
            self.by_source.entry(source).or_insert(target);
        }
    }

    /// If `event_keys` joins a login with its source's failures, routes the host's commands to the same target.
    /// Returns the entity name under which later commands find it.
    pub fn add_suspect_host(&mut self, event_keys: &CorrelationKeys) -> Option<(String, RouteTarget)> {
        let (source, host) = match event_keys.access.as_ref()? {
            AccessEvent::Login { source, host } => (source, host.as_ref()?),
            AccessEvent::FailedLogin { source, host } if self.late_sources.contains(source) => (source, host.as_ref()?),
            _ => return None,
        };
        let target = *self.by_source.get(source)?;
        self.by_host.insert(host.clone(), target);
        Some((format_host_key(host), target))
    }
}
