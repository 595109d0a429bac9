//! One event parsed from one record, before aggregation.

use std::borrow::Cow;

use stair_api::Severity;

use crate::limits::MAX_MENTIONS;
use crate::normalize::{truncate_name, truncate_text};
use crate::time::RecordTime;
use crate::{Activity, MentionedEntity, Observation, Platform, Threat};

#[derive(Debug)]
pub struct ParsedEvent<'a> {
    /// Boxed, since an event is moved many times before it is aggregated.
    pub what: Box<Observation>,
    pub time: Option<RecordTime>,
    pub count: u64,
    pub sample: Option<Cow<'a, str>>,
    pub session: Option<SessionBoundary>,
    /// Whether mentions or arguments past a limit were discarded.
    pub is_truncated: bool,
}

/// The format name and the event of a line. The event is `None` if the line duplicates an earlier one.
pub type ParsedLine<'a> = (&'static str, Option<ParsedEvent<'a>>);

/// Keys that join a login to the line that ends it.
#[derive(Debug, Clone, Copy)]
pub enum SessionBoundary {
    Opens([u64; 2]),
    Closes(u64),
}

impl ParsedEvent<'_> {
    /// Uses the default severity and technique of `activity`.
    pub fn new(activity: Activity) -> Self {
        let (severity, technique) = match &activity {
            Activity::LoginFailed { .. } => (Severity::Low, Some("T1110")),
            Activity::Login { .. } => (Severity::Info, Some("T1078")),
            Activity::Elevated { allowed: true, .. } => (Severity::Info, Some("T1548.003")),
            Activity::Elevated { allowed: false, .. } => (Severity::Low, Some("T1548.003")),
            Activity::AccountCreated { .. } => (Severity::Low, Some("T1136.001")),
            Activity::AddedToGroup { .. } | Activity::PasswordChanged => (Severity::Low, Some("T1098")),
            Activity::CrontabEdited => (Severity::Low, Some("T1053.003")),
            Activity::Alert { threat, .. } => (Severity::Low, threat.get_technique()),
            Activity::JobRan { .. } | Activity::Request { .. } | Activity::Routine { .. } => (Severity::Info, None),
        };
        let what = Observation {
            activity,
            remote: None,
            host: None,
            relays: Vec::new(),
            port: None,
            account: None,
            mentions: Vec::new(),
            platform: Platform::Unknown,
            severity,
            technique: technique.map(Into::into),
        };
        Self { what: Box::new(what), time: None, count: 1, sample: None, session: None, is_truncated: false }
    }

    pub fn into_owned(self) -> ParsedEvent<'static> {
        let Self { what, time, count, sample, session, is_truncated } = self;
        ParsedEvent {
            what,
            time,
            count,
            sample: sample.map(|sample| sample.into_owned().into()),
            session,
            is_truncated,
        }
    }

    pub fn new_routine(title: &str) -> Self {
        Self::new(Activity::Routine { title: truncate_name(title) })
    }

    pub fn new_alert(title: &str, threat: Threat, blocked: bool) -> Self {
        Self::new(Activity::Alert { title: truncate_name(title), threat, blocked })
    }

    pub fn new_failed_login(service: &str, unknown_account: bool) -> Self {
        Self::new(Activity::LoginFailed { service: truncate_name(service), unknown_account })
    }

    pub fn with_account(mut self, account: &str) -> Self {
        self.what.account = crate::normalize::normalize_account(account);
        self
    }

    /// Sets the other party from its address or name.
    pub fn with_remote(mut self, remote: &str) -> Self {
        self.what.remote = crate::normalize::parse_machine(remote);
        self
    }

    /// An alert retains `command` whole, since the attack can be anywhere in it.
    pub fn add_command_mention(&mut self, command: &str) {
        let is_alert = matches!(self.what.activity, Activity::Alert { .. });
        self.add_mention(MentionedEntity::Process(if is_alert { command.to_owned() } else { truncate_text(command) }));
    }

    pub fn add_mention(&mut self, mention: MentionedEntity) {
        if self.is_truncated || self.what.mentions.contains(&mention) {
            return;
        }
        if self.what.mentions.len() < MAX_MENTIONS {
            self.what.mentions.push(mention);
        } else {
            self.is_truncated = true;
        }
    }
}
