//! Steps that policy allows run at once, whatever else waits for a person.

use foldhash::HashSet;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use stair_api::*;
use stair_harness::policy;

use super::approval::record_approval;
use super::authorization::Operation;
use super::proposal::{build_proposal, build_proposed_record};
use super::request_handler::RequestHandler;
use crate::store;
use stair_planning::objectives::{IncidentContext, Objective, Phase};
use stair_planning::planner::{BuiltInPlanner, PlanningContext};
use stair_types::goals::ObjectiveKey;

/// While a proposal waits, attacks on a host that nothing implicates cause at most one survey in this time.
const MIN_SURVEY_INTERVAL: SignedDuration = SignedDuration::from_mins(5);

fn is_allowed(case: IncidentContext, step: &Step) -> bool {
    policy::count_step_approvals(&case.workspace.config, step) == Ok(0)
}

/// Those of `steps` that need no approval. Eviction keeps its order on each host: a live process restores its files.
pub fn select_allowed_steps(case: IncidentContext, phase: Phase, steps: &[Step]) -> Vec<Step> {
    let mut waiting_hosts = HashSet::default();
    let allowed = steps.iter().filter(|&step| {
        if !is_allowed(case, step) {
            waiting_hosts.insert(&step.call.host);
            return false;
        }
        phase != Phase::Evict || !waiting_hosts.contains(&step.call.host)
    });
    allowed.cloned().collect()
}

fn is_survey_due(case: IncidentContext, step: &Step) -> bool {
    let (graph, host) = (&case.findings.graph, &step.call.host);
    let is_implicated = host.as_ref().and_then(|name| graph.find_host(name));
    let last_survey = case.state.evidence.iter().rfind(|it| it.kind == EvidenceKind::Survey && it.host == *host);
    is_implicated.is_some_and(|host| graph[host].disposition >= Disposition::Suspected)
        || last_survey.is_none_or(|survey| Timestamp::now().duration_since(survey.collected) > MIN_SURVEY_INTERVAL)
}

impl RequestHandler<'_> {
    /// Runs allowed surveys and containment, and leaves the waiting proposal as it is. Returns whether there were any.
    pub fn execute_unattended_steps(&self) -> Result<bool> {
        let snapshot = self.get_snapshot()?;
        let (case, agenda) = (snapshot.get_context(), snapshot.get_response_plan());
        let Some(waiting) = case.state.get_waiting_proposal() else { return Ok(false) };
        let mut inputs = case.state.evidence.iter().filter(|evidence| evidence.kind == EvidenceKind::Input);
        // A person's own proposal goes first, unless alerts have arrived since.
        if waiting.objective == ObjectiveKey::UserDefined
            && inputs.all(|input| input.collected < waiting.proposal.created)
        {
            return Ok(false);
        }
        let proposed: HashSet<_> = (waiting.proposal.steps.iter())
            .flat_map(|step| step.targets.iter().map(move |target| (&step.call.capability, &step.call.host, target)))
            .collect();
        let is_new = |step: &Step| {
            step.targets.iter().all(|target| !proposed.contains(&(&step.call.capability, &step.call.host, target)))
        };
        for objective in
            agenda.objectives.iter().filter(|it| it.phase <= Phase::Contain && it.pending_verdict.is_none())
        {
            let is_runnable = |step: &Step| {
                is_allowed(case, step)
                    && is_new(step)
                    && (objective.phase != Phase::Survey || is_survey_due(case, step))
            };
            if !objective.alternatives.iter().flat_map(|need| &need.options).any(is_runnable) {
                continue;
            }
            let deliberation = self.evaluate_without_model(case, objective)?;
            let best_steps = deliberation.candidates.iter().take(1).flat_map(|best| best.steps.iter());
            let steps = best_steps.filter(|step| is_runnable(step)).cloned().collect_vec();
            if steps.is_empty() {
                continue;
            }
            let proposal = build_proposal(case, steps.into(), objective.grounds.clone(), deliberation)?;
            let (id, stair) = (proposal.id, &Actor::new_system());
            let approved = self.write_events(|writer| {
                if writer.get_state().plan_revision != case.state.plan_revision
                    || writer.get_state().get_next_proposal_id() != id
                {
                    return Ok(None);
                }
                writer.append(stair, build_proposed_record(proposal, &objective.key, &agenda))?;
                record_approval(writer, case, Operation::Execute, id, stair)
            })?;
            if let Some((proposal, steps)) = approved {
                self.execute_proposal(&proposal, &steps)?;
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn evaluate_without_model(&self, case: IncidentContext, objective: &Objective) -> Result<PlanEvaluation> {
        let context = PlanningContext {
            case,
            experience: &self.engine.retrieve_experience(case, &[objective])?,
            thresholds: &self.engine.store.read(store::calibration::load_thresholds)?,
            objectives: &[objective],
            cancelled: &self.cancelled,
        };
        Ok(BuiltInPlanner::evaluate_objective(&context, objective))
    }
}
