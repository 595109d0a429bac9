//! The inputs and the result of executing a step.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use stair_api::{ActionStatus, Effect};

use stair_types::facts::survey::Survey;
use stair_types::schema::FailureCause;

/// Something that the investigation or a person has confirmed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConfirmedTarget {
    /// An address of the attacker's, or of a compromised host.
    Address(IpAddr),
    /// An account that the attacker created.
    PlantedAccount(String),
    /// A legitimate account that the attacker controls. It may be locked or lose privileges, but not be removed.
    CompromisedAccount(String),
    /// A file that the attacker created.
    PlantedFile(String),
    /// A legitimate file that the attacker modified or abused. It may be repaired, but not removed.
    TamperedFile(String),
    /// A line of a file.
    Entry { path: String, text: String },
    /// `PID:START`, or the name in an alert.
    Process(String),
    /// The name of anything else, such as a domain, a host or a key.
    Other(String),
}

/// What the incident knows that the guards and checks need. The harness adds the inventory and the policy.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EvaluationProfile {
    /// Reverse proxies and allowlisted addresses.
    pub never_block: Vec<IpAddr>,
    /// Accounts, paths and services that must stay as they are.
    pub protected: Vec<String>,
    /// What is confirmed as the attacker's, or as compromised. A destructive change to anything else is refused.
    pub confirmed: BTreeSet<ConfirmedTarget>,
    /// Legitimate clients of the host, and the ports that they use. No rule may block one.
    pub clients: Vec<(IpAddr, u16)>,
    /// Request targets that legitimate clients of the host got answers to. A web rule must let them through.
    pub legitimate_requests: Vec<String>,
}

#[derive(Debug)]
pub struct ExecutionResult {
    pub status: ActionStatus,
    pub effect: Option<Effect>,
    /// What was verified, or why it failed, in a line.
    pub result: String,
    /// The host could not be reached. If the status is `Failed`, nothing was changed.
    pub unreachable: bool,
    pub cause: Option<FailureCause>,
    pub survey: Option<Survey>,
    /// Logs for the investigation to read, oldest first.
    pub logs: Vec<CollectedFile>,
    /// Copies to keep as evidence.
    pub preserved: Vec<CollectedFile>,
}

impl ExecutionResult {
    pub fn new(status: ActionStatus, effect: Option<Effect>, result: impl Into<String>) -> Self {
        let result = result.into();
        Self {
            status,
            effect,
            result,
            unreachable: false,
            cause: None,
            survey: None,
            logs: Vec::new(),
            preserved: Vec::new(),
        }
    }

    /// For a step that was interrupted and left nothing on its target. `suffix` continues the sentence in `result`.
    pub fn from_interruption(suffix: &str) -> Self {
        let result = format!("it was interrupted{suffix}");
        Self { cause: Some(FailureCause::Interrupted), ..Self::new(ActionStatus::Failed, None, result) }
    }
}

#[derive(Debug)]
pub struct CollectedFile {
    /// The path on the host, or a description such as "process 412: open files".
    pub name: String,
    pub bytes: Vec<u8>,
}
