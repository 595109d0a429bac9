//! An incident's status, evidence, notes and events, as the event log stores them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::proposals::Choice;
use crate::id::IncidentId;
use crate::string_enum;
use crate::values::Actor;

string_enum!(Status {
    /// Planning can go on.
    Open,
    Running,
    /// For an approval, an answer or a manual step.
    Waiting,
    Paused,
    Recovered,
    /// The evidence calls for no change.
    Quiet,
    FalseAlarm,
    Closed,
});

impl Status {
    pub fn is_closed(self) -> bool {
        matches!(self, Self::FalseAlarm | Self::Closed)
    }

    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Recovered | Self::Quiet | Self::FalseAlarm | Self::Closed)
    }
}

/// Why planning found nothing left to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConclusionReason {
    /// The number of manual steps that are not marked done.
    ManualSteps(usize),
    /// The number of unmet goals, open objectives and changes with an unknown result.
    OpenItems(usize),
    /// The number of coverage gaps that are not accepted.
    CoverageGaps(usize),
    NoChangeNeeded,
    Recovered,
    /// The attack is blocked, and no host is compromised.
    Contained,
}

/// Evidence that was not read, or a part of a host that was not looked at.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CoverageGap {
    /// Derived from `host` and `text`, so it is stable while the gap lasts.
    pub id: String,
    pub host: Option<String>,
    /// A full sentence that names the host or the input.
    pub text: String,
    /// The lead who accepted it.
    pub accepted_by: Option<Actor>,
}

/// Feedback, and the result of parsing it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub by: Actor,
    pub at: Timestamp,
    pub text: String,
    /// Each statement, echoed in Stair's words.
    pub understood: Vec<String>,
    /// The parts that are only kept as a note.
    pub not_understood: Vec<String>,
    /// What those parts might have meant.
    pub choices: Vec<Choice>,
    /// What it changed: questions settled, a proposal withdrawn.
    pub consequences: Vec<String>,
}

string_enum!(EvidenceKind { Input, HostLog, Survey, Preserved, ModelExchange });

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub sha256: String,
    /// A file name, or the path on `host`.
    pub name: String,
    pub kind: EvidenceKind,
    pub host: Option<String>,
    pub bytes: u64,
    pub collected: Timestamp,
    pub by: Actor,
}

string_enum!(
    /// The hash chain covers the spelling of each variant, so a serde alias does not make a rename safe.
    EventKind {
        Opened,
        EvidenceAdded,
        Proposed,
        Abstained,
        Approved,
        Rejected,
        Withdrawn,
        ActionStarted,
        ActionFinished,
        Undone,
        Feedback,
        StatusChanged,
        Other,
    }
);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Grows across all incidents of a workspace.
    pub cursor: u64,
    pub incident: IncidentId,
    pub at: Timestamp,
    pub by: Actor,
    pub kind: EventKind,
    /// The id of the proposal, question or action that it is about.
    pub subject: Option<String>,
    /// One line for the timeline.
    pub text: String,
}
