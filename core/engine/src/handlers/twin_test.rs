//! Tries the change that a model would have proposed on the host's twin, and reverts it.

use itertools::Itertools;
use jiff::Timestamp;
use stair_api::*;
use stair_config::{Host, PolicyDecision, PolicyRule, Workspace};
use stair_harness::{ExecutionResult, Executor, Harness, policy};

use super::authorization::build_call_profile;
use super::proposal::{build_proposal, render_steps};
use super::request_handler::RequestHandler;
use crate::store;
use stair_planning::experience::{ExperienceRecord, StateFeatures};
use stair_planning::objectives::{IncidentContext, Objective};
use stair_types::schema::EventPayload;
use stair_types::schema::ModelEvent;

const MAX_TWIN_STEPS: usize = 4;

/// A twin that is reached in the same way as a real host is that host.
fn find_twin<'a>(workspace: &'a Workspace, host: &str) -> Option<&'a Host> {
    let (hosts, twin) = (&workspace.config.hosts, workspace.config.hosts.get(host)?.twin.as_deref()?);
    let is_real =
        hosts.values().any(|real| (real.via, &real.target, &real.args) == (twin.via, &twin.target, &twin.args));
    (twin.via.is_some() && !is_real && !workspace.config.policy.shadow).then_some(twin)
}

/// Only a change that can be reverted, and that leaves nothing anywhere but on the host.
fn is_confined_to_twin(case: IncidentContext, step: &Step) -> bool {
    let is_confined = case.catalog.get(&step.call.capability).is_some_and(|manifest| {
        manifest.needs_host() && manifest.achieves.iter().all(|goal| goal != "password_rotated")
    });
    is_confined && !step.manual && step.undo.is_some()
}

impl RequestHandler<'_> {
    /// Returns whether any step was tested.
    pub fn test_on_twin(
        &self,
        case: IncidentContext,
        objective: &Objective,
        abstained: &PlanEvaluation,
    ) -> Result<bool> {
        let is_known = |step: &Step| {
            let mut entries = case.state.model_history.entries.iter();
            entries.any(|entry| matches!(&entry.event, ModelEvent::Rehearsed { call, .. } if *call == step.call))
        };
        let steps = abstained.candidates.iter().take(1).flat_map(|best| best.steps.iter());
        let steps = steps.filter(|step| is_confined_to_twin(case, step) && !is_known(step));
        let twin_steps = steps.filter_map(|step| Some((step, find_twin(case.workspace, step.call.host.as_ref()?)?)));
        let twin_steps = twin_steps.take(MAX_TWIN_STEPS).collect_vec();
        for (step, twin) in &twin_steps {
            self.check_cancelled()?;
            let ExecutionResult { status, effect, result, .. } = self.execute_on_twin(twin, case, step, abstained)?;
            // What works on a replica may not work on the host, but what breaks a replica is not tried there.
            let lesson = (effect == Some(Effect::HighRisk)).then(|| ExperienceRecord {
                situation: StateFeatures::from_step(case, step),
                stage: objective.phase.to_stage(),
                capability: step.call.capability.clone(),
                effect: Effect::HighRisk,
                feedback: result.clone(),
                origin: format!("a rehearsal for {}", self.incident),
                count: 1,
            });
            let result = format!("Rehearsed on a twin: {} ({status}): {result}", step.title);
            let rehearsed =
                ModelEvent::Rehearsed { objective: objective.key.clone(), call: step.call.clone(), effect, result };
            self.write_events(|writer| {
                lesson.iter().try_for_each(|lesson| store::experience::add_record(writer.connection, lesson))?;
                writer.append(&Actor::new_system(), EventPayload::Consulted(rehearsed))
            })?;
        }
        Ok(!twin_steps.is_empty())
    }

    /// Its harness has no transport to any real host. Configuring `twin` is the approval for executing on it.
    fn execute_on_twin(
        &self,
        twin: &Host,
        case: IncidentContext,
        step: &Step,
        abstained: &PlanEvaluation,
    ) -> Result<ExecutionResult> {
        let mut workspace = case.workspace.clone();
        workspace.config.hosts.values_mut().for_each(|host| host.via = None);
        workspace.config.hosts.extend(step.call.host.clone().map(|name| (name, twin.clone())));
        let (capabilities, impacts, hosts) = Default::default();
        workspace.config.policy.rules =
            vec![PolicyRule { capabilities, impacts, hosts, decision: PolicyDecision::Allow, reason: None }];
        let proposal =
            build_proposal(case, render_steps(case, std::slice::from_ref(step))?, Vec::new(), abstained.clone())?;
        let approved = policy::approve_proposal(&workspace.config, &proposal, Timestamp::now())?;

        let (harness, mut intended) = (Harness::new(workspace, self.engine.catalogue.clone()), None);
        let keep = &mut |intent| {
            intended = Some(intent);
            Ok(())
        };
        let mut report =
            harness.execute(&approved[0], case.state.get_next_action_id(), &build_call_profile(case, &step.call), keep);
        let in_force = matches!(report.status, ActionStatus::Succeeded | ActionStatus::Unknown);
        if let Some(Err(error)) = intended.filter(|_| in_force).map(|intent| harness.undo(&intent)) {
            report.result += &format!("; it is still in force on the twin: {error}");
        }
        Ok(report)
    }
}
