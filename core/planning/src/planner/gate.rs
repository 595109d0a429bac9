//! The consistency gate: act when the candidates agree, and abstain when they do not.

use std::collections::HashMap;

use stair_api::PlanEvaluation;

/// β: how quickly disagreement between lookaheads lowers λ.
pub const SENSITIVITY: f64 = 0.9;
/// γ, until it is calibrated.
pub const DEFAULT_THRESHOLD: f64 = 0.9;

/// The calibrated γ of each reasoner that has one.
#[derive(Debug, Clone, Default)]
pub struct Thresholds(pub HashMap<String, f64>);

impl Thresholds {
    /// γ, and whether it is calibrated.
    pub fn get_threshold(&self, reasoner: &str) -> (f64, bool) {
        self.0.get(reasoner).map_or((DEFAULT_THRESHOLD, false), |threshold| (*threshold, true))
    }
}

/// λ = exp(−β · variance of the lookaheads).
pub fn compute_consistency(lookaheads: &[f64], sensitivity: f64) -> f64 {
    let count = lookaheads.len().max(1) as f64;
    let mean = lookaheads.iter().sum::<f64>() / count;
    let variance = lookaheads.iter().map(|lookahead| (lookahead - mean).powi(2)).sum::<f64>() / count;
    (-sensitivity * variance).exp()
}

pub fn should_abstain(deliberation: &PlanEvaluation) -> bool {
    deliberation.consistency <= deliberation.threshold
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consistency_matches_the_worked_examples_of_the_method() {
        assert!((compute_consistency(&[10.0, 12.0, 11.0], 0.9) - 0.5488).abs() < 5e-5);
        assert!(compute_consistency(&[5.0, 60.0, 120.0], 0.9) < 1e-9);
        assert_eq!(compute_consistency(&[3.0, 3.0, 3.0], 0.9), 1.0);
    }
}
