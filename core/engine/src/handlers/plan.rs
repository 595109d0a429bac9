//! Planning steps, and the loop that runs until a person is needed.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use stair_api::*;

use super::model_feedback;
use super::proposal::{
    build_abstention_plan, build_done_plan, build_proposal, build_proposal_plan, build_proposed_record, render_steps,
    withdraw_waiting_proposal,
};
use super::request_handler::RequestHandler;
use super::unattended::select_allowed_steps;
use crate::store;
use stair_planning::objectives::{self, IncidentContext, Objective, Phase, ResponsePlan};
use stair_planning::planner::{self, BUILT_IN, PlannerOutput, PlanningContext, gate};
use stair_state::ProposalRecord;
use stair_state::model_history::ModelAttempts;
use stair_types::goals::ObjectiveKey;
use stair_types::schema::EventPayload;

const UNREACHABLE_RETRY_INTERVAL: Duration = Duration::from_mins(5);
/// Proposals that one request may run without a person.
const MAX_UNATTENDED_PROPOSALS: usize = 50;
/// Passes of one planning step. Each stores an event or skips one objective.
const MAX_PLANNING_PASSES: usize = 500;

/// Whether the objectives no longer call for a waiting proposal's steps, or now call for something more urgent.
pub fn is_stale(proposal: &Proposal, objective: &ObjectiveKey, agenda: &ResponsePlan) -> bool {
    let Some(position) = agenda.objectives.iter().position(|open| open.key == *objective) else {
        return *objective != ObjectiveKey::UserDefined;
    };
    let options = agenda.objectives[position].alternatives.iter().flat_map(|need| &need.options).collect_vec();
    let is_still_required = |step: &Step| {
        let same = options
            .iter()
            .filter(|option| (&option.call.capability, &option.call.host) == (&step.call.capability, &step.call.host));
        let required_values: HashSet<_> =
            same.clone().flat_map(|option| objectives::list_argument_values(&option.call)).collect();
        same.clone().any(|option| option.manual == step.manual)
            && objectives::list_argument_values(&step.call).all(|value| required_values.contains(value))
    };
    // A model may add a check, or another way of stopping something that the objectives still name.
    let is_supported_addition = |step: &Step| {
        let certain = agenda.objectives.iter().filter(|objective| objective.pending_verdict.is_none());
        let others = certain.flat_map(|objective| &objective.alternatives).flat_map(|need| &need.options);
        let named: HashSet<_> = others.flat_map(|option| objectives::list_argument_values(&option.call)).collect();
        proposal.deliberation.reasoner != BUILT_IN
            && options.iter().all(|option| option.call.capability != step.call.capability)
            && (step.impact == Impact::None
                || objectives::list_argument_values(&step.call).all(|value| named.contains(value)))
    };
    !proposal.steps.iter().all(|step| is_still_required(step) || is_supported_addition(step))
}

/// Whether `agenda` has a containment or eviction target that was unknown when the proposal was created.
fn has_new_urgent_target(proposal_record: &ProposalRecord, agenda: &ResponsePlan) -> bool {
    let known: HashSet<_> = proposal_record.urgent_targets.iter().collect();
    let proposed: HashSet<_> = proposal_record.proposal.steps.iter().flat_map(|step| &step.targets).collect();
    agenda.urgent_targets.iter().any(|target| {
        target.phase.to_stage() <= proposal_record.proposal.deliberation.stage
            && !known.contains(&target.key)
            && !proposed.contains(&target.node_id)
    })
}

impl RequestHandler<'_> {
    pub fn plan_once(&self) -> Result<Plan> {
        self.plan_step(false)
    }

    pub fn restart_planning(&self) -> Result<Plan> {
        self.write_events(|writer| {
            withdraw_waiting_proposal(writer, &self.actor, "a fresh plan was asked for")?;
            writer.append(&self.actor, EventPayload::Replanned)
        })?;
        self.plan_once()
    }

    pub fn advance_response(&self) -> Result<Plan> {
        self.retry_unreachable_hosts()?;
        for _ in 0..MAX_UNATTENDED_PROPOSALS {
            let plan = self.plan_step(true)?;
            match &plan.proposal {
                Some(proposal) if proposal.approvals_needed == 0 => {
                    self.approve_proposal_as(&Actor::new_system(), proposal.id)?;
                }
                Some(_) if self.execute_unattended_steps()? => {}
                _ => return Ok(plan),
            }
        }
        Err(self.record_limit_reached(&format!("{MAX_UNATTENDED_PROPOSALS} unattended proposals")))
    }

    /// A new process may have a corrected configuration, so it tries at once.
    fn retry_unreachable_hosts(&self) -> Result<()> {
        let (ledger, cached) = (self.engine.load_state(self.incident)?, self.engine.get_cache(self.incident));
        for host in ledger.unreachable.keys() {
            if cached.last_retry_times.lock().get(host).is_none_or(|tried| tried.elapsed() > UNREACHABLE_RETRY_INTERVAL)
            {
                self.retry_host(host)?;
            }
        }
        Ok(())
    }

    /// With `is_unattended`, an objective with an open question on its verdict is skipped, and a model that abstains
    /// gets the feedback that Stair can find by itself.
    fn plan_step(&self, is_unattended: bool) -> Result<Plan> {
        let asks_users =
            !is_unattended || self.engine.model.as_ref().is_some_and(|model| model.get_settings().ask_people);
        let mut skipped_objectives = HashSet::new();
        for _ in 0..MAX_PLANNING_PASSES {
            self.check_cancelled()?;
            let snapshot = self.get_snapshot()?;
            let (case, ledger, now) = (snapshot.get_context(), &*snapshot.state, Timestamp::now());
            if let Some(status) = ledger.status_override {
                let state = if status == Status::Paused { "paused" } else { "closed" };
                return Ok(build_done_plan(
                    ledger.get_stage(),
                    format!("{} is {state}. Resume it to go on.", ledger.id),
                ));
            }
            if self.extract_report_entities(case)? {
                continue;
            }
            let agenda = snapshot.get_response_plan();
            if self.withdraw_stale_items(case, &agenda, asks_users, now)? {
                continue;
            }
            if let Some(proposal_record) = ledger.get_waiting_proposal() {
                return Ok(build_proposal_plan(proposal_record.proposal.clone()));
            }
            let asked = |objective: &Objective| {
                ledger.list_open_questions().find(|(_, key)| *key == objective.key).map(|(question, _)| question)
            };
            // Later stages must not overtake an objective that is certain.
            if let Some(question) = agenda.objectives.iter().filter(|it| it.pending_verdict.is_none()).find_map(asked) {
                return Ok(build_abstention_plan(question.clone()));
            }
            let open = agenda.objectives.iter().filter(|objective| !skipped_objectives.contains(&objective.key));
            let open = open.filter(|objective| !is_unattended || asked(objective).is_none()).collect_vec();
            let question = open.first().map_or_else(
                || ledger.list_open_questions().next().map(|(question, _)| question),
                |first| asked(first),
            );
            if let Some(question) = question {
                return Ok(build_abstention_plan(question.clone()));
            }
            if open.is_empty() {
                match self.conclude_response(case, &agenda)? {
                    Some(plan) => return Ok(plan),
                    None => continue,
                }
            }

            let PlannerOutput { objective, deliberation, records, transcript } =
                self.engine.planner.plan(&PlanningContext {
                    case,
                    experience: &self.engine.retrieve_experience(case, &open)?,
                    thresholds: &self.engine.store.read(store::calibration::load_thresholds)?,
                    objectives: &open,
                    cancelled: &self.cancelled,
                })?;
            let objective = open[objective];
            let needs_feedback = is_unattended && transcript.is_some() && gate::should_abstain(&deliberation);
            let steps = deliberation.candidates.first().map(|best| best.steps.clone()).unwrap_or_default();
            let ask = |deliberation| EventPayload::Abstained {
                question: Box::new(planner::build_question(case, objective, deliberation, now)),
                objective: objective.key.clone(),
            };
            if needs_feedback {
                self.write_events(|writer| {
                    model_feedback::store_model_events(writer, records, transcript, &objective.key.to_string())
                })?;
                let latest = self.get_snapshot()?;
                let unchanged =
                    latest.state.facts_revision == ledger.facts_revision && latest.state.status_override.is_none();
                if unchanged && !self.collect_feedback(latest.get_context(), objective, &deliberation)? && asks_users {
                    self.append_event(ask(deliberation))?;
                }
                continue;
            }
            let record = if gate::should_abstain(&deliberation) {
                asked(objective).is_none().then(|| ask(deliberation))
            } else if steps.is_empty() {
                None
            } else {
                let options = || objective.alternatives.iter().flat_map(|need| &need.options);
                let is_unmodified = steps.iter().all(|step| options().contains(step));
                let steps = if is_unmodified { steps } else { render_steps(case, &steps)? };
                // What policy allows does not wait for what it does not.
                let allowed =
                    if is_unattended { select_allowed_steps(case, objective.phase, &steps) } else { Vec::new() };
                let steps = if allowed.is_empty() || allowed.len() == steps.len() { steps } else { allowed.into() };
                let proposal = build_proposal(case, steps, objective.grounds.clone(), deliberation)?;
                Some(build_proposed_record(proposal, &objective.key, &agenda))
            };
            if record.is_none() {
                skipped_objectives.insert(objective.key.clone());
            }
            let plan = match &record {
                Some(EventPayload::Proposed { proposal, .. }) => Some(build_proposal_plan((**proposal).clone())),
                Some(EventPayload::Abstained { question, .. }) if !is_unattended => {
                    Some(build_abstention_plan((**question).clone()))
                }
                _ => None,
            };
            let stored = self.write_events(|writer| {
                // What a person said or did meanwhile may change the answer.
                let latest = writer.get_state();
                let current = latest.notes.len() == ledger.notes.len()
                    && latest.proposals.len() == ledger.proposals.len()
                    && latest.status_override.is_none();
                model_feedback::store_model_events(writer, records, transcript, &objective.key.to_string())?;
                record
                    .filter(|_| current)
                    .into_iter()
                    .try_for_each(|record| writer.append(&Actor::new_system(), record))?;
                Ok(current)
            })?;
            if let Some(plan) = plan.filter(|_| stored) {
                return Ok(plan);
            }
        }
        Err(self.record_limit_reached(&format!("{MAX_PLANNING_PASSES} passes of one planning step")))
    }

    /// Whether a note has come since the waiting proposal, which the model would read if it planned that again.
    fn has_unread_feedback(&self, case: IncidentContext, objective: &Objective) -> bool {
        let proposed = case.state.events.iter().rfind(|event| event.kind == EventKind::Proposed);
        proposed.is_some_and(|event| event.cursor < case.state.model_history.last_note_cursor)
            && self.engine.model.as_ref().is_some_and(|model| model.would_plan(case.state, objective))
    }

    /// Withdraws a proposal, settles questions and ends changes that are stale or expired.
    /// Returns whether there were any.
    fn withdraw_stale_items(
        &self,
        case: IncidentContext,
        agenda: &ResponsePlan,
        asks_users: bool,
        now: Timestamp,
    ) -> Result<bool> {
        let open = |key: &ObjectiveKey| agenda.objectives.iter().find(|objective| objective.key == *key);
        let withdrawal = case.state.get_waiting_proposal().and_then(|proposal_record| {
            let proposal = &proposal_record.proposal;
            let has_earlier_phase = agenda.objectives.first().is_some_and(|first| {
                first.phase.to_stage() != proposal.deliberation.stage && first.phase < Phase::Assess
            });
            let overtaken = is_stale(proposal, &proposal_record.objective, agenda)
                || has_earlier_phase && proposal.deliberation.stage == Stage::Restoration;
            let reason = if proposal.expires <= now {
                "it expired"
            } else if has_new_urgent_target(proposal_record, agenda) {
                "something more urgent was found"
            } else if open(&proposal_record.objective)
                .is_some_and(|objective| self.has_unread_feedback(case, objective))
            {
                "the model is to read the feedback"
            } else {
                overtaken.then_some("new facts changed the plan")?
            };
            Some(EventPayload::Withdrawn { proposal: proposal.id, reason: reason.into() })
        });
        let obsolete_questions = case.state.list_open_questions().filter(|(_, key)| {
            let waits = || asks_users && ModelAttempts::from_objective(case.state, key).is_awaiting_feedback();
            open(key).is_none_or(|objective| objective.pending_verdict.is_none() && !waits())
        });
        let actions = case.state.actions.iter().map(|action_record| &action_record.action);
        let expired = actions.filter(|action| action.in_force && action.expires.is_some_and(|expires| expires <= now));
        let records = withdrawal
            .into_iter()
            .chain(expired.map(|action| EventPayload::Expired { action: action.id }))
            .chain(obsolete_questions.map(|(question, _)| EventPayload::Settled { question: question.id }))
            .collect_vec();
        let any = !records.is_empty();
        if any {
            match self.write_events(|writer| {
                records.into_iter().try_for_each(|record| writer.append(&Actor::new_system(), record))
            }) {
                Err(error) if error.kind != ErrorKind::Stale => return Err(error),
                _ => {}
            }
        }
        Ok(any)
    }
}
