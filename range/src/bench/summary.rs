//! Means over runs. Every case weighs the same.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::{Responder, TrialResult};
use crate::Score;
use crate::case::Complexity;

#[derive(Debug, Clone, Serialize)]
pub struct Summary {
    pub responder: Responder,
    pub runs: usize,
    pub score: Score,
    pub by_complexity: BTreeMap<Complexity, Score>,
    /// Of families that have training cases.
    pub seen: Option<Score>,
    pub unseen: Option<Score>,
    /// The share of ODS that is lost from low to high complexity.
    pub complexity_loss: Option<f64>,
}

fn compute_mean_score<'a>(runs: impl IntoIterator<Item = &'a TrialResult>) -> Option<Score> {
    let scores: Vec<_> = runs.into_iter().map(|run| run.score).collect();
    (!scores.is_empty()).then(|| Score::mean(&scores))
}

impl Summary {
    /// One for each responder, in the order of the runs.
    pub fn summarize_runs(runs: &[TrialResult]) -> Vec<Self> {
        runs.iter()
            .map(|run| run.trial.responder)
            .unique()
            .map(|responder| Self::summarize_responder(responder, runs))
            .collect()
    }

    fn summarize_responder(responder: Responder, runs: &[TrialResult]) -> Self {
        let responder_runs = || runs.iter().filter(|run| run.trial.responder == responder);
        let tiers = responder_runs().into_group_map_by(|run| run.trial.case.complexity);
        let by_complexity: BTreeMap<_, _> =
            tiers.into_iter().filter_map(|(tier, runs)| Some((tier, compute_mean_score(runs)?))).collect();
        let extremes = by_complexity.get(&Complexity::Low).zip(by_complexity.get(&Complexity::High));
        Self {
            responder,
            runs: responder_runs().count(),
            score: compute_mean_score(responder_runs()).unwrap_or_default(),
            seen: compute_mean_score(responder_runs().filter(|run| !run.trial.case.unseen)),
            unseen: compute_mean_score(responder_runs().filter(|run| run.trial.case.unseen)),
            complexity_loss: extremes.map(|(low, high)| 1.0 - high.ods / low.ods),
            by_complexity,
        }
    }
}
