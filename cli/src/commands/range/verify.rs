use anyhow::{Result, ensure};
use stair_range::bench::{Bench, Responder, TrialResult, list_case_defects};

use super::TrialArgs;
use crate::session::Session;
use crate::terminal::start_line;

/// Test cases themselves: the reference response must pass every check, and doing nothing must fail the intrusion's
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trials: TrialArgs,
}

pub fn run(Args { trials }: Args, session: &Session) -> Result<()> {
    let describe = |run: &TrialResult| {
        let trial = &run.trial;
        let run_label = format!("{}, seed {}, after {}", trial.case.name, trial.seed, trial.responder);
        list_case_defects(run).into_iter().map(move |fault| format!("{run_label}: {fault}"))
    };
    let report = |run: &TrialResult| {
        describe(run).for_each(|fault| {
            session.print_status(start_line().with_error("✗ ").with_hanging_indent().with_text(fault))
        })
    };
    let runs = trials.run(&[Responder::Nothing, Responder::Reference], Bench::default(), &report)?;
    let failures: Vec<_> = runs.iter().flat_map(describe).collect();
    let checks: usize = runs.iter().map(|run| run.checks.len()).sum();
    session.print_result(&serde_json::json!({ "runs": runs.len(), "checks": checks, "faults": failures }), || {
        start_line().with_text(format!("{} runs, {checks} checks, {} faults", runs.len(), failures.len())).print()
    })?;
    ensure!(failures.is_empty(), "case verification found {} faults", failures.len());
    Ok(())
}
