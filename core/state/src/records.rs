//! A survey, a proposal and an action, each with what later events added to it.

use std::sync::Arc;

use stair_types::facts::survey::Survey;
use stair_types::goals::ObjectiveKey;
use stair_types::schema::FailureCause;
use stair_types::schema::Intent;
use stair_types::*;

#[derive(Debug, Clone)]
pub struct SurveyRecord {
    pub host: String,
    pub survey: Arc<Survey>,
    pub sha256: Arc<str>,
    pub cursor: u64,
}

#[derive(Debug, Clone)]
pub struct ProposalRecord {
    pub proposal: Proposal,
    pub objective: ObjectiveKey,
    /// The cursor of the rejection, if its steps were declined.
    pub declined_cursor: Option<u64>,
    /// It was declined for a reason that was not understood.
    pub is_reason_unclear: bool,
    pub urgent_targets: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct ActionRecord {
    pub action: Action,
    pub intent: Option<Intent>,
    /// The cursor of its latest record, and of the one that ended it.
    pub cursor: u64,
    pub finished_cursor: u64,
    /// It ended as it did because the host did not answer.
    pub unreachable: bool,
    pub cause: Option<FailureCause>,
    /// Why it is no longer active, if nobody reverted it.
    pub inactive_reason: Option<InactiveReason>,
    /// The first of two approvals of an extension, with its minutes.
    pub pending_extension: Option<(Decision, u32)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InactiveReason {
    /// `is_early` if the response had not yet reached an all-clear.
    Expired { is_early: bool },
    /// A survey found it missing before its time, as after a reboot.
    Lost,
}
