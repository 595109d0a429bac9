//! Proposals and questions, as the event log stores them.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::id::{ProposalId, QuestionId};
use crate::string_enum;
use crate::values::{Actor, AnalystAssertion, CapabilityCall, EvidenceRef, Impact, Stage};

/// A call as a person sees it before approving.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    #[serde(flatten)]
    pub call: CapabilityCall,
    pub title: String,
    /// The change as shell commands, or for a manual step the instructions.
    pub command: String,
    /// How it is undone. `None` for a step that only reads, and for an irreversible one.
    pub undo: Option<String>,
    pub impact: Impact,
    pub manual: bool,
    /// For a change that lifts itself.
    pub lasts_minutes: Option<u32>,
    /// The ids of the nodes that it acts on.
    pub targets: Vec<String>,
    /// Why this step, in a sentence.
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub title: String,
    /// Empty for "leave it alone".
    pub steps: Arc<[Step]>,
    /// Actions left for the focus once this one is applied.
    pub lookahead: f64,
    /// How many draws or samples chose it. 0 marks an alternative that none did.
    pub votes: u32,
    /// Constraints that it breaks, which lowered the consistency.
    pub objections: Vec<String>,
}

/// One pass through the consistency gate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PlanEvaluation {
    pub stage: Stage,
    pub focus: String,
    /// Best first.
    pub candidates: Vec<Candidate>,
    /// λ
    pub consistency: f64,
    /// γ
    pub threshold: f64,
    pub calibrated: bool,
    /// "built-in", or the model's name.
    pub reasoner: String,
    /// Such as why the built-in reasoner stood in for the model.
    pub notice: Option<String>,
    /// The experience records that were used, a sentence each.
    pub experience: Vec<String>,
}

string_enum!(ProposalStatus { Waiting, Approved, Rejected, Withdrawn, Expired });

/// Its steps never change: other steps make another proposal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub id: ProposalId,
    pub title: String,
    /// That of the first step.
    pub capability: String,
    pub steps: Arc<[Step]>,
    /// The highest of its steps.
    pub impact: Impact,
    /// The facts behind it.
    pub grounds: Vec<Rationale>,
    #[serde(flatten)]
    pub deliberation: PlanEvaluation,
    pub status: ProposalStatus,
    /// 0 if it only reads or policy allows it, else 1 or 2.
    pub approvals_needed: u8,
    pub decisions: Vec<Decision>,
    pub created: Timestamp,
    pub expires: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rationale {
    pub text: String,
    pub evidence: Vec<EvidenceRef>,
    /// The rules whose signals `text` states.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rule_ids: Vec<String>,
}

impl Rationale {
    pub fn new(text: String, evidence: Vec<EvidenceRef>) -> Self {
        Self { text, evidence, rule_ids: Vec::new() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub by: Actor,
    pub approved: bool,
    pub reason: Option<String>,
    pub at: Timestamp,
}

/// An abstention.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: QuestionId,
    pub text: String,
    pub grounds: Vec<Rationale>,
    pub choices: Vec<Choice>,
    /// What a person could look at to settle it.
    pub check: Option<String>,
    #[serde(flatten)]
    pub deliberation: PlanEvaluation,
    pub open: bool,
    pub asked: Timestamp,
    pub settled: Option<Timestamp>,
}

/// An answer to a question. Choosing it submits `statement`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub label: String,
    pub statement: AnalystAssertion,
    /// Feedback text that means the same.
    pub say: String,
}
