//! What the event log holds. These types are the stored format: changing one needs a migration.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Intent, ModelEvent};
use crate::facts::ParsedInput;
use crate::facts::survey::Survey;
use crate::format::format_count;
use crate::goals::ObjectiveKey;
use crate::id::{ActionId, ProposalId, QuestionId};
use crate::values::{AnalystAssertion, Effect};

use super::actions::{Action, ActionStatus, FailureCause};
use super::findings::FindingsRef;
use super::incident::{ConclusionReason, CoverageGap, EventKind, Evidence, EvidenceKind, Note, Status};
use super::model::ModelUsage;
use super::proposals::{Proposal, Question};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventPayload {
    Opened,
    EvidenceAdded {
        evidence: Evidence,
        content: EvidenceContent,
    },
    /// `objective` is the key of the objective that it serves.
    Proposed {
        proposal: Box<Proposal>,
        objective: ObjectiveKey,
        /// The keys of the urgent targets at the time. One that appears later makes the proposal stale.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        urgent_targets: Vec<String>,
    },
    Abstained {
        question: Box<Question>,
        objective: ObjectiveKey,
    },
    Settled {
        question: QuestionId,
    },
    /// `complete` says that policy needs no further approval.
    Approved {
        proposal: ProposalId,
        complete: bool,
    },
    /// With `declined`, its steps are not proposed again. Without, the reason was understood and corrects the plan.
    Rejected {
        proposal: ProposalId,
        reason: String,
        declined: bool,
    },
    Withdrawn {
        proposal: ProposalId,
        reason: String,
    },
    /// Declined steps, failures and unreachable hosts up to here no longer hold planning back.
    Replanned,
    /// A host that did not answer is tried again.
    Retrying {
        host: String,
    },
    ActionStarted {
        action: Box<Action>,
    },
    Intended {
        intent: Intent,
    },
    ActionFinished {
        action: ActionId,
        status: ActionStatus,
        effect: Option<Effect>,
        result: String,
        unreachable: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<FailureCause>,
    },
    /// `lifted` marks the planned end of a temporary change, as opposed to a person reverting it.
    Undone {
        action: ActionId,
        lifted: bool,
        /// The action was a manual step that had not been marked done.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        cancelled: bool,
        result: String,
    },
    UndoFailed {
        action: ActionId,
        result: String,
    },
    /// The first of the two approvals that an extension needs.
    ExtensionApproved {
        action: ActionId,
        minutes: u32,
    },
    /// The host has lifted a change, since its time ran out.
    Expired {
        action: ActionId,
    },
    Extended {
        action: ActionId,
        until: Timestamp,
    },
    Heard {
        note: Note,
        statements: Vec<AnalystAssertion>,
    },
    /// A lead accepted these coverage gaps.
    Accepted {
        gaps: Vec<CoverageGap>,
        reason: String,
    },
    /// `Paused`, `FalseAlarm`, `Closed`, or `Open` to go on.
    StatusSet {
        status: Status,
        reason: String,
        /// Set by the event that closes the incident, except in format 1.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        findings: Option<FindingsRef>,
    },
    /// Planning found nothing left to do.
    Concluded {
        status: Status,
        message: String,
        /// `None` if a limit or an error halted planning, and in format 1.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<ConclusionReason>,
    },
    ModelUsed {
        usage: ModelUsage,
    },
    Consulted(ModelEvent),
}

/// What was read out of a piece of evidence, so that replay parses nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EvidenceContent {
    Opaque,
    Digest(ParsedInput),
    Survey(Arc<Survey>),
}

impl EventPayload {
    /// Whether it only records planning, and so cannot change the open objectives.
    pub fn is_planning_only(&self) -> bool {
        matches!(
            self,
            Self::Proposed { .. }
                | Self::Abstained { .. }
                | Self::Settled { .. }
                | Self::Approved { .. }
                | Self::Withdrawn { .. }
                | Self::Concluded { .. }
                | Self::ModelUsed { .. }
        )
    }

    /// The record as an event: its kind, its subject and its line in the timeline.
    /// `title_of` gives an earlier action's title.
    pub fn describe_event(&self, title_of: impl Fn(ActionId) -> String) -> (EventKind, Option<String>, String) {
        let about = |kind, id: &dyn ToString, text: String| (kind, Some(id.to_string()), text);
        let with_reason =
            |text: String, reason: &str| if reason.is_empty() { text } else { format!("{text}: {reason}") };
        match self {
            Self::Opened => (EventKind::Opened, None, "Opened the incident".into()),
            Self::EvidenceAdded { evidence, content } => {
                let origin = evidence.host.as_ref().map(|host| format!(" from {host}")).unwrap_or_default();
                let text = match content {
                    EvidenceContent::Digest(digest) => {
                        format!("Read {}{origin} ({})", evidence.name, format_count(digest.records.read, "record"))
                    }
                    _ => format!("Stored {}{origin}", evidence.name),
                };
                // What an action collects is told by that action's result.
                let kind =
                    if evidence.kind == EvidenceKind::Input { EventKind::EvidenceAdded } else { EventKind::Other };
                (kind, None, text)
            }
            Self::Proposed { proposal, .. } => {
                about(EventKind::Proposed, &proposal.id, format!("Proposed {}: {}", proposal.id, proposal.title))
            }
            Self::Abstained { question, .. } => {
                about(EventKind::Abstained, &question.id, format!("Asked {}: {}", question.id, question.text))
            }
            Self::Settled { question } => about(EventKind::Other, question, format!("{question} is settled")),
            Self::Approved { proposal, complete } => {
                let rest = if *complete { "" } else { ", which needs a second approver" };
                about(EventKind::Approved, proposal, format!("Approved {proposal}{rest}"))
            }
            Self::Rejected { proposal, reason, .. } => {
                about(EventKind::Rejected, proposal, with_reason(format!("Rejected {proposal}"), reason))
            }
            Self::Withdrawn { proposal, reason } => {
                about(EventKind::Withdrawn, proposal, with_reason(format!("Withdrew {proposal}"), reason))
            }
            Self::Replanned => (EventKind::Other, None, "Asked for a fresh plan".into()),
            Self::Retrying { host } => (EventKind::Other, None, format!("Trying {host} again")),
            Self::ActionStarted { action } => {
                let verb = if action.step.manual { "To do by hand" } else { "Started" };
                about(EventKind::ActionStarted, &action.id, format!("{verb}: {}", action.step.title))
            }
            Self::Intended { intent } => {
                about(EventKind::Other, &intent.action, format!("Recorded how to undo {}", intent.action))
            }
            Self::ActionFinished { action, status, result, .. } => about(
                EventKind::ActionFinished,
                action,
                with_reason(format!("{} ({status})", title_of(*action)), result),
            ),
            Self::Undone { action, lifted, cancelled, .. } => {
                let verb = match lifted {
                    true => "Lifted",
                    false if *cancelled => "Called off",
                    false => "Undid",
                };
                about(EventKind::Undone, action, format!("{verb}: {}", title_of(*action)))
            }
            Self::UndoFailed { action, result } => {
                about(EventKind::ActionFinished, action, format!("Could not undo {}: {result}", title_of(*action)))
            }
            Self::ExtensionApproved { action, minutes } => {
                let text = format!("Approved {minutes} more minutes for {action}, which needs a second approver");
                about(EventKind::StatusChanged, action, text)
            }
            Self::Expired { action } => {
                about(EventKind::StatusChanged, action, format!("Expired: {}", title_of(*action)))
            }
            Self::Extended { action, until } => {
                let text = format!("Extended {action} to {}", crate::format::format_timestamp(*until));
                about(EventKind::StatusChanged, action, text)
            }
            Self::Heard { note, .. } => (EventKind::Feedback, None, format!("Feedback: {}", note.text)),
            Self::Accepted { gaps, reason } => {
                let texts = gaps.iter().map(|gap| gap.text.trim_end_matches('.')).collect::<Vec<_>>().join("; ");
                let text = format!("Accepted {} ({texts})", format_count(gaps.len(), "coverage gap"));
                (EventKind::StatusChanged, None, with_reason(text, reason))
            }
            Self::StatusSet { status, reason, .. } => {
                let text = match status {
                    Status::Paused => "Paused the response",
                    Status::FalseAlarm => "Closed as a false alarm",
                    Status::Closed => "Closed the incident",
                    _ => "Resumed the response",
                };
                (EventKind::StatusChanged, None, with_reason(text.into(), reason))
            }
            Self::Concluded { message, .. } => (EventKind::StatusChanged, None, message.clone()),
            Self::Consulted(consulted) => consulted.describe_event(),
            Self::ModelUsed { usage } => {
                (EventKind::Other, None, format!("Made {}", format_count(usage.calls, "model call")))
            }
        }
    }
}
