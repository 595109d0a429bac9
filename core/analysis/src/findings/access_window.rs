//! When, and as which account, the attacker could act on a host.

use jiff::{SignedDuration, Timestamp};

use crate::graph::NodeIndex;

/// File times come from a clock that lags by a few milliseconds.
pub const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_millis(15);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AccessLevel {
    /// An alert or a running process: the attacker was there, but this is not how they came in.
    PostCompromise,
    /// A login that may be the attacker's.
    Doubtful,
    /// An attack on a service.
    Attack,
    /// A request that ran commands.
    Command,
    /// Root, reached in a way that the logs do not show.
    Unlogged,
    /// A login with no known end.
    OpenSession,
    Session,
}

#[derive(Debug, Clone)]
pub struct AccessWindow {
    pub host: NodeIndex,
    /// `None` for any account.
    pub account: Option<String>,
    pub from: Timestamp,
    pub to: Timestamp,
    pub level: AccessLevel,
    /// The node through which the attacker acted.
    pub through: NodeIndex,
}

impl AccessWindow {
    pub fn covers(&self, time: Timestamp) -> bool {
        (self.from..=self.to).contains(&time)
    }

    pub fn acts_as(&self, owner: &str) -> bool {
        self.account.as_deref().is_none_or(|account| account == owner || account == "root")
    }

    pub fn ran_commands(&self) -> bool {
        matches!(self.level, AccessLevel::Command | AccessLevel::Session)
    }

    pub fn describe(&self) -> String {
        let account = self.account.as_ref().map(|account| format!(" as {account}")).unwrap_or_default();
        match self.level {
            AccessLevel::Session | AccessLevel::OpenSession => format!("while the attacker was logged in{account}"),
            AccessLevel::Command => format!("while the attacker's request ran commands{account}"),
            AccessLevel::Unlogged => "while the attacker could act as root".into(),
            AccessLevel::Attack => "at the moment of the attack".into(),
            AccessLevel::Doubtful => format!("during a doubtful login{account}"),
            AccessLevel::PostCompromise => "while the attacker was active on the host".into(),
        }
    }
}

/// The latest instant that a logged time can stand for: many logs cut it to the second.
pub fn get_latest_instant(time: Timestamp) -> Timestamp {
    time + if time.subsec_nanosecond() == 0 { SignedDuration::from_secs(1) } else { CLOCK_TOLERANCE }
}
