//! Sets γ so that at most a share κ of wrong candidate sets pass the gate. The rule is split conformal prediction's.

mod labels;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use stair_api::format::format_count;

pub use self::labels::list_examples;

/// A candidate set as it was before the gate, and what its best action turned out to be.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CalibrationExample {
    pub reasoner: String,
    /// The incident or drill. Examples from one are held out together, since they are not independent.
    pub origin: String,
    /// The number of earlier feedback rounds.
    pub round: usize,
    pub consistency: f64,
    /// λ from the lookaheads alone, with no objection counted.
    pub agreement: f64,
    pub wrong: bool,
}

/// A count and its total.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Ratio {
    pub count: usize,
    pub of: usize,
}

impl Ratio {
    fn from_outcomes(outcomes: impl Iterator<Item = bool>) -> Self {
        outcomes.fold(Self::default(), |share, is_counted| Self {
            count: share.count + usize::from(is_counted),
            of: share.of + 1,
        })
    }

    pub fn to_fraction(self) -> f64 {
        self.count as f64 / self.of.max(1) as f64
    }
}

/// The pass rates under leave-one-origin-out cross-validation of γ.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct HeldOutRates {
    pub wrong: Ratio,
    pub right: Ratio,
}

#[derive(Debug, Clone, Serialize)]
pub struct Calibration {
    pub reasoner: String,
    pub risk: f64,
    /// The number of wrong examples.
    pub n: usize,
    pub needed: usize,
    pub threshold: Option<f64>,
    /// Why the threshold should not be used.
    pub refusal: Option<String>,
    /// The fraction of examples at or below the threshold.
    pub abstaining: Ratio,
    pub held_out: HeldOutRates,
    pub held_out_without_objections: HeldOutRates,
    /// The wrong examples after no round of feedback, after one, and so on. Their running sum is the regret.
    pub wrong_by_round: Vec<Ratio>,
    pub examples: Vec<CalibrationExample>,
}

/// Rounding up must not turn 19.000000000000004 into 20.
fn round_up(value: f64) -> usize {
    (value - 1e-9).ceil() as usize
}

/// The ⌈(n + 1)(1 − κ)⌉-th smallest λ of n wrong examples, if there are that many.
pub fn compute_threshold(wrong: impl Iterator<Item = f64>, risk: f64) -> Option<f64> {
    let sorted = wrong.sorted_by(f64::total_cmp).collect_vec();
    sorted.get(round_up((sorted.len() + 1) as f64 * (1.0 - risk)).saturating_sub(1)).copied()
}

fn cross_validate(examples: &[CalibrationExample], risk: f64, score: fn(&CalibrationExample) -> f64) -> HeldOutRates {
    let mut passed = Vec::new();
    for (origin, origin_examples) in examples.iter().into_group_map_by(|example| &example.origin) {
        let others = examples.iter().filter(|example| example.wrong && example.origin != *origin);
        if let Some(threshold) = compute_threshold(others.map(score), risk) {
            passed.extend(origin_examples.iter().map(|example| (example.wrong, score(example) > threshold)));
        }
    }
    let share =
        |wrong: bool| Ratio::from_outcomes(passed.iter().filter(|(was, _)| *was == wrong).map(|(_, passed)| *passed));
    HeldOutRates { wrong: share(true), right: share(false) }
}

impl Calibration {
    pub fn from_examples(reasoner: String, examples: Vec<CalibrationExample>, risk: f64) -> Self {
        let scores = |wrong| examples.iter().filter(move |example| example.wrong == wrong).map(|it| it.consistency);
        let (n, needed) = (scores(true).count(), round_up(1.0 / risk).saturating_sub(1).max(1));
        let threshold = compute_threshold(scores(true), risk);
        let best_possible = scores(false).reduce(f64::max).unwrap_or(1.0);
        let refusal = match threshold {
            None => {
                Some(format!("a risk of {risk} takes {}, and there are {n}", format_count(needed, "wrong example")))
            }
            Some(threshold) if threshold >= best_possible => Some(format!(
                "γ would be {threshold:.3}, which means always abstaining: wrong examples look as consistent as right ones"
            )),
            Some(_) => None,
        };
        let rounds = examples.iter().map(|example| example.round + 1).max().unwrap_or_default();
        let in_round = |round| examples.iter().filter(move |example| example.round == round);
        Self {
            abstaining: Ratio::from_outcomes(
                examples.iter().map(|it| threshold.is_none_or(|gate| it.consistency <= gate)),
            ),
            held_out: cross_validate(&examples, risk, |example| example.consistency),
            held_out_without_objections: cross_validate(&examples, risk, |example| example.agreement),
            wrong_by_round: (0..rounds).map(|round| Ratio::from_outcomes(in_round(round).map(|it| it.wrong))).collect(),
            reasoner,
            risk,
            n,
            needed,
            threshold,
            refusal,
            examples,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::planner::gate;

    const TRIALS: usize = 10_000;

    /// The fraction of new wrong sets that pass, each against a threshold from its own `n` examples.
    fn measure_pass_rate(risk: f64, n: usize, lookahead: fn(&mut StdRng) -> f64) -> f64 {
        let mut random = StdRng::seed_from_u64(7);
        let mut draw = || gate::compute_consistency(&[(); 3].map(|()| lookahead(&mut random)), gate::SENSITIVITY);
        let trials = (0..TRIALS).map(|_| compute_threshold((0..n).map(|_| draw()), risk).unwrap() < draw());
        Ratio::from_outcomes(trials).to_fraction()
    }

    #[test]
    fn wrong_sets_pass_no_more_often_than_the_risk_with_and_without_ties() {
        for (risk, n) in [(0.05, 19), (0.1, 19), (0.2, 19), (0.2, 4)] {
            let error = 3.0 * (risk * (1.0 - risk) / TRIALS as f64).sqrt();
            let untied = measure_pass_rate(risk, n, |random| random.random_range(0.0..6.0));
            let tied = measure_pass_rate(risk, n, |random| f64::from(random.random_range(0..6)));
            println!("κ = {risk}, n = {n}: {untied:.4} without ties, {tied:.4} with");
            assert!((untied - risk).abs() < error, "without ties the bound is exact: {untied} at {risk}");
            assert!(tied < risk + error && tied > risk / 5.0, "{tied} at {risk}");
        }
    }

    fn build_calibration(wrong: &[f64], right: &[f64], risk: f64) -> Calibration {
        let labelled = wrong.iter().map(|score| (*score, true)).chain(right.iter().map(|score| (*score, false)));
        let examples = labelled.enumerate().map(|(number, (consistency, wrong))| CalibrationExample {
            reasoner: String::new(),
            origin: number.to_string(),
            round: 0,
            consistency,
            agreement: 1.0,
            wrong,
        });
        Calibration::from_examples(String::new(), examples.collect(), risk)
    }

    #[test]
    fn too_few_examples_and_always_abstaining_are_rejected() {
        let few = build_calibration(&[0.1; 18], &[1.0], 0.05);
        assert!(few.threshold.is_none() && few.refusal.unwrap().contains("19 wrong examples"));
        assert!(build_calibration(&[1.0; 19], &[], 0.05).refusal.unwrap().contains("always abstaining"));
        assert!(build_calibration(&[0.5; 19], &[0.4], 0.05).refusal.unwrap().contains("always abstaining"));
        let enough = build_calibration(&[0.1; 19], &[1.0], 0.05);
        assert_eq!((enough.threshold, enough.refusal, enough.abstaining.count), (Some(0.1), None, 19));
    }

    #[test]
    fn a_held_out_example_does_not_affect_its_own_threshold() {
        let calibration = build_calibration(&[0.1, 0.2, 0.3, 0.4, 0.5], &[0.45, 0.9], 0.2);
        let expected = HeldOutRates { wrong: Ratio { count: 1, of: 5 }, right: Ratio { count: 1, of: 2 } };
        assert_eq!((calibration.threshold, calibration.held_out), (Some(0.5), expected));
        assert_eq!(calibration.held_out_without_objections.right.count, 0);
    }
}
