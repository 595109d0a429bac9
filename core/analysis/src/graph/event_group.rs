//! One repeated behaviour from logs or alerts, with the nodes that it joins.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use stair_types::facts::{Activity, Observation, Parameter, Platform, Threat};
use stair_types::format::truncate_chars;
use stair_types::redaction::redact_text;
use stair_types::{EvidenceRef, Rationale, Severity};

use super::NodeIndex;
use stair_state::CitedSighting;

/// How often a person may mistype a password.
const MAX_MISTYPED_LOGINS: u64 = 4;

#[derive(Debug, Clone)]
pub struct EventGroup {
    pub observation: Arc<Observation>,
    pub remote: Option<NodeIndex>,
    pub host: Option<NodeIndex>,
    pub relay: Option<NodeIndex>,
    pub account: Option<NodeIndex>,
    pub mentions: Vec<NodeIndex>,
    pub count: u64,
    /// In order of time.
    pub sightings: Arc<Vec<CitedSighting>>,
    /// Holds the occurrences that `count` includes and `sightings` lacks.
    pub unsampled_interval: Option<RangeInclusive<Timestamp>>,
    /// Its records state no zone, and no survey gives that of its host.
    pub has_unknown_zone: bool,
    pub samples: Vec<String>,
    /// Read from the host itself, and not only reported.
    pub is_from_host_log: bool,
    /// The cursors at which it first appeared, and at which it was last seen anew.
    pub first_seen_cursor: u64,
    pub last_seen_cursor: u64,
    /// Set by the investigation.
    pub hostile: bool,
    /// A better record of the same thing is judged in its place.
    pub superseded: bool,
}

impl EventGroup {
    pub fn iter_times(&self) -> impl Iterator<Item = Timestamp> + '_ {
        self.sightings.iter().filter_map(|sighted| sighted.time)
    }

    pub fn get_first_time(&self) -> Option<Timestamp> {
        self.iter_times().next()
    }

    pub fn get_last_time(&self) -> Option<Timestamp> {
        self.sightings.last()?.time
    }

    pub fn is_unsampled_at(&self, time: Timestamp) -> bool {
        self.unsampled_interval.as_ref().is_some_and(|interval| interval.contains(&time))
    }

    /// The first lines that show it.
    pub fn list_citations(&self) -> Vec<EvidenceRef> {
        self.sightings.iter().take(3).map(|sighted| sighted.evidence_ref.clone()).collect()
    }

    pub fn build_rationale(&self, text: String) -> Rationale {
        Rationale::new(text, self.list_citations())
    }

    pub fn get_account_name(&self) -> &str {
        self.observation.account.as_deref().unwrap_or_default()
    }

    pub fn get_parameters(&self) -> &[Parameter] {
        match &self.observation.activity {
            Activity::Request { parameters, .. } => parameters,
            _ => &[],
        }
    }

    pub fn is_failed_login(&self) -> bool {
        matches!(self.observation.activity, Activity::LoginFailed { .. })
    }

    /// By itself, before anything is known of who did it.
    pub fn is_suspicious(&self) -> bool {
        match &self.observation.activity {
            _ if self.superseded => false,
            Activity::LoginFailed { unknown_account, .. } => *unknown_account || self.count > MAX_MISTYPED_LOGINS,
            Activity::Request { parameters, .. } => parameters.iter().any(|parameter| parameter.attack.is_some()),
            Activity::Alert { threat, .. } => {
                !matches!(threat, Threat::Noise | Threat::Misconfiguration | Threat::Scan)
                    && self.observation.severity >= Severity::Medium
            }
            _ => false,
        }
    }

    /// What it ran through sudo, or may have run through a web page.
    pub fn list_commands(&self) -> impl Iterator<Item = String> {
        let (elevated, is_request) = match &self.observation.activity {
            Activity::Elevated { command, .. } => (Some(command.clone()), false),
            activity => (None, matches!(activity, Activity::Request { .. })),
        };
        elevated.into_iter().chain(self.decode_samples().filter(move |_| is_request))
    }

    /// Sample request targets, as the application read them.
    pub fn decode_samples(&self) -> impl Iterator<Item = String> {
        self.samples.iter().map(|target| percent_decode_str(&target.replace('+', " ")).decode_utf8_lossy().into_owned())
    }

    pub fn get_threat(&self) -> Option<Threat> {
        match self.observation.activity {
            Activity::Alert { threat, .. } => Some(threat),
            Activity::LoginFailed { .. } => Some(Threat::PasswordGuessing),
            _ => None,
        }
    }

    /// A sign-in or an API call, which passes no firewall of ours.
    pub fn is_provider_event(&self) -> bool {
        self.observation.platform == Platform::Identity
            || self.observation.platform == Platform::Cloud && self.observation.host.is_none()
    }

    /// A scan, or a request for something that is missing or forbidden.
    pub fn is_probe(&self) -> bool {
        matches!(
            self.observation.activity,
            Activity::Alert { threat: Threat::Scan, .. } | Activity::Request { status: 400 | 403..=405, .. }
        )
    }

    pub fn format_label(&self) -> String {
        match &self.observation.activity {
            Activity::LoginFailed { service, .. } => format!("failed {service} login"),
            Activity::Login { service, method, .. } => format!("{service} login by {method}"),
            Activity::Elevated { to, command, allowed: true, .. } => {
                format!("ran as {to}: {}", truncate_chars(&redact_text(command), 120))
            }
            Activity::Elevated { to, .. } => format!("was refused to act as {to}"),
            Activity::AccountCreated { .. } => "account created".into(),
            Activity::AddedToGroup { group } => format!("added to group {group}"),
            Activity::PasswordChanged => "password changed".into(),
            Activity::CrontabEdited => "crontab edited".into(),
            Activity::JobRan { command } => format!("job ran: {}", truncate_chars(&redact_text(command), 120)),
            Activity::Request { method, path, status, .. } => {
                format!("{method} {} ({status})", truncate_chars(path, 120))
            }
            Activity::Alert { title, .. } | Activity::Routine { title } => title.clone(),
        }
    }
}
