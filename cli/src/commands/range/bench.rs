use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::json;
use stair_range::Score;
use stair_range::bench::{Bench, Responder, Summary, TrialResult, render_chart};
use stair_range::case::Complexity;

use super::TrialArgs;
use crate::session::Session;
use crate::terminal::{Line, print_table, start_line};

const MAX_BAR_WIDTH: f64 = 20.0;

/// Score Stair on the cases, with the reasoner that stair.toml configures
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trials: TrialArgs,
    /// Also score Stair with each of its parts taken out, and the baselines
    #[arg(long, conflicts_with = "responders")]
    compare: bool,
    /// Score these instead
    #[arg(long, value_delimiter = ',', default_value = "stair", value_parser = super::build_responder_parser())]
    responders: Vec<Responder>,
    /// Write a chart of the scores here, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    let model = session.discover_workspace()?.config.model;
    let responders = if args.compare { Responder::list_compared(model.is_some()) } else { args.responders };
    let responders: Vec<_> = responders.into_iter().unique().collect();
    let started = Instant::now();
    let report = |TrialResult { trial, score, .. }: &TrialResult| {
        let mark = if score.failed_recoveries > 0.0 {
            start_line().with_error("✗")
        } else {
            start_line().with_success("✓")
        };
        session.print_status(
            mark.with_text(format!(" {:.3} {}", score.ods, trial.case.name)).with_dim(format!("  {}", trial.responder)),
        );
    };
    let runs = args.trials.run(&responders, Bench { model, ..Bench::default() }, &report)?;
    let (summaries, seconds) = (Summary::summarize_runs(&runs), started.elapsed().as_secs());
    let cases = runs.iter().map(|run| &run.trial.case.name).unique().count();
    let output = json!({
        "cases": cases, "score": summaries[0].score.ods, "seconds": seconds, "responders": summaries, "runs": runs,
    });
    session.print_result(&output, || {
        print_tables(&summaries);
        start_line()
            .with_dim(format!("{cases} cases of Stair's own range in {seconds} s. "))
            .with_code("stair range run CASE")
            .with_dim(" explains a miss.")
            .print();
    })?;
    let Some(path) = args.chart else { return Ok(()) };
    std::fs::write(&path, render_chart(&summaries)).with_context(|| format!("cannot write {}", path.display()))
}

fn print_tables(summaries: &[Summary]) {
    let share = |value: f64| start_line().with_text(format!("{value:.3}"));
    let count = |value: f64| start_line().with_text(format!("{value:.1}"));
    let ods = |score: Option<&Score>| score.map_or(start_line().with_dim("-"), |score| share(score.ods));
    let bar = |value: f64| start_line().with_code("█".repeat((value * MAX_BAR_WIDTH).round() as usize));
    print_summary_table(
        summaries,
        ["", "ODS", "Recovery", "AttackSup", "AESR", "SCS", ""],
        |title, Summary { score, .. }| {
            let [a, b, c, d, e] =
                [score.ods, score.recovery, score.attack_suppression, score.aesr, score.scs].map(share);
            [title, a, b, c, d, e, bar(score.ods)]
        },
    );
    print_summary_table(
        summaries,
        ["", "Replays blocked", "Collateral", "Failed", "Steps", "Decisions", "Questions", "Progress", "Ineffective"],
        |title, Summary { score, .. }| {
            let [a, b, c] = [score.replay_blocking, score.collateral_damage, score.failed_recoveries].map(share);
            let [d, e, f] = [score.steps, score.decisions, score.feedback_requests].map(count);
            [title, a, b, c, d, e, f, share(score.progress_per_action), share(score.ineffective_actions)]
        },
    );
    print_summary_table(
        summaries,
        ["ODS", "Low", "Medium", "High", "Loss", "Seen families", "Unseen"],
        |title, summary| {
            let [low, medium, high] = [Complexity::Low, Complexity::Medium, Complexity::High]
                .map(|tier| ods(summary.by_complexity.get(&tier)));
            let loss = summary
                .complexity_loss
                .map_or(start_line().with_dim("-"), |loss| start_line().with_text(format!("{:.1}%", loss * 100.0)));
            [title, low, medium, high, loss, ods(summary.seen.as_ref()), ods(summary.unseen.as_ref())]
        },
    );
    start_line().print();
}

fn print_summary_table<const N: usize>(
    summaries: &[Summary],
    headings: [&str; N],
    row: impl Fn(Line, &Summary) -> [Line; N],
) {
    start_line().print();
    print_table(
        headings,
        summaries.iter().map(|summary| row(start_line().with_bold(summary.responder.get_title()), summary)),
    );
}
