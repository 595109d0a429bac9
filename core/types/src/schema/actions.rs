//! Executed steps, as the event log stores them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::proposals::Step;
use crate::id::{ActionId, ProposalId};
use crate::string_enum;
use crate::values::{CapabilityCall, Effect, Stage};

string_enum!(ActionStatus { Running, Succeeded, Failed, Reverted, Undone, Unknown });

string_enum!(
    /// Why an action failed, where the cause says nothing about whether its capability works.
    FailureCause {
        /// A crash or a lost connection stopped it.
        Interrupted,
    }
);

impl FailureCause {
    /// Format 1 stored no cause, and marked an interruption by the prefix of `result`.
    pub fn from_format_1_result(result: &str) -> Option<Self> {
        result.starts_with("it was interrupted").then_some(Self::Interrupted)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub id: ActionId,
    pub proposal: ProposalId,
    pub stage: Stage,
    #[serde(flatten)]
    pub step: Step,
    /// A manual step is `Running` until it is marked done.
    pub status: ActionStatus,
    pub effect: Option<Effect>,
    /// What was found or verified, or why it failed.
    pub result: String,
    /// It changed a host, and has been neither undone nor lifted.
    pub in_force: bool,
    /// The latest undo failed, and `result` holds its error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undo_failed: bool,
    pub started: Timestamp,
    pub finished: Option<Timestamp>,
    pub expires: Option<Timestamp>,
}

impl Action {
    /// A manual step that is approved, and not yet marked done.
    pub fn is_pending_manual_step(&self) -> bool {
        self.step.manual && self.status == ActionStatus::Running
    }

    /// A step that Stair has started and not finished.
    pub fn is_executing(&self) -> bool {
        !self.step.manual && self.status == ActionStatus::Running
    }

    pub fn has_failed_undo(&self) -> bool {
        self.in_force && self.undo_failed
    }

    pub fn is_revertible(&self) -> bool {
        self.in_force || self.is_pending_manual_step()
    }
}

/// Recorded before a host is touched. It is enough to undo the change, or to find out after a crash what happened.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub action: ActionId,
    pub call: CapabilityCall,
    pub expires: Option<Timestamp>,
    /// Opaque outside the harness, and free of secrets.
    pub undo: serde_json::Value,
}
