//! What a front end can ask for, and what it gets back.

use std::io::Read;

use serde::{Deserialize, Serialize};

use stair_types::*;

/// Alerts or logs in any format that intake reads.
pub struct EvidenceSource {
    pub name: String,
    pub reader: Box<dyn Read + Send>,
}

impl EvidenceSource {
    pub fn from_bytes(name: impl Into<String>, bytes: impl AsRef<[u8]> + Send + 'static) -> Self {
        Self { name: name.into(), reader: Box::new(std::io::Cursor::new(bytes)) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IngestDestination {
    /// All sources make one new incident.
    New,
    Incident(IncidentId),
    /// Alerts join the incidents that they relate to, and the rest open their own.
    Related,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IngestResult {
    pub id: IncidentId,
    pub opened: bool,
    pub records: RecordCounts,
    pub formats: Vec<String>,
    /// The first unreadable records, and any source that could not be read at all.
    pub problems: Vec<IngestProblem>,
    /// Names of sources that the incident already held.
    pub repeated: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct IngestProblem {
    pub source: String,
    pub line: Option<u64>,
    pub cause: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub actor: Actor,
    pub command: Command,
    /// Only a lead settles a question, or closes or reopens an incident. It never crosses the wire: a server decides it.
    #[serde(skip)]
    pub is_lead: bool,
}

impl Request {
    /// Whoever holds the workspace is its lead.
    pub fn new(actor: Actor, command: Command) -> Self {
        Self { id: RequestId::random(), actor, command, is_lead: true }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
pub enum Command {
    /// One planning step, which executes nothing. A proposal that still waits is returned as it is.
    Plan {
        incident: IncidentId,
    },
    /// Withdraws the waiting proposal, forgets which hosts were unreachable, and plans again.
    Replan {
        incident: IncidentId,
    },
    /// Plans, and runs what needs no approval, until a person must decide or nothing is left.
    /// A question that no check settles stays open while the other objectives go on.
    Advance {
        incident: IncidentId,
    },
    /// Approves, and with the last approval that policy needs, executes and verifies.
    Approve {
        proposal: ProposalId,
    },
    Reject {
        proposal: ProposalId,
        reason: String,
    },
    /// Replaces a proposal with one of its `candidates`, by index. The new proposal needs its own approval.
    Choose {
        proposal: ProposalId,
        candidate: usize,
    },
    /// Replaces a proposal with one whose step, by index, has these arguments changed.
    Amend {
        proposal: ProposalId,
        step: usize,
        arguments: Arguments,
    },
    /// A person's own proposal, which is validated and guarded like any other.
    Propose {
        incident: IncidentId,
        call: CapabilityCall,
    },
    /// An approved manual step has been carried out.
    MarkDone {
        action: ActionId,
    },
    /// A person carried out a waiting proposal themselves, so Stair executes nothing.
    DoneByHand {
        proposal: ProposalId,
    },
    Undo {
        changes: ChangeScope,
    },
    /// Moves the expiry of an active change to `minutes` from now.
    Extend {
        action: ActionId,
        minutes: u32,
    },
    Feedback {
        incident: IncidentId,
        text: String,
    },
    State {
        incident: IncidentId,
        statement: AnalystAssertion,
    },
    /// A lead accepts coverage gaps by their ids, so that they no longer keep the incident open.
    Accept {
        incident: IncidentId,
        gaps: Vec<String>,
        reason: String,
    },
    /// Closes the incident as a false alarm. Active changes stay until they are undone.
    FalseAlarm {
        incident: IncidentId,
        reason: String,
    },
    Pause {
        incident: IncidentId,
    },
    Resume {
        incident: IncidentId,
    },
    Close {
        incident: IncidentId,
    },
}

impl Command {
    pub fn get_incident_id(&self) -> IncidentId {
        match self {
            Self::Plan { incident }
            | Self::Replan { incident }
            | Self::Advance { incident }
            | Self::Propose { incident, .. }
            | Self::Feedback { incident, .. }
            | Self::State { incident, .. }
            | Self::Accept { incident, .. }
            | Self::FalseAlarm { incident, .. }
            | Self::Pause { incident }
            | Self::Resume { incident }
            | Self::Close { incident }
            | Self::Undo { changes: ChangeScope::All(incident) } => *incident,
            Self::Approve { proposal }
            | Self::Reject { proposal, .. }
            | Self::Choose { proposal, .. }
            | Self::Amend { proposal, .. }
            | Self::DoneByHand { proposal }
            | Self::Undo { changes: ChangeScope::Proposal(proposal) } => proposal.incident,
            Self::MarkDone { action }
            | Self::Extend { action, .. }
            | Self::Undo { changes: ChangeScope::Action(action) } => action.incident,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeScope {
    Action(ActionId),
    Proposal(ProposalId),
    All(IncidentId),
}

impl ChangeScope {
    pub fn includes_action(self, action: &Action) -> bool {
        match self {
            Self::Action(id) => action.id == id,
            Self::Proposal(id) => action.proposal == id,
            Self::All(id) => action.id.incident == id,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Outcome {
    /// From `Plan`, `Replan`, `Advance`, `Choose`, `Amend` and `Propose`.
    Planned(Box<Plan>),
    /// From `Approve`, `MarkDone`, `DoneByHand`, `Undo` and `Extend`. An action that failed is still listed here.
    Acted { actions: Vec<Action> },
    /// From `Feedback` and `State`.
    Heard(Note),
    /// From the rest, and from an approval that waits for a second.
    Recorded { message: String },
}

string_enum!(PlanOutcome { Proposal, Abstained, Done });

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub outcome: PlanOutcome,
    #[serde(flatten)]
    pub deliberation: PlanEvaluation,
    pub proposal: Option<Proposal>,
    pub question: Option<Question>,
    /// With `Done`: how the incident stands, and what is left for people.
    pub message: Option<String>,
}
