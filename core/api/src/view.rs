//! Views of an incident's event log. All times are UTC. The lists that can be huge are shared, so copies are cheap.

use std::fmt::Display;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use stair_types::*;

use crate::command::ChangeScope;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IncidentSummary {
    pub id: IncidentId,
    pub title: String,
    pub status: Status,
    pub stage: Stage,
    pub severity: Severity,
    pub opened: Timestamp,
    pub updated: Timestamp,
    /// The cursor of the incident's newest event.
    pub revision: u64,
    /// Why the incident cannot be read. It is then listed as `waiting`, with a placeholder title, stage and severity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    #[serde(flatten)]
    pub summary: IncidentSummary,
    /// The few lines that a responder needs, most important first.
    pub headlines: Vec<String>,
    /// What limits the response right now, such as an unreachable host or a failing model.
    pub notices: Vec<String>,
    /// What Stair could not read or look at. One that nobody accepted keeps the incident from `recovered` and `quiet`.
    #[serde(default)]
    pub coverage_gaps: Vec<CoverageGap>,
    /// How the response ended by Stair's own account. Closing keeps it, and new evidence or action clears it.
    pub conclusion: Option<Status>,
    /// Set if the findings are those stored at closure: the version of the rules that produced them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule_set_version: Option<u32>,
    /// All six, in order.
    pub stages: Vec<StageProgress>,
    /// Most important first. There can be tens of thousands.
    pub nodes: Arc<[Node]>,
    /// Most important first.
    pub edges: Arc<[Edge]>,
    pub techniques: Vec<Technique>,
    /// Oldest first, as are the lists below. At most one proposal is waiting.
    pub proposals: Vec<Proposal>,
    pub questions: Vec<Question>,
    pub actions: Vec<Action>,
    pub notes: Vec<Note>,
    pub evidence: Vec<Evidence>,
    pub timeline: Vec<Event>,
    /// Work that is left for people after recovery.
    pub follow_ups: Vec<String>,
    pub records: RecordCounts,
    pub model_usage: ModelUsage,
}

/// `items` are in the order of their ids.
fn find_by_id<'a, T, I: Ord + Display>(items: &'a [T], id: I, get_id: fn(&T) -> I, noun: &str) -> Result<&'a T> {
    let index = items.binary_search_by_key(&id, get_id);
    index.map(|index| &items[index]).map_err(|_| ErrorKind::NotFound.error(format!("there is no {noun} {id}")))
}

impl Incident {
    pub fn get_proposal(&self, id: ProposalId) -> Result<&Proposal> {
        find_by_id(&self.proposals, id, |it| it.id, "proposal")
    }

    pub fn get_action(&self, id: ActionId) -> Result<&Action> {
        find_by_id(&self.actions, id, |it| it.id, "action")
    }

    pub fn get_question(&self, id: QuestionId) -> Result<&Question> {
        find_by_id(&self.questions, id, |it| it.id, "question")
    }

    /// What undoing these changes reverts.
    pub fn list_revertible_actions(&self, changes: ChangeScope) -> impl Iterator<Item = &Action> {
        self.actions.iter().filter(move |action| changes.includes_action(action) && action.is_revertible())
    }

    pub fn get_waiting_proposal(&self) -> Option<&Proposal> {
        self.proposals.iter().rfind(|proposal| proposal.status == ProposalStatus::Waiting)
    }

    /// Nodes that are more than observed.
    pub fn list_findings(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.kind != NodeKind::Defender && node.state != Disposition::Observed)
    }

    /// The first few findings of each class and state, so that a thousand scanners do not hide one web shell.
    pub fn list_top_findings(&self, max_per_group: usize) -> impl Iterator<Item = &Node> {
        let mut counts = std::collections::HashMap::new();
        self.list_findings().filter(move |node| {
            *counts.entry((node.class, node.state)).and_modify(|n| *n += 1).or_insert(1) <= max_per_group
        })
    }

    pub fn list_attack_edges(&self) -> impl Iterator<Item = &Edge> {
        self.edges.iter().filter(|edge| edge.kind == EdgeKind::Attack)
    }

    pub fn list_open_questions(&self) -> impl Iterator<Item = &Question> {
        self.questions.iter().filter(|question| question.open)
    }

    pub fn list_unaccepted_gaps(&self) -> impl Iterator<Item = &CoverageGap> {
        self.coverage_gaps.iter().filter(|gap| gap.accepted_by.is_none())
    }

    pub fn list_active_changes(&self) -> impl Iterator<Item = &Action> {
        self.actions.iter().filter(|action| action.in_force)
    }

    pub fn list_pending_manual_steps(&self) -> impl Iterator<Item = &Action> {
        self.actions.iter().filter(|action| action.is_pending_manual_step())
    }
}

string_enum!(Progress { Pending, Active, Done, NotNeeded });

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StageProgress {
    pub stage: Stage,
    pub progress: Progress,
    /// When its last action finished, once the stage is done.
    pub finished: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// Stable for the life of the incident.
    pub id: String,
    pub kind: NodeKind,
    pub class: NodeClass,
    /// The bare address, account, path or command.
    pub name: String,
    /// A machine's other names and addresses.
    pub aliases: Vec<String>,
    /// The name of the machine that an artifact is on.
    pub host: Option<String>,
    pub state: Disposition,
    /// Why it has that state.
    pub reasons: Vec<String>,
    /// What each rule concluded about it.
    #[serde(default)]
    pub signals: Vec<NodeSignal>,
    /// What the response did about it, such as "blocked" or "removed".
    pub handled: Option<String>,
    pub must_stay_up: bool,
    pub evidence: Vec<EvidenceRef>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeSignal {
    pub rule_id: String,
    /// Log-odds from a scoring rule. From an inference rule, the probability that the node is malicious, or 0.
    pub weight: f64,
    pub reason: String,
    pub citations: Vec<EvidenceRef>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// A [`Node::id`], as is `to`.
    pub from: String,
    pub to: String,
    pub kind: EdgeKind,
    pub label: String,
    pub technique: Option<String>,
    pub count: u64,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
    pub evidence: Vec<EvidenceRef>,
}

/// A MITRE ATT&CK technique.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Technique {
    pub id: String,
    pub name: String,
    pub tactic: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Capability {
    pub name: String,
    pub summary: String,
    pub stages: Vec<Stage>,
    pub impact: Impact,
    pub parameters: Vec<String>,
    /// Those of them that take a list.
    pub lists: Vec<String>,
}
