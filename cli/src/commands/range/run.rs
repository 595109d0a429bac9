use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use stair_range::bench::{Bench, Responder, TrialResult};

use super::{TrialArgs, format_check};
use crate::session::Session;
use crate::terminal::start_line;

/// Stage cases, respond to each, and show what the hidden checks found. Fails unless every check passes
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trials: TrialArgs,
    /// Stair, or another of the benchmark's responders
    #[arg(long, default_value = "stair", value_parser = super::build_responder_parser())]
    responder: Responder,
    /// Keep each run's workspace in this directory, for `stair show` and `stair report`
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    /// Show every step and check, also of a run that passes
    #[arg(long, short)]
    verbose: bool,
}

pub fn run(Args { trials, responder, keep, verbose }: Args, session: &Session) -> Result<()> {
    let bench = Bench { model: session.discover_workspace()?.config.model, output_directory: keep, jobs: None };
    let output_lock = Mutex::new(());
    let runs = trials.run(&[responder], bench, &|run| {
        let _guard = output_lock.lock();
        print_run(run, verbose, session)
    })?;
    let failed = runs.iter().filter(|run| run.score.failed_recoveries > 0.0).count();
    session.print_result(&runs, || {
        start_line().with_text(format!("{} passed, {failed} failed", runs.len() - failed)).print()
    })?;
    ensure!(failed == 0, "{failed} of {} runs failed a check", runs.len());
    Ok(())
}

fn print_run(TrialResult { trial, score, checks, response, seconds }: &TrialResult, verbose: bool, session: &Session) {
    let failed = score.failed_recoveries > 0.0;
    let mark = if failed { start_line().with_error("✗ ") } else { start_line().with_success("✓ ") };
    session.print_status(mark.with_bold(&trial.case.name).with_text(format!(
        " seed {}: ODS {:.3}, {} steps, {} decisions, {seconds:.1} s. {}",
        trial.seed, score.ods, score.steps, score.decisions, response.ending
    )));
    for step in response.steps.iter().filter(|step| verbose || failed || !step.succeeded) {
        let mark = if step.succeeded { start_line().with_dim("  · ") } else { start_line().with_warning("  ! ") };
        session.print_status(mark.with_hanging_indent().with_text(&step.title).with_dim(format!("  {}", step.result)));
    }
    for question in &response.questions {
        session.print_status(start_line().with_warning("  ? ").with_hanging_indent().with_text(question));
    }
    checks
        .iter()
        .filter(|check| verbose || !check.has_passed())
        .for_each(|check| session.print_status(format_check(check)));
}
