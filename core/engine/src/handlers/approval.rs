//! Approves, amends and proposes steps, and marks manual steps done.

use itertools::Itertools;
use stair_api::format::format_count;
use stair_api::*;
use stair_harness::ApprovedStep;

use super::authorization::{Operation, authorize_proposal, check_guards, check_mode};
use super::proposal::{
    build_default_evaluation, build_proposal, build_proposal_plan, build_proposed_record, render_steps, start_action,
    withdraw_waiting_proposal,
};
use crate::transaction::EventWriter;

use super::request_handler::RequestHandler;

use stair_planning::objectives::{self, IncidentContext};
use stair_state::check_waiting;
use stair_types::goals::ObjectiveKey;
use stair_types::schema::EventPayload;

impl RequestHandler<'_> {
    pub fn approve_proposal(&self, id: ProposalId) -> Result<Outcome> {
        self.approve_proposal_as(&self.actor, id)
    }

    pub fn approve_proposal_as(&self, by: &Actor, id: ProposalId) -> Result<Outcome> {
        let snapshot = self.get_snapshot()?;
        let approved =
            self.write_events(|writer| record_approval(writer, snapshot.get_context(), Operation::Execute, id, by))?;
        match approved {
            Some((proposal, steps)) => {
                self.execute_proposal(&proposal, &steps).map(|actions| Outcome::Acted { actions })
            }
            None => Ok(Outcome::Recorded {
                message: format!("Your approval of {id} is recorded. It runs once a second person approves."),
            }),
        }
    }

    pub fn choose_candidate(&self, id: ProposalId, candidate: usize) -> Result<Plan> {
        self.replace_proposal(id, |_, proposal| {
            let chosen =
                proposal.deliberation.candidates.get(candidate).filter(|candidate| !candidate.steps.is_empty());
            chosen.map(|candidate| candidate.steps.to_vec()).ok_or_else(|| {
                ErrorKind::Invalid
                    .error(format!("{id} has no candidate with steps at index {candidate}; to do nothing, reject it"))
            })
        })
    }

    pub fn amend_step(&self, id: ProposalId, step: usize, arguments: Arguments) -> Result<Plan> {
        self.replace_proposal(id, |case, proposal| {
            let mut steps = proposal.steps.to_vec();
            let step = steps.get_mut(step).ok_or_else(|| {
                ErrorKind::Invalid.error(format!("{id} has only {}", format_count(proposal.steps.len(), "step")))
            })?;
            step.call.arguments.extend(arguments);
            step.targets = list_call_targets(case, &step.call);
            Ok(steps)
        })
    }

    fn replace_proposal(
        &self,
        id: ProposalId,
        steps: impl FnOnce(IncidentContext, &Proposal) -> Result<Vec<Step>>,
    ) -> Result<Plan> {
        let snapshot = self.get_snapshot()?;
        let old = &snapshot.state.get_proposal(id)?.proposal;
        check_waiting(old)?;
        let steps = steps(snapshot.get_context(), old)?;
        self.store_user_proposal(snapshot.get_context(), steps, old.grounds.clone(), old.deliberation.clone(), Some(id))
    }

    pub fn propose_user_step(&self, call: &CapabilityCall) -> Result<Plan> {
        let snapshot = self.get_snapshot()?;
        let case = snapshot.get_context();
        let unreachable = call.host.as_ref().is_some_and(|host| case.state.unreachable.contains_key(host));
        let mut step = case.catalog.build_step(case.workspace, call, unreachable)?;
        (step.targets, step.reason) = (list_call_targets(case, call), format!("Proposed by {}", self.actor.name));
        let stage = case
            .catalog
            .get(&call.capability)
            .and_then(|manifest| manifest.stages.first().copied())
            .unwrap_or(case.state.get_stage());
        self.store_user_proposal(
            case,
            vec![step],
            Vec::new(),
            build_default_evaluation(stage, "A responder's own step", &self.actor.name),
            None,
        )
    }

    fn store_user_proposal(
        &self,
        case: IncidentContext,
        steps: Vec<Step>,
        grounds: Vec<Rationale>,
        deliberation: PlanEvaluation,
        replacing: Option<ProposalId>,
    ) -> Result<Plan> {
        check_mode(case, case.state, Operation::Execute, &[])?;
        let proposal = build_proposal(case, render_steps(case, &steps)?, grounds, deliberation)?;
        check_guards(case, proposal.steps.iter())?;
        let agenda = self.get_snapshot()?.get_response_plan();
        self.write_events(|writer| {
            if let Some(id) = replacing {
                check_waiting(&writer.get_state().get_proposal(id)?.proposal)?;
            }
            withdraw_waiting_proposal(writer, &self.actor, &format!("replaced by {}", proposal.id))?;
            writer.append(&self.actor, build_proposed_record(proposal.clone(), &ObjectiveKey::UserDefined, &agenda))
        })?;
        Ok(build_proposal_plan(proposal))
    }

    pub fn mark_action_done(&self, id: ActionId) -> Result<Vec<Action>> {
        self.write_events(|writer| {
            if !writer.get_state().get_action(id)?.action.step.manual {
                return Err(ErrorKind::Invalid.error(format!("{id} is not a manual step")));
            }
            self.finish_manual_action(writer, id).map(|action| vec![action])
        })
    }

    /// It counts as an approval, so policy can ask for a second person to confirm it.
    pub fn mark_proposal_done(&self, id: ProposalId) -> Result<Outcome> {
        let snapshot = self.get_snapshot()?;
        self.write_events(|writer| {
            let Some((proposal, _)) =
                record_approval(writer, snapshot.get_context(), Operation::RecordAsDone, id, &self.actor)?
            else {
                let message = format!("Your word on {id} is recorded. It counts once a second person marks it done.");
                return Ok(Outcome::Recorded { message });
            };
            let actions = proposal.steps.iter().map(|step| {
                let action = start_action(writer, &self.actor, &proposal, Step { manual: true, ..step.clone() })?;
                self.finish_manual_action(writer, action.id)
            });
            Ok(Outcome::Acted { actions: actions.try_collect()? })
        })
    }

    fn finish_manual_action(&self, writer: &mut EventWriter, action: ActionId) -> Result<Action> {
        let result = format!("Done by {}; Stair did not verify it", self.actor.name);
        writer.append(
            &self.actor,
            EventPayload::ActionFinished {
                action,
                status: ActionStatus::Succeeded,
                effect: None,
                result: result.clone(),
                unreachable: false,
                cause: None,
            },
        )?;
        let finished = writer.get_state().get_action(action)?.action.clone();
        for id in finished.step.call.list_lifted_actions() {
            let change = writer.get_state().get_action(id)?;
            // Stair's own change stays on record, with its undo data, until Stair has seen it gone.
            if change.intent.is_none() && change.action.in_force {
                let lifted = change.action.proposal != finished.proposal;
                writer.append(
                    &self.actor,
                    EventPayload::Undone { action: id, lifted, cancelled: false, result: result.clone() },
                )?;
            }
        }
        Ok(finished)
    }
}

/// Authorizes and stores the approval. Returns the proposal and its steps, unless a second approval is missing.
pub fn record_approval(
    writer: &mut EventWriter,
    case: IncidentContext,
    operation: Operation,
    id: ProposalId,
    by: &Actor,
) -> Result<Option<(Proposal, Vec<ApprovedStep>)>> {
    let proposal = writer.get_state().get_proposal(id)?.proposal.clone();
    check_waiting(&proposal)?;
    let steps = authorize_proposal(case, writer.get_state(), operation, proposal.clone(), by)?;
    writer.append(by, EventPayload::Approved { proposal: id, complete: steps.is_some() })?;
    Ok(steps.map(|steps| (proposal, steps)))
}

fn list_call_targets(case: IncidentContext, call: &CapabilityCall) -> Vec<String> {
    let graph = &case.findings.graph;
    let host = call.host.as_ref().and_then(|name| graph.find_host(name));
    let values: std::collections::HashSet<_> =
        objectives::list_argument_values(call).filter_map(|value| value.as_str()).collect();
    let named = graph
        .iter_nodes()
        .filter(|(_, node)| (node.host.is_none() || node.host == host) && values.contains(node.name.as_str()));
    named.map(|(_, node)| node.id.clone()).collect()
}
