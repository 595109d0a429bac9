//! The model reasoner. The model routes, proposes and predicts, and all of its output is validated.

mod entity_extraction;
mod prompt_context;
mod sampling;
mod tool_set;
mod validation;

use itertools::Itertools;
use sha2::{Digest, Sha256};
use stair_api::{Candidate, ErrorKind, PlanEvaluation};
use stair_config::Model;
use stair_model::responses::{Route, to_enum_literal};
use stair_model::{Client, ModelError, ModelSession, prompt};

pub use self::entity_extraction::MAX_REPORT_BYTES;
use super::{BUILT_IN, BuiltInPlanner, Planner, PlannerOutput, PlanningContext, gate, list_ready_objectives};
use crate::objectives::{Objective, ObjectiveKey, Phase};
use stair_state::IncidentState;
use stair_state::model_history::{ModelAttempts, format_attempts_exhausted, get_outage_cause};
use stair_types::schema::EventPayload;
use stair_types::schema::ModelEvent;

pub struct ModelReasoner {
    client: Client,
    /// Identifies every setting that changes the distribution of λ. A calibration is valid for one key.
    pub key: String,
}

/// The model is not called for a fixed plan, and never decides whether a node is malicious.
pub fn is_model_eligible(objective: &Objective) -> bool {
    objective.pending_verdict.is_none() && !matches!(objective.phase, Phase::Survey | Phase::Validate | Phase::Lift)
}

impl ModelReasoner {
    pub fn new(settings: &Model) -> Self {
        let Model { provider, name, candidates, sensitivity, temperature, .. } = settings;
        let template_source = prompt::TEMPLATES.iter().map(|(_, source)| source).join("\0");
        let version =
            Sha256::digest(format!("{template_source}{provider:?} {candidates} {sensitivity:?} {temperature:?}"));
        Self { client: Client::new(settings), key: format!("{name} (prompts {})", hex::encode(&version[..4])) }
    }

    pub fn get_settings(&self) -> &Model {
        &self.client.settings
    }

    pub fn would_plan(&self, state: &IncidentState, objective: &Objective) -> bool {
        is_model_eligible(objective) && self.find_fallback_reason(state, objective).is_none()
    }

    fn find_fallback_reason(&self, state: &IncidentState, objective: &Objective) -> Option<String> {
        match is_model_eligible(objective) {
            true => ModelAttempts::from_objective(state, &objective.key)
                .get_fallback_reason(self.get_settings().feedback_rounds),
            false => get_outage_cause(state).map(Into::into),
        }
    }

    /// Returns the index of a ready objective. One in progress is kept, and after a fallback to the built-in reasoner
    /// the first is selected.
    fn select_objective(&self, context: &PlanningContext, consultation: &ModelSession) -> Result<usize, ModelError> {
        let (state, ready) = (context.case.state, list_ready_objectives(context.objectives));
        let in_progress = ready
            .iter()
            .position(|objective| !ModelAttempts::from_objective(state, &objective.key).attempts.is_empty());
        let last = state.proposals.last().map(|proposal_record| &proposal_record.proposal.deliberation);
        let was_replaced = last.is_some_and(|last| last.reasoner == BUILT_IN && last.notice.is_some());
        if in_progress.is_some() || was_replaced || ready.len() == 1 || !self.would_plan(state, ready[0]) {
            return Ok(in_progress.unwrap_or_default());
        }
        consultation.check_call_budget(1 + 2 * u64::from(self.get_settings().candidates))?;
        let prompt = prompt_context::build_router_prompt(context.case, ready, self.get_settings());
        let keys = ready.iter().map(|objective| to_enum_literal(&objective.key.to_string())).collect_vec();
        match consultation.request_completion::<Route>(prompt, Route::build_schema(&keys)) {
            Ok(route) => Ok(keys.iter().position(|key| *key == route.focus).unwrap_or_default()),
            Err(ModelError::Malformed(_) | ModelError::Truncated | ModelError::Refused(_)) => Ok(0),
            Err(failure) => Err(failure),
        }
    }

    fn evaluate_objective(
        &self,
        context: &PlanningContext,
        objective: &Objective,
        consultation: &ModelSession,
    ) -> Result<(PlanEvaluation, Option<ModelEvent>), ModelError> {
        let (state, built_in) = (context.case.state, BuiltInPlanner::evaluate_objective(context, objective));
        if !self.would_plan(state, objective) {
            return Ok((self.add_fallback_notice(built_in, self.find_fallback_reason(state, objective)), None));
        }
        let (deliberation, sample) = sampling::sample_round(self, context, objective, &built_in, consultation)?;
        let last_round = sample.round >= self.get_settings().feedback_rounds as usize;
        let deliberation = if gate::should_abstain(&deliberation) && last_round {
            let mut built_in = self.add_fallback_notice(built_in, Some(format_attempts_exhausted(sample.round + 1)));
            add_alternatives(&mut built_in.candidates, deliberation.candidates);
            built_in
        } else {
            deliberation
        };
        Ok((deliberation, Some(ModelEvent::Sampled(sample))))
    }

    fn add_fallback_notice(&self, built_in: PlanEvaluation, reason: Option<String>) -> PlanEvaluation {
        let name = &self.get_settings().name;
        PlanEvaluation {
            notice: reason.map(|reason| format!("The built-in reasoner planned this: the model {name} {reason}.")),
            ..built_in
        }
    }
}

/// Appends the model's candidates, which a responder may still select.
fn add_alternatives(candidates: &mut Vec<Candidate>, model_candidates: Vec<Candidate>) {
    for candidate in model_candidates.into_iter().filter(|candidate| !candidate.steps.is_empty()) {
        let calls = |candidate: &Candidate| candidate.steps.iter().map(|step| step.call.clone()).collect_vec();
        if candidates.iter().all(|known| calls(known) != calls(&candidate)) {
            let origin = if candidate.votes > 0 { "From the model: " } else { "" };
            candidates.push(Candidate { title: format!("{origin}{}", candidate.title), votes: 0, ..candidate });
        }
    }
}

/// The event for `failure`. Cancellation is returned as an error.
fn build_failure_event(failure: &ModelError, objective: &ObjectiveKey) -> stair_api::Result<ModelEvent> {
    let objective = match failure {
        ModelError::Cancelled => return Err(ErrorKind::Cancelled.error("stopped; nothing is half done")),
        ModelError::Unavailable(_) | ModelError::LimitReached(_) => None,
        _ => Some(objective.clone()),
    };
    Ok(ModelEvent::Failed { objective, cause: failure.to_string() })
}

/// The events to store, and the transcript.
fn finish_session(consultation: ModelSession, consulted: Option<ModelEvent>) -> (Vec<EventPayload>, Option<Vec<u8>>) {
    let (usage, transcript) = consultation.finish().unzip();
    let records =
        usage.map(|usage| EventPayload::ModelUsed { usage }).into_iter().chain(consulted.map(EventPayload::Consulted));
    (records.collect(), transcript)
}

impl Planner for ModelReasoner {
    fn plan(&self, context: &PlanningContext) -> stair_api::Result<PlannerOutput> {
        let consultation = self.client.start_session(context.case.state.model_usage, context.cancelled);
        let routed = self.select_objective(context, &consultation);
        let index = routed.clone().unwrap_or_default();
        let objective = context.objectives[index];
        let (deliberation, consulted) =
            match routed.and_then(|_| self.evaluate_objective(context, objective, &consultation)) {
                Ok(outcome) => outcome,
                Err(failure) => {
                    let consulted = build_failure_event(&failure, &objective.key)?;
                    (
                        self.add_fallback_notice(
                            BuiltInPlanner::evaluate_objective(context, objective),
                            Some(failure.to_string()),
                        ),
                        Some(consulted),
                    )
                }
            };
        let (records, transcript) = finish_session(consultation, consulted);
        Ok(PlannerOutput { objective: index, deliberation, records, transcript })
    }
}
