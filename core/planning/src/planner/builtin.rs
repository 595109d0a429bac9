//! The built-in reasoner. Each candidate is the best action under one draw of the uncertain facts and success rates.

use std::cmp::Reverse;

use indexmap::IndexMap;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use stair_api::{Candidate, PlanEvaluation, Result, Step};

use super::agents::{ExperienceAssessment, StageAgent};
use super::{BUILT_IN, Planner, PlannerOutput, PlanningContext, format_steps_title, gate};
use crate::objectives::{Objective, StepAlternatives};

const SAMPLE_COUNT: usize = 32;
/// The prior: this many successes and one failure.
const PRIOR_SUCCESSES: f64 = 19.0;
/// The costs of one impact level and of a manual step, in actions.
const COST_OF_IMPACT: f64 = 1.0;
const COST_OF_MANUAL_WORK: f64 = 10.0;
const MAX_ALTERNATIVES: usize = 3;

pub struct BuiltInPlanner;

impl Planner for BuiltInPlanner {
    /// The objectives are in execution order, and new facts reopen earlier ones, so the router selects the first.
    fn plan(&self, context: &PlanningContext) -> Result<PlannerOutput> {
        Ok(PlannerOutput::from_first_objective(Self::evaluate_objective(context, context.objectives[0])))
    }
}

/// The index of the selected option for each step, or `None` for taking no action.
type OptionSelection = Option<Vec<usize>>;

impl BuiltInPlanner {
    pub fn evaluate_objective(context: &PlanningContext, objective: &Objective) -> PlanEvaluation {
        let agent = StageAgent::from_stage(objective.phase.to_stage());
        let advise = |need: &StepAlternatives| {
            need.options.iter().map(|step| agent.assess_step(context.case, context.experience, step)).collect_vec()
        };
        let advice = objective.alternatives.iter().map(advise).collect_vec();
        let samples = sample_selections(objective, &advice, context.case.state.id.0.into());
        let acting_count = samples.iter().filter(|choice| choice.is_some()).count();

        let probability = acting_count as f64 / SAMPLE_COUNT as f64;
        let lookahead = |choice: &OptionSelection| {
            let required_count =
                objective.pending_verdict.map_or(objective.alternatives.len(), |doubt| doubt.action_count) as f64;
            let step_count = objective.alternatives.len() as f64;
            // Acting on a benign target leaves those actions to undo.
            if choice.is_some() {
                probability * (required_count - step_count).max(0.0) + (1.0 - probability) * step_count
            } else {
                probability * required_count
            }
        };
        // Acting and not acting disagree even where their lookaheads are equal.
        let agreement = acting_count.max(SAMPLE_COUNT - acting_count) as f64 / SAMPLE_COUNT as f64;
        let consistency =
            gate::compute_consistency(&samples.iter().map(lookahead).collect_vec(), gate::SENSITIVITY) * agreement;

        let mut votes: IndexMap<OptionSelection, u32> = IndexMap::new();
        for choice in samples {
            *votes.entry(choice).or_default() += 1;
        }
        votes.sort_by_cached_key(|choice, votes| {
            (choice.is_some() != (2 * acting_count >= SAMPLE_COUNT), Reverse(*votes))
        });
        let best = votes.keys().flatten().next().cloned();
        for alternative in best.iter().flat_map(|best| list_alternatives(objective, best)).take(MAX_ALTERNATIVES) {
            votes.entry(Some(alternative)).or_default();
        }
        let candidates = votes.iter().map(|(choice, votes)| {
            let selections = || choice.iter().flatten().copied().enumerate();
            let steps =
                selections().map(|(need, option)| objective.alternatives[need].options[option].clone()).collect_vec();
            let warnings = selections().map(|(need, option)| &advice[need][option]).filter(|advice| advice.avoid);
            let differing =
                selections().find(|(need, option)| best.as_ref().is_some_and(|best| best[*need] != *option));
            Candidate {
                title: differing
                    .map_or_else(|| format_steps_title(&steps), |(need, _)| format_variant_title(&steps, need)),
                lookahead: lookahead(choice),
                votes: *votes,
                objections: warnings.filter_map(|advice| advice.citation.clone()).collect(),
                steps: steps.into(),
            }
        });
        let used = advice.iter().enumerate().flat_map(|(need, options)| {
            let selected = best.as_ref().map(|best| best[need]);
            options.iter().enumerate().filter(move |(option, advice)| advice.avoid || selected == Some(*option))
        });
        let (threshold, calibrated) = context.thresholds.get_threshold(BUILT_IN);
        PlanEvaluation {
            stage: agent.stage,
            focus: objective.focus.clone(),
            candidates: candidates.collect(),
            consistency,
            threshold,
            calibrated,
            reasoner: BUILT_IN.into(),
            notice: None,
            experience: used.filter_map(|(_, advice)| advice.citation.clone()).unique().collect(),
        }
    }
}

/// Stratified sampling, so that the fraction of samples that act is close to the probability.
fn sample_selections(objective: &Objective, advice: &[Vec<ExperienceAssessment>], seed: u64) -> Vec<OptionSelection> {
    let mut random = StdRng::seed_from_u64(seed);
    let probability = objective.pending_verdict.map_or(1.0, |doubt| doubt.probability);
    let mut quantiles = (0..SAMPLE_COUNT).map(|draw| (draw as f64 + 0.5) / SAMPLE_COUNT as f64).collect_vec();
    quantiles.shuffle(&mut random);
    let mut cheapest = |need: &StepAlternatives, advice: &[ExperienceAssessment]| {
        let costs = need
            .options
            .iter()
            .zip(advice)
            .map(|(step, advice)| compute_cost(step, advice, random.random_range(-1.0..1.0)));
        costs.position_min_by(f64::total_cmp).unwrap_or_default()
    };
    let choices = quantiles.into_iter().map(|quantile| {
        (quantile < probability)
            .then(|| objective.alternatives.iter().zip(advice).map(|(need, advice)| cheapest(need, advice)).collect())
    });
    choices.collect()
}

/// The expected attempt count, with the success rate sampled within two standard deviations, plus the impact cost.
fn compute_cost(step: &Step, advice: &ExperienceAssessment, deviation: f64) -> f64 {
    let (successes, attempts) =
        (advice.successes + PRIOR_SUCCESSES, advice.successes + advice.failures + PRIOR_SUCCESSES + 1.0);
    let mean = successes / attempts;
    let rate = (mean + 2.0 * deviation * (mean * (1.0 - mean) / attempts).sqrt()).clamp(0.05, 1.0);
    let harm = if advice.avoid { f64::INFINITY } else { f64::from(step.impact as u8) * COST_OF_IMPACT };
    1.0 / rate + harm + if step.manual { COST_OF_MANUAL_WORK } else { 0.0 }
}

/// `best` with one step replaced by another option. A manual option is offered only for a single step.
fn list_alternatives<'a>(objective: &'a Objective, best: &'a [usize]) -> impl Iterator<Item = Vec<usize>> + 'a {
    objective.alternatives.iter().enumerate().flat_map(move |(need, StepAlternatives { options, .. })| {
        let others = (0..options.len())
            .filter(move |option| *option != best[need] && (best.len() == 1 || !options[*option].manual));
        others.map(move |option| [&best[..need], &[option], &best[need + 1..]].concat())
    })
}

fn format_variant_title(steps: &[Step], differing: usize) -> String {
    let step = &steps[differing];
    let prefix = if step.manual { "By hand: " } else { "" };
    if steps.len() == 1 { format!("{prefix}{}", step.title) } else { format!("The same, but: {prefix}{}", step.title) }
}
