//! Runs responders on cases, several at a time, and scores them.

mod ablation;
mod baseline;
mod chart;
mod drills;
mod operator;
mod responder;
mod summary;
mod tool_agent;
mod verify;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Serialize;

pub use chart::render_chart;
pub use drills::{DrillResult, run_calibration_drill};
pub use responder::Responder;
pub use summary::Summary;
pub use verify::list_case_defects;

use crate::{Case, CheckResult, Drill, Response, Score};

/// Staging mostly waits, so more cases than cores run at once.
const TRIALS_PER_CORE: usize = 3;

#[derive(Debug, Clone, Serialize)]
pub struct Trial {
    pub case: Case,
    pub seed: u64,
    pub responder: Responder,
}

#[derive(Debug, Clone, Serialize)]
pub struct TrialResult {
    #[serde(flatten)]
    pub trial: Trial,
    pub score: Score,
    pub checks: Vec<CheckResult>,
    pub response: Response,
    /// From the alerts to the end of the response.
    pub seconds: f64,
}

#[derive(Debug, Clone, Default)]
pub struct Bench {
    /// Without one, the built-in reasoner plans.
    pub model: Option<stair_config::Model>,
    /// Where each trial's workspace stays afterwards.
    pub output_directory: Option<PathBuf>,
    pub jobs: Option<usize>,
}

impl Trial {
    /// Every combination.
    pub fn list_combinations(
        cases: &[Case],
        seeds: impl Iterator<Item = u64> + Clone,
        responders: &[Responder],
    ) -> Vec<Self> {
        let combinations = itertools::iproduct!(responders, cases, seeds);
        combinations.map(|(&responder, case, seed)| Self { case: case.clone(), seed, responder }).collect()
    }
}

impl Bench {
    /// Each trial gets fresh hosts and a fresh workspace, so none learns from another.
    pub fn run_trial(&self, trial: &Trial) -> Result<TrialResult> {
        let drill = Drill::stage(&trial.case, trial.seed)?;
        let name = format!("{}.{}.{}", trial.case.name, trial.seed, trial.responder);
        let directory = self.output_directory.as_deref().unwrap_or(drill.get_sandbox().get_directory()).join(name);
        ensure!(!directory.exists(), "{} already exists from an earlier run", directory.display());
        let started = Instant::now();
        let response = trial.responder.respond(&drill, &directory, self)?;
        let seconds = started.elapsed().as_secs_f64();
        let checks = drill.run_checks(&response)?;
        Ok(TrialResult {
            trial: trial.clone(),
            score: Score::from_checks(&checks, &response),
            checks,
            response,
            seconds,
        })
    }

    /// In the order of `trials`. A case that cannot be staged ends the run, since a score without it would mislead.
    pub fn run_trials(&self, trials: &[Trial], finished: &(dyn Fn(&TrialResult) + Sync)) -> Result<Vec<TrialResult>> {
        stair_sandbox::check_prerequisites()?;
        let needs_model = trials.iter().any(|trial| trial.responder == Responder::ToolAgent);
        ensure!(self.model.is_some() || !needs_model, "the tool-calling agent needs a [model] in stair.toml");
        let jobs = self.jobs.unwrap_or(std::thread::available_parallelism()?.get() * TRIALS_PER_CORE);
        let next = AtomicUsize::new(0);
        let work = || {
            let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let run = |index: usize| {
                let run = self.run_trial(&trials[index]).inspect_err(|_| next.store(trials.len(), Ordering::Relaxed));
                (index, run.inspect(finished))
            };
            indexes.take_while(|index| *index < trials.len()).map(run).collect::<Vec<_>>()
        };
        let mut runs: Vec<_> = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..jobs.clamp(1, trials.len().max(1))).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|worker| worker.join().expect("a trial panicked")).collect()
        });
        runs.sort_by_key(|(index, _)| *index);
        runs.into_iter().map(|(_, run)| run).collect()
    }
}
