//! One round: N candidates and their lookaheads in parallel, and the consistency of the set.

use itertools::Itertools;
use stair_api::format::{format_count, format_list};
use stair_api::{Candidate, Impact, PlanEvaluation, Stage};
use stair_model::responses::{Lookahead, Plan};
use stair_model::{ModelError, ModelSession};

use super::tool_set::ToolSet;
use super::validation::{CandidateValidator, ValidatedCandidate};
use super::{ModelReasoner, prompt_context};
use crate::objectives::Objective;
use crate::planner::{PlanningContext, format_steps_title, gate};
use stair_state::model_history::ModelAttempts;
use stair_types::schema::ModelSample;

/// The weight in λ of a harmless candidate that achieves no goal or contradicts the others. A rejected one has 0.
const PENALIZED_WEIGHT: f64 = 0.5;
const MAX_LOOKAHEAD: f64 = 999.0;

struct SampledCandidate {
    reviewed: ValidatedCandidate,
    /// `None` for a candidate with no steps.
    lookahead: Option<f64>,
    /// Why its weight is reduced, though it may be proposed.
    doubt: Option<&'static str>,
}

impl SampledCandidate {
    fn get_weight(&self) -> f64 {
        match (self.reviewed.objections.is_empty(), self.doubt) {
            (false, _) => 0.0,
            (true, Some(_)) => PENALIZED_WEIGHT,
            (true, None) => 1.0,
        }
    }
}

pub fn sample_round(
    reasoner: &ModelReasoner,
    context: &PlanningContext,
    objective: &Objective,
    built_in: &PlanEvaluation,
    consultation: &ModelSession,
) -> Result<(PlanEvaluation, ModelSample), ModelError> {
    let (settings, state) = (reasoner.get_settings(), context.case.state);
    let (mut sampled, notices) = sample_candidates(reasoner, context, objective, built_in, consultation)?;
    assign_penalties(&mut sampled);
    let rank = |sampled: &SampledCandidate| {
        (sampled.get_weight() == 0.0, sampled.lookahead.unwrap_or(f64::MAX), -sampled.get_weight())
    };
    sampled.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));

    let lookaheads = sampled.iter().filter_map(|sampled| sampled.lookahead).collect_vec();
    let agreement = gate::compute_consistency(&lookaheads, settings.sensitivity.unwrap_or(gate::SENSITIVITY));
    let consistency =
        agreement * sampled.iter().map(SampledCandidate::get_weight).sum::<f64>() / f64::from(settings.candidates);
    let (threshold, calibrated) =
        settings.threshold.map_or(context.thresholds.get_threshold(&reasoner.key), |set| (set, false));
    let best = &sampled[0].reviewed;
    let advances = best.objections.is_empty() && !best.met.is_empty();
    let is_read_only = !advances && best.steps.iter().all(|step| step.impact == Impact::None);
    let deliberation = PlanEvaluation {
        stage: if is_read_only && consistency > threshold { Stage::Assessment } else { built_in.stage },
        focus: objective.focus.clone(),
        candidates: merge_candidates(&sampled, objective),
        consistency,
        threshold,
        calibrated,
        reasoner: settings.name.clone(),
        notice: (!notices.is_empty()).then(|| notices.join(" ")),
        experience: best.experience.clone(),
    };
    let sample = ModelSample {
        reasoner: reasoner.key.clone(),
        objective: objective.key.clone(),
        stage: built_in.stage,
        round: ModelAttempts::from_objective(state, &objective.key).attempts.len(),
        earlier_proposals: state.proposals.len(),
        passed: !gate::should_abstain(&deliberation),
        calls: best.steps.iter().map(|step| step.call.clone()).collect(),
        review: list_validation_messages(&sampled, &lookaheads, objective),
        consistency,
        agreement,
        advances,
    };
    Ok((deliberation, sample))
}

/// Each lookahead starts as soon as its candidate arrives. Fails only if every candidate fails; partial failures are
/// returned as notices.
fn sample_candidates(
    reasoner: &ModelReasoner,
    context: &PlanningContext,
    objective: &Objective,
    built_in: &PlanEvaluation,
    consultation: &ModelSession,
) -> Result<(Vec<SampledCandidate>, Vec<String>), ModelError> {
    let settings = reasoner.get_settings();
    consultation.check_call_budget(2 * u64::from(settings.candidates))?;
    let tool_set = ToolSet::new(context, objective, settings.prompt_tokens as usize);
    let tools = tool_set.list_tools();
    let (variables, notice) = prompt_context::build_agent_context(context, objective, &tools, settings, consultation);
    let (prompt, schema) =
        (variables.render_prompt("candidate"), Plan::build_schema(&tools, objective.alternatives.len()));
    let reviewer = CandidateValidator::new(context, objective, &tool_set, built_in);
    // One step for each goal, and one to undo a wrong action.
    let max_steps = objective.alternatives.len() + 1;
    let sample_candidate = || {
        let reviewed = reviewer.validate_plan(consultation.request_completion(prompt.clone(), schema.clone())?);
        let predict = || {
            let action = reviewed.steps.iter().map(|step| &step.title).join("; ");
            let variables = variables.clone().with_text("action", &action, prompt_context::ACTION_TOKENS);
            let prompt = variables.with_lines("most", [max_steps.to_string()]).render_prompt("lookahead");
            let Lookahead { steps_left } =
                consultation.request_completion(prompt, Lookahead::build_schema(max_steps))?;
            Ok(steps_left.clamp(0.0, MAX_LOOKAHEAD))
        };
        let lookahead = (!reviewed.steps.is_empty()).then(predict).transpose()?;
        Ok(SampledCandidate { reviewed, lookahead, doubt: None })
    };
    let (sampled, failures): (Vec<SampledCandidate>, Vec<ModelError>) = std::thread::scope(|scope| {
        let threads = (0..settings.candidates).map(|_| scope.spawn(sample_candidate)).collect_vec();
        let outcomes = threads.into_iter().map(|thread| thread.join());
        outcomes.map(|outcome| outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).partition_result()
    });
    if let Some(failure) = failures.iter().find(|failure| sampled.is_empty() || **failure == ModelError::Cancelled) {
        return Err(failure.clone());
    }
    let missing = failures.first().map(|failure| {
        format!("For {} of {} the model {failure}.", failures.len(), format_count(settings.candidates, "candidate"))
    });
    let truncation_notice =
        "The server seems to drop part of each prompt: raise its context, or lower model.prompt_tokens.";
    Ok((
        sampled,
        [missing, notice, consultation.is_prompt_truncated().then(|| truncation_notice.into())]
            .into_iter()
            .flatten()
            .collect(),
    ))
}

/// Equal lookaheads would otherwise make any set look consistent.
fn assign_penalties(sampled: &mut [SampledCandidate]) {
    for index in 0..sampled.len() {
        let outvoted = sampled[index].reviewed.met.iter().any(|(need, own)| {
            let calls = sampled.iter().filter_map(|other| other.reviewed.met.get(need));
            2 * calls.clone().filter(|call| *call == own).count() <= calls.count()
        });
        sampled[index].doubt = match &sampled[index].reviewed {
            reviewed if !reviewed.objections.is_empty() => None,
            reviewed if reviewed.met.is_empty() => Some("It meets no open goal."),
            _ => outvoted.then_some("Another candidate meets the same goal in another way."),
        };
    }
}

fn merge_candidates(sampled: &[SampledCandidate], objective: &Objective) -> Vec<Candidate> {
    let no_progress = objective.alternatives.len() as f64;
    let mut candidates: Vec<Candidate> = Vec::new();
    let answers = sampled.iter().map(|SampledCandidate { reviewed, lookahead, doubt }| Candidate {
        title: if reviewed.steps.is_empty() { "No usable step".into() } else { format_steps_title(&reviewed.steps) },
        steps: reviewed.steps.as_slice().into(),
        lookahead: lookahead.unwrap_or(no_progress),
        votes: 1,
        objections: reviewed.objections.iter().cloned().chain(doubt.map(Into::into)).collect(),
    });
    let suggestions = sampled.iter().flat_map(|sampled| &sampled.reviewed.suggestions).map(|step| Candidate {
        title: format!("By hand, in the model's words: {}", step.title),
        steps: [step.clone()].into(),
        lookahead: no_progress,
        votes: 0,
        objections: vec![step.reason.clone()],
    });
    for candidate in answers.chain(suggestions) {
        let same = |known: &&mut Candidate| {
            (&known.title, known.lookahead) == (&candidate.title, candidate.lookahead)
                && known.steps.iter().map(|step| &step.call).eq(candidate.steps.iter().map(|step| &step.call))
        };
        match candidates.iter_mut().find(same) {
            Some(known) => known.votes += candidate.votes,
            None => candidates.push(candidate),
        }
    }
    candidates
}

/// The validation result of each candidate, which is the only feedback that is always available.
fn list_validation_messages(sampled: &[SampledCandidate], lookaheads: &[f64], objective: &Objective) -> Vec<String> {
    let messages = sampled.iter().flat_map(|SampledCandidate { reviewed, .. }| match reviewed.objections.as_slice() {
        [] => {
            let (met, goals) = (reviewed.met.len(), format_count(objective.alternatives.len(), "open goal"));
            vec![format!("{}: meets {met} of {goals}.", format_steps_title(&reviewed.steps))]
        }
        objections => objections.to_vec(),
    });
    let spread =
        (!lookaheads.iter().all_equal()).then(|| format!("Your predictions differed: {}.", format_list(lookaheads)));
    messages.chain(spread).unique().collect()
}
