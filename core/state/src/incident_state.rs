//! The state of one incident, and its accessors.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use stair_types::goals::ObjectiveKey;
use stair_types::schema::{ConclusionReason, FindingsRef};
use stair_types::*;

use crate::aggregates::EventAggregates;
use crate::model_events::ModelHistory;
use crate::records::{ActionRecord, ProposalRecord, SurveyRecord};

#[derive(Debug, Clone)]
pub struct IncidentState {
    pub id: IncidentId,
    pub events: Vec<Event>,
    pub evidence: Vec<Evidence>,
    /// The hashes of the evidence that people and sensors sent.
    pub inputs: HashSet<String>,
    pub record_counts: RecordCounts,
    /// What intake did not analyse: the index in `evidence`, and a clause.
    pub input_gaps: Vec<(usize, String)>,
    /// Who accepted each coverage gap, by its id.
    pub accepted_gaps: BTreeMap<String, Actor>,
    /// By what was seen, and the inventory host whose own log shows it, if it was fetched from one.
    pub aggregates: Arc<EventAggregates>,
    /// The latest time in any input.
    pub(crate) latest_input_time: Option<Timestamp>,
    pub surveys: Vec<SurveyRecord>,
    pub proposals: Vec<ProposalRecord>,
    /// Each with the key of its objective.
    pub questions: Vec<(Question, ObjectiveKey)>,
    pub actions: Vec<ActionRecord>,
    pub notes: Vec<Note>,
    /// Each with the cursor at which it was made.
    pub assertions: Vec<(AnalystAssertion, u64)>,
    /// Hosts whose last contact failed, with the cause.
    pub unreachable: BTreeMap<String, String>,
    /// The cursor at which each such host was last tried again.
    pub retry_cursors: BTreeMap<String, u64>,
    /// `Paused`, `FalseAlarm` or `Closed`.
    pub status_override: Option<Status>,
    pub replan_cursor: u64,
    /// The cursor of the last record that can change the investigation's result.
    pub facts_revision: u64,
    /// The cursor of the last record that can change what is left to do.
    pub plan_revision: u64,
    pub conclusion: Option<(Status, String)>,
    /// The reason for `conclusion`. It is out of date while that is `None`.
    pub conclusion_reason: Option<ConclusionReason>,
    /// Set while the incident is closed, unless format 1 closed it.
    pub stored_findings: Option<FindingsRef>,
    /// The cursor at which the incident last ended as recovered or quiet.
    pub last_all_clear: u64,
    pub model_usage: ModelUsage,
    pub model_history: ModelHistory,
}

impl IncidentState {
    pub fn new(id: IncidentId) -> Self {
        Self {
            id,
            events: Vec::new(),
            evidence: Vec::new(),
            inputs: HashSet::new(),
            record_counts: RecordCounts::default(),
            input_gaps: Vec::new(),
            accepted_gaps: BTreeMap::new(),
            aggregates: Arc::default(),
            latest_input_time: None,
            surveys: Vec::new(),
            proposals: Vec::new(),
            questions: Vec::new(),
            actions: Vec::new(),
            notes: Vec::new(),
            assertions: Vec::new(),
            unreachable: BTreeMap::new(),
            retry_cursors: BTreeMap::new(),
            status_override: None,
            replan_cursor: 0,
            facts_revision: 0,
            plan_revision: 0,
            conclusion: None,
            conclusion_reason: None,
            stored_findings: None,
            last_all_clear: 0,
            model_usage: ModelUsage::default(),
            model_history: ModelHistory::default(),
        }
    }

    pub fn get_revision(&self) -> u64 {
        self.events.last().map_or(0, |event| event.cursor)
    }

    pub fn get_proposal(&self, id: ProposalId) -> Result<&ProposalRecord> {
        self.proposals.get((id.number as usize).wrapping_sub(1)).ok_or_else(|| build_not_found_error("proposal", id))
    }

    pub fn get_action(&self, id: ActionId) -> Result<&ActionRecord> {
        self.actions.get((id.number as usize).wrapping_sub(1)).ok_or_else(|| build_not_found_error("action", id))
    }

    /// It may have expired.
    pub fn get_waiting_proposal(&self) -> Option<&ProposalRecord> {
        self.proposals.iter().rfind(|proposal_record| proposal_record.proposal.status == ProposalStatus::Waiting)
    }

    pub fn list_open_questions(&self) -> impl Iterator<Item = &(Question, ObjectiveKey)> {
        self.questions.iter().filter(|(question, _)| question.open)
    }

    /// Approved, and not yet marked done.
    pub fn list_pending_manual_steps(&self) -> impl Iterator<Item = &Action> {
        let actions = self.actions.iter().map(|action_record| &action_record.action);
        actions.filter(|action| action.is_pending_manual_step())
    }

    /// The stage of the latest action.
    pub fn get_stage(&self) -> Stage {
        self.actions.last().map_or(Stage::Assessment, |action_record| action_record.action.stage)
    }

    /// Whether the host has been surveyed, and not found unreachable since.
    pub fn has_current_survey(&self, host: &str) -> bool {
        self.get_last_survey(host).is_some_and(|survey_record| {
            self.retry_cursors.get(host).is_none_or(|retried| *retried < survey_record.cursor)
        })
    }

    /// A survey of one file, or of the processes alone, adds facts but cannot show that anything else is gone.
    pub fn list_full_surveys(&self) -> impl DoubleEndedIterator<Item = &SurveyRecord> {
        self.surveys.iter().filter(|survey_record| survey_record.survey.has_all_sections())
    }

    pub fn get_last_survey(&self, host: &str) -> Option<&SurveyRecord> {
        self.list_full_surveys().rfind(|survey_record| survey_record.host == host)
    }

    pub fn get_next_proposal_id(&self) -> ProposalId {
        ProposalId { incident: self.id, number: self.proposals.len() as u32 + 1 }
    }

    pub fn get_next_question_id(&self) -> QuestionId {
        QuestionId { incident: self.id, number: self.questions.len() as u32 + 1 }
    }

    pub fn get_next_action_id(&self) -> ActionId {
        ActionId { incident: self.id, number: self.actions.len() as u32 + 1 }
    }
}

pub fn build_not_found_error(noun: &str, id: impl std::fmt::Display) -> Error {
    ErrorKind::NotFound.error(format!("there is no {noun} {id}"))
}
