//! Feedback, statements and the reasons for rejections, and what they change.

use itertools::Itertools;
use jiff::Timestamp;
use stair_api::*;

use super::plan::is_stale;
use super::request_handler::RequestHandler;
use crate::queries::snapshot::Snapshot;
use stair_analysis::investigation::investigate;
use stair_planning::feedback::{self, MAX_FEEDBACK_LENGTH, ParsedFeedback};
use stair_planning::objectives::{self, IncidentContext};
use stair_state::{IncidentState, check_waiting};
use stair_types::schema::EventPayload;

/// The effects that parsed feedback would have.
struct FeedbackEffects {
    stale_proposal: Option<ProposalId>,
    settled_questions: Vec<QuestionId>,
    /// Changes and manual steps whose target the feedback protects.
    contradicted_actions: Vec<ActionId>,
}

impl RequestHandler<'_> {
    pub fn submit_feedback(&self, text: &str) -> Result<Note> {
        if text.trim().is_empty() {
            return Err(ErrorKind::Invalid.error("the feedback is empty"));
        }
        self.apply_feedback(text, self.parse_feedback(text)?, None)
    }

    pub fn submit_assertion(&self, statement: AnalystAssertion) -> Result<Note> {
        let text = feedback::format_statement(self.get_snapshot()?.get_context(), &statement)?;
        self.apply_feedback(&text, ParsedFeedback { statements: vec![statement], ..ParsedFeedback::default() }, None)
    }

    pub fn reject_proposal(&self, id: ProposalId, reason: String) -> Result<Outcome> {
        check_waiting(&self.engine.load_state(self.incident)?.get_proposal(id)?.proposal)?;
        let reading = self.parse_feedback(&reason)?;
        if reading.statements.is_empty() && reading.not_understood.is_empty() {
            self.write_events(|writer| {
                writer.append(&self.actor, EventPayload::Rejected { proposal: id, reason, declined: true })
            })?;
            return Ok(Outcome::Recorded {
                message: format!("Rejected {id}. Its steps will not be proposed again unless you replan."),
            });
        }
        let note = self.apply_feedback(&reason, reading, Some(id))?;
        let mut message = format!("Rejected {id}.");
        if !note.understood.is_empty() {
            message += &format!(" Understood: {}.", note.understood.join("; "));
        }
        if !note.not_understood.is_empty() {
            message += &format!(" Not understood, and kept as a note: “{}”.", note.not_understood.join("”, “"));
        }
        let ledger = self.engine.load_state(self.incident)?;
        if objectives::find_unparsed_rejection(&ledger).is_some() {
            message += " Eviction waits until you say it in other words, or replan.";
        } else if ledger.get_proposal(id)?.declined_cursor.is_some() {
            message += " Its steps will not be proposed again unless you replan.";
        }
        Ok(Outcome::Recorded { message })
    }

    fn parse_feedback(&self, text: &str) -> Result<ParsedFeedback> {
        if text.len() > MAX_FEEDBACK_LENGTH {
            return Err(ErrorKind::Invalid
                .error(format!("feedback is limited to {MAX_FEEDBACK_LENGTH} bytes; add logs as evidence instead")));
        }
        Ok(feedback::parse_feedback(self.get_snapshot()?.get_context(), text))
    }

    fn apply_feedback(&self, text: &str, reading: ParsedFeedback, rejecting: Option<ProposalId>) -> Result<Note> {
        let snapshot = self.get_snapshot()?;
        let ParsedFeedback { statements, not_understood, choices } = reading;
        let understood = statements
            .iter()
            .map(|statement| feedback::format_statement(snapshot.get_context(), statement))
            .collect::<Result<_>>()?;
        let FeedbackEffects { stale_proposal: overtaken, settled_questions: settled, contradicted_actions: mistaken } =
            preview_feedback(&snapshot, &statements);
        let for_model = self.engine.model.is_some() && !not_understood.is_empty();
        // Any unparsed text counts as the answer to a model's question.
        let model_question =
            snapshot.state.list_open_questions().find(|(_, key)| for_model && !key.is_pending_verdict());
        if let Some(question) = settled.first().or(model_question.map(|(question, _)| &question.id)) {
            self.require_lead(&format!("answer {question}, as this would"))?;
        }
        let consequences = (settled.iter().map(|question| format!("Settled {question}")))
            .chain(overtaken.filter(|_| rejecting.is_none()).map(|proposal| format!("Withdrew {proposal}")))
            .chain(
                mistaken.iter().map(|action| format!("{action} still stands against it; undo that if it was wrong")),
            );
        let consequences = consequences.chain(for_model.then(|| "The model reads it when it next plans".into()));
        let note = Note {
            by: self.actor.clone(),
            at: Timestamp::now(),
            text: text.trim().into(),
            understood,
            not_understood,
            choices,
            consequences: consequences.collect(),
        };
        self.write_events(|writer| {
            if let Some(proposal) = rejecting {
                // Unless the reason makes the proposal stale, its steps must be declined, or they are proposed again.
                writer.append(
                    &self.actor,
                    EventPayload::Rejected { proposal, reason: text.into(), declined: overtaken.is_none() },
                )?;
            }
            let has_assertions = !statements.is_empty();
            writer.append(&self.actor, EventPayload::Heard { note: note.clone(), statements })?;
            // A proposal created after `snapshot` does not reflect these assertions.
            let is_concurrent = |id: ProposalId| has_assertions && snapshot.state.get_proposal(id).is_err();
            let waiting = writer.get_state().get_waiting_proposal().map(|proposal_record| proposal_record.proposal.id);
            if let Some(proposal) = waiting.filter(|id| overtaken == Some(*id) || is_concurrent(*id)) {
                writer.append(
                    &self.actor,
                    EventPayload::Withdrawn { proposal, reason: "feedback changed the plan".into() },
                )?;
            }
            settled.into_iter().try_for_each(|question| writer.append(&self.actor, EventPayload::Settled { question }))
        })?;
        Ok(note)
    }
}

fn preview_feedback(snapshot: &Snapshot, statements: &[AnalystAssertion]) -> FeedbackEffects {
    if statements.is_empty() {
        return FeedbackEffects {
            stale_proposal: None,
            settled_questions: Vec::new(),
            contradicted_actions: Vec::new(),
        };
    }
    let before = snapshot.get_context();
    let mut ledger = IncidentState::clone(before.state);
    statements.iter().for_each(|statement| ledger.add_assertion(statement.clone(), before.state.get_revision() + 1));
    let findings = investigate(&ledger, &before.workspace.config);
    let (old, new) = (
        snapshot.get_response_plan(),
        objectives::build_response_plan(IncidentContext { state: &ledger, findings: &findings, ..before }),
    );
    let first_steps = |agenda: &objectives::ResponsePlan| {
        let needs = agenda.objectives.first().into_iter().flat_map(|objective| &objective.alternatives);
        needs.map(|need| need.options[0].call.clone()).collect_vec()
    };
    let overtaken = ledger.get_waiting_proposal().filter(|proposal_record| {
        is_stale(&proposal_record.proposal, &proposal_record.objective, &new) || first_steps(&old) != first_steps(&new)
    });
    let settled = ledger
        .list_open_questions()
        .filter(|(_, key)| !key.is_pending_verdict() || new.objectives.iter().all(|objective| objective.key != *key));
    let protects_target = |statement: &AnalystAssertion, action: &Action| match statement {
        AnalystAssertion::Benign { node } | AnalystAssertion::Shared { node } => action.step.targets.contains(node),
        AnalystAssertion::MustStayUp { node } => {
            action.stage == Stage::Containment && action.step.targets.contains(node)
        }
        _ => false,
    };
    let mistaken = ledger.actions.iter().map(|action_record| &action_record.action).filter(|action| {
        action.is_revertible() && statements.iter().any(|statement| protects_target(statement, action))
    });
    FeedbackEffects {
        stale_proposal: overtaken.map(|proposal_record| proposal_record.proposal.id),
        settled_questions: settled.map(|(question, _)| question.id).collect(),
        contradicted_actions: mistaken.map(|action| action.id).collect(),
    }
}
