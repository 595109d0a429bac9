//! Builds proposals, the plans that carry them, and the actions that execute their steps.

use stair_types::goals::ObjectiveKey;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use stair_api::*;
use stair_harness::policy;

use stair_planning::objectives::{IncidentContext, ResponsePlan};
use stair_planning::planner::{self, BUILT_IN, gate};
use stair_types::schema::EventPayload;

use crate::transaction::EventWriter;

/// An approval is valid only for the state in which the proposal was created.
pub const PROPOSAL_LIFETIME: SignedDuration = SignedDuration::from_hours(4);

/// Validates the steps' calls and renders them again, so that what a person approves is what runs.
pub fn render_steps(case: IncidentContext, steps: &[Step]) -> Result<Arc<[Step]>> {
    let render = |step: &Step| {
        let rendered = case.catalog.build_step(case.workspace, &step.call, step.manual)?;
        Ok(Step { targets: step.targets.clone(), reason: step.reason.clone(), ..rendered })
    };
    steps.iter().map(render).collect()
}

/// The steps are an objective's own options, or else [`rendered`].
pub fn build_proposal(
    case: IncidentContext,
    steps: Arc<[Step]>,
    grounds: Vec<Rationale>,
    deliberation: PlanEvaluation,
) -> Result<Proposal> {
    let (approvals_needed, now) = (policy::count_approvals_needed(&case.workspace.config, &steps)?, Timestamp::now());
    Ok(Proposal {
        id: case.state.get_next_proposal_id(),
        title: planner::format_steps_title(&steps),
        capability: steps.first().map(|step| step.call.capability.clone()).unwrap_or_default(),
        impact: steps.iter().map(|step| step.impact).max().unwrap_or(Impact::None),
        status: ProposalStatus::Waiting,
        decisions: Vec::new(),
        created: now,
        expires: now + PROPOSAL_LIFETIME,
        steps,
        grounds,
        deliberation,
        approvals_needed,
    })
}

/// The record of a proposal for the objective with the key `objective`.
pub fn build_proposed_record(proposal: Proposal, objective: &ObjectiveKey, agenda: &ResponsePlan) -> EventPayload {
    let urgent_targets = agenda.urgent_targets.iter().map(|target| target.key.clone()).collect();
    EventPayload::Proposed { proposal: Box::new(proposal), objective: objective.clone(), urgent_targets }
}

pub fn build_proposal_plan(proposal: Proposal) -> Plan {
    Plan {
        outcome: PlanOutcome::Proposal,
        deliberation: proposal.deliberation.clone(),
        proposal: Some(proposal),
        question: None,
        message: None,
    }
}

pub fn build_abstention_plan(question: Question) -> Plan {
    Plan {
        outcome: PlanOutcome::Abstained,
        deliberation: question.deliberation.clone(),
        proposal: None,
        question: Some(question),
        message: None,
    }
}

/// The evaluation of a plan that has no candidates.
pub fn build_default_evaluation(stage: Stage, focus: &str, reasoner: &str) -> PlanEvaluation {
    PlanEvaluation {
        stage,
        focus: focus.into(),
        candidates: Vec::new(),
        consistency: 1.0,
        threshold: gate::DEFAULT_THRESHOLD,
        calibrated: false,
        reasoner: reasoner.into(),
        notice: None,
        experience: Vec::new(),
    }
}

pub fn build_done_plan(stage: Stage, message: String) -> Plan {
    let deliberation = build_default_evaluation(stage, "Nothing to plan", BUILT_IN);
    Plan { outcome: PlanOutcome::Done, deliberation, proposal: None, question: None, message: Some(message) }
}

pub fn withdraw_waiting_proposal(writer: &mut EventWriter, by: &Actor, reason: &str) -> Result<Option<ProposalId>> {
    let waiting = writer.get_state().get_waiting_proposal().map(|proposal_record| proposal_record.proposal.id);
    if let Some(proposal) = waiting {
        writer.append(by, EventPayload::Withdrawn { proposal, reason: reason.into() })?;
    }
    Ok(waiting)
}

pub fn start_action(writer: &mut EventWriter, by: &Actor, proposal: &Proposal, step: Step) -> Result<Action> {
    let action = Action {
        id: writer.get_state().get_next_action_id(),
        proposal: proposal.id,
        stage: proposal.deliberation.stage,
        step,
        status: ActionStatus::Running,
        effect: None,
        result: String::new(),
        in_force: false,
        undo_failed: false,
        started: Timestamp::now(),
        finished: None,
        expires: None,
    };
    writer.append(by, EventPayload::ActionStarted { action: Box::new(action.clone()) })?;
    Ok(action)
}
