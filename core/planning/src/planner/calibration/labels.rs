//! Labels an incident's candidate sets as right or wrong from their outcomes.
//!
//! No rule here asks whether a set passed the gate. Learning only from those that did would push γ up to 1.

use std::collections::HashSet;

use stair_api::{ActionStatus, CapabilityCall, Effect, Impact, PlanEvaluation, ProposalStatus};

use super::CalibrationExample;
use crate::objectives::{IncidentContext, ObjectiveKey, list_argument_values};
use crate::planner::BUILT_IN;
use stair_state::ProposalRecord;
use stair_types::schema::{ModelEvent, ModelSample};

pub fn list_examples(case: IncidentContext) -> Vec<CalibrationExample> {
    let origin = case.state.id.to_string();
    let model_examples = case.state.model_history.list_samples().filter_map(|sample| {
        let ModelSample { reasoner, round, consistency, agreement, .. } = sample.clone();
        let wrong = label_sample(case, sample)?;
        Some(CalibrationExample { reasoner, origin: origin.clone(), round, consistency, agreement, wrong })
    });
    let built_in_examples =
        label_built_in_evaluations(case).map(|(&PlanEvaluation { consistency, .. }, wrong)| CalibrationExample {
            reasoner: BUILT_IN.into(),
            origin: origin.clone(),
            round: 0,
            consistency,
            agreement: consistency,
            wrong,
        });
    model_examples.chain(built_in_examples).collect()
}

fn has_common_target(a: &CapabilityCall, b: &CapabilityCall) -> bool {
    let own: HashSet<_> = list_argument_values(a).collect();
    (&a.capability, &a.host) == (&b.capability, &b.host)
        && (own.is_empty() || list_argument_values(b).any(|it| own.contains(it)))
}

/// `None` until a responder has decided the objective of `sample`.
fn label_sample(case: IncidentContext, sample: &ModelSample) -> Option<bool> {
    let state = case.state;
    let is_sampled_call = |call: &CapabilityCall| sample.calls.iter().any(|own| has_common_target(own, call));
    let is_high_risk_on_twin = state.model_history.entries.iter().any(|entry| {
        matches!(&entry.event, ModelEvent::Rehearsed { call, effect: Some(Effect::HighRisk), .. } if is_sampled_call(call))
    });
    let later = state.proposals.get(sample.earlier_proposals..).unwrap_or_default();
    let contains_call = |proposal_record: &&ProposalRecord| {
        proposal_record.proposal.steps.iter().any(|step| is_sampled_call(&step.call))
    };
    let decided = |proposal_record: &&ProposalRecord| {
        matches!(proposal_record.proposal.status, ProposalStatus::Approved | ProposalStatus::Rejected)
            && [&sample.objective, &ObjectiveKey::UserDefined].contains(&&proposal_record.objective)
    };
    let mut decided = later.iter().filter(decided);
    match decided.clone().find(contains_call) {
        _ if is_high_risk_on_twin => Some(true),
        Some(proposal_record) if sample.advances || proposal_record.objective == ObjectiveKey::UserDefined => {
            label_proposal(case, proposal_record, is_sampled_call)
        }
        Some(_) => Some(true),
        // Responders completed the objective without these calls.
        None => {
            decided.any(|proposal_record| proposal_record.proposal.deliberation.stage == sample.stage).then_some(true)
        }
    }
}

/// Considers only the actions whose call satisfies `is_included`.
fn label_proposal(
    case: IncidentContext,
    proposal_record: &ProposalRecord,
    is_included: impl Fn(&CapabilityCall) -> bool,
) -> Option<bool> {
    let actions = case.state.actions.iter().filter(|action_record| !action_record.unreachable).map(|it| &it.action);
    let mut own =
        actions.filter(|action| action.proposal == proposal_record.proposal.id && is_included(&action.step.call));
    let has_bad_outcome = own.clone().any(|action| {
        action.status == ActionStatus::Undone || action.effect.is_some_and(|effect| effect != Effect::Effective)
    });
    if has_bad_outcome || proposal_record.proposal.status == ProposalStatus::Rejected {
        return Some(true);
    }
    own.any(|action| action.step.manual || action.status == ActionStatus::Succeeded).then_some(false)
}

/// Labels the built-in reasoner's answered questions and decided change proposals.
fn label_built_in_evaluations<'a>(case: IncidentContext<'a>) -> impl Iterator<Item = (&'a PlanEvaluation, bool)> {
    let graph = &case.findings.graph;
    let answered = case.state.questions.iter().filter_map(move |(question, objective)| {
        let ObjectiveKey::PendingVerdict(node_id) = objective else { return None };
        let node = &graph[graph.find_node(node_id)?];
        let should_act = node.asserted_hostile.or(node.must_stay_up.then_some(false))?;
        Some((&question.deliberation, question.deliberation.candidates.first()?.steps.is_empty() == should_act))
    });
    let changes = case.state.proposals.iter().filter(|proposal_record| {
        proposal_record.objective != ObjectiveKey::UserDefined && proposal_record.proposal.impact != Impact::None
    });
    let decided = changes.filter_map(move |proposal_record| {
        Some((&proposal_record.proposal.deliberation, label_proposal(case, proposal_record, |_| true)?))
    });
    answered.chain(decided).filter(|(deliberation, _)| deliberation.reasoner == BUILT_IN)
}
