//! Remediation goals, the phases that order them, and the keys of the objectives that group them.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::Stage;

/// A state to reach for one target. A manifest's `achieves` lists goals by their names in snake case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Goal {
    HostSurveyed,
    SourceBlocked,
    CallbackBlocked,
    DomainBlocked,
    SignInsBlocked,
    FloodLimited,
    HostIsolated,
    AccountLocked,
    ProcessStopped,
    EvidencePreserved,
    ProcessGone,
    SessionsEnded,
    JobGone,
    KeyGone,
    StartupGone,
    CodeGone,
    FileGone,
    AccountGone,
    SudoRevoked,
    FileRestored,
    ConfigurationRepaired,
    MailPurged,
    PasswordRotated,
    GuessingLimited,
    EndpointGuarded,
    RequestsFiltered,
    EndpointClosed,
    UploadsInert,
    PortRestricted,
    OptionSet,
    PermissionsFixed,
    ServiceRunning,
    StateValidated,
    ContainmentLifted,
    /// A goal that only a manual playbook uses, by its name there.
    Playbook(&'static str),
}

impl Goal {
    /// Every variant but [`Self::Playbook`].
    pub fn list_built_in() -> impl Iterator<Item = Self> {
        Self::iter().filter(|goal| !matches!(goal, Self::Playbook(_)))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Playbook(name) => name,
            built_in => built_in.into(),
        }
    }

    /// Whether a manifest's `achieves` names this goal. Names that are no goal match nothing.
    pub fn is_declared_in(self, achieves: &[String]) -> bool {
        achieves.iter().any(|name| name == self.as_str())
    }

    /// Whether a later malicious login to the target account reopens the goal.
    pub fn is_reopened_by_login(self) -> bool {
        matches!(self, Self::AccountLocked | Self::SessionsEnded | Self::PasswordRotated)
    }

    /// Whether achieving the goal examines the whole host.
    pub fn is_host_examination(self) -> bool {
        matches!(self, Self::HostSurveyed | Self::StateValidated)
    }

    /// Whether containment stays while the goal is ruled out, even outside the eviction phase.
    pub fn is_required_for_lifting(self) -> bool {
        self == Self::PasswordRotated
    }

    /// Whether its targets still share one step after a failure, since there can be thousands.
    pub fn is_retried_in_batch(self) -> bool {
        self == Self::SourceBlocked
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// The execution order of goals. Each phase is one proposal, which keeps the number of approvals low.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    /// Fast and read-only. It precedes containment so that the first containment proposal is complete.
    Survey,
    Contain,
    Assess,
    Preserve,
    Evict,
    Harden,
    Restart,
    Validate,
    Lift,
}

impl Phase {
    pub fn to_stage(self) -> Stage {
        match self {
            Self::Contain => Stage::Containment,
            Self::Survey | Self::Assess => Stage::Assessment,
            Self::Preserve => Stage::Preservation,
            Self::Evict => Stage::Eviction,
            Self::Harden => Stage::Hardening,
            Self::Restart | Self::Validate | Self::Lift => Stage::Restoration,
        }
    }
}

const PENDING_VERDICT_PREFIX: &str = "doubt:";
const USER_DEFINED_KEY: &str = "own";

/// Identifies an objective while it is open. The event log stores it as a string.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum ObjectiveKey {
    /// The goals of one phase whose targets are confirmed.
    Phase(Phase),
    /// The goals that depend on the verdict on the suspected node with this id.
    PendingVerdict(String),
    /// A proposal that a user created or amended. Replanning never withdraws it.
    UserDefined,
    /// Any other stored string, such as the empty key of a failed entity extraction. It matches no objective.
    Other(String),
}

impl ObjectiveKey {
    pub fn is_pending_verdict(&self) -> bool {
        matches!(self, Self::PendingVerdict(_))
    }
}

impl fmt::Display for ObjectiveKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Phase(phase) => write!(formatter, "{phase}"),
            Self::PendingVerdict(node_id) => write!(formatter, "{PENDING_VERDICT_PREFIX}{node_id}"),
            Self::UserDefined => formatter.write_str(USER_DEFINED_KEY),
            Self::Other(text) => formatter.write_str(text),
        }
    }
}

impl From<String> for ObjectiveKey {
    fn from(text: String) -> Self {
        match text.strip_prefix(PENDING_VERDICT_PREFIX) {
            Some(node_id) => Self::PendingVerdict(node_id.into()),
            None if text == USER_DEFINED_KEY => Self::UserDefined,
            None => text.parse().map_or(Self::Other(text), Self::Phase),
        }
    }
}

impl From<ObjectiveKey> for String {
    fn from(key: ObjectiveKey) -> Self {
        key.to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn objective_keys_round_trip_in_their_stored_spelling() {
        for (stored, key) in [
            ("contain", ObjectiveKey::Phase(Phase::Contain)),
            ("doubt:file:web-1:/tmp/a", ObjectiveKey::PendingVerdict("file:web-1:/tmp/a".into())),
            ("own", ObjectiveKey::UserDefined),
            ("", ObjectiveKey::Other(String::new())),
        ] {
            assert_eq!(json!(key), stored);
            assert_eq!(serde_json::from_value::<ObjectiveKey>(json!(stored)).unwrap(), key);
        }
    }
}
