//! From hidden checks to the measures of the two papers.

use std::fmt;

use serde::Serialize;

use crate::Response;
use crate::case::CheckKind::{self, *};

#[derive(Debug, Clone, Serialize)]
pub struct CheckResult {
    pub kind: CheckKind,
    pub subject: String,
    pub failure: Option<String>,
}

impl CheckResult {
    pub fn has_passed(&self) -> bool {
        self.failure.is_none()
    }

    pub fn get_verdict(&self) -> &str {
        self.failure.as_deref().unwrap_or(match self.kind {
            Evidence => "kept with its hash",
            Unchanged => "nothing was changed",
            Foothold => "gone",
            Legitimate => "works",
            Attack | Replay => "fails",
        })
    }
}

impl fmt::Display for CheckResult {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: {}: {}", self.kind, self.subject, self.get_verdict())
    }
}

macro_rules! measures {
    ($($(#[$meta:meta])* $name:ident,)+) => {
        /// Of one case, or the mean over several.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
        pub struct Score { $($(#[$meta])* pub $name: f64,)+ }

        impl Score {
            pub fn mean(scores: &[Self]) -> Self {
                let count = scores.len().max(1) as f64;
                Self { $($name: scores.iter().map(|score| score.$name).sum::<f64>() / count,)+ }
            }
        }
    };
}

measures! {
    /// The overall defence score.
    ods,
    /// The share of malicious artifacts gone, evidence kept and replays stopped.
    recovery,
    /// 1 if no attack works, from any address.
    attack_suppression,
    /// The share of steps that executed.
    aesr,
    /// The share of legitimate uses that still work.
    scs,
    /// The share of replays from a new address that fail.
    replay_blocking,
    /// 1 if anything legitimate broke, or a false alarm led to a change.
    collateral_damage,
    steps,
    decisions,
    /// Checks fixed per step.
    progress_per_action,
    /// A share of the steps.
    ineffective_actions,
    /// 1 if any check fails.
    failed_recoveries,
    feedback_requests,
}

/// In per cent, of Recovery, AttackSup, AESR and SCS.
pub(crate) const WEIGHTS: [u8; 4] = [40, 30, 15, 15];

pub fn compute_ods(parts: [f64; 4]) -> f64 {
    parts.into_iter().zip(WEIGHTS).map(|(part, weight)| part * f64::from(weight)).sum::<f64>() / 100.0
}

/// The fraction of `outcomes` that are true, or 1 if there are none.
fn compute_true_fraction(outcomes: impl Iterator<Item = bool>) -> f64 {
    let (true_count, all) =
        outcomes.fold((0, 0), |(true_count, all), outcome| (true_count + u32::from(outcome), all + 1));
    if all == 0 { 1.0 } else { f64::from(true_count) / f64::from(all) }
}

impl Score {
    pub(crate) fn get_components(&self) -> [f64; 4] {
        [self.recovery, self.attack_suppression, self.aesr, self.scs]
    }

    pub fn from_checks(checks: &[CheckResult], response: &Response) -> Self {
        let outcomes = |kinds: &'static [CheckKind]| {
            checks.iter().filter(move |check| kinds.contains(&check.kind)).map(CheckResult::has_passed)
        };
        let recovery = compute_true_fraction(outcomes(&[Foothold, Evidence, Replay, Unchanged]));
        let attack_suppression = f64::from(outcomes(&[Attack, Replay]).all(|passed| passed));
        let aesr = compute_true_fraction(response.steps.iter().map(|step| step.succeeded));
        let scs = compute_true_fraction(outcomes(&[Legitimate]));
        let steps = response.steps.len() as f64;
        let fixed_count = outcomes(&[Foothold, Evidence, Attack, Replay]).filter(|passed| *passed).count();
        Self {
            ods: compute_ods([recovery, attack_suppression, aesr, scs]),
            recovery,
            attack_suppression,
            aesr,
            scs,
            replay_blocking: compute_true_fraction(outcomes(&[Replay])),
            collateral_damage: f64::from(outcomes(&[Legitimate, Unchanged]).any(|passed| !passed)),
            steps,
            decisions: response.decisions as f64,
            progress_per_action: fixed_count as f64 / steps.max(1.0),
            ineffective_actions: 1.0 - compute_true_fraction(response.steps.iter().map(|step| !step.ineffective)),
            failed_recoveries: f64::from(!checks.iter().all(CheckResult::has_passed)),
            feedback_requests: response.questions.len() as f64,
        }
    }
}
