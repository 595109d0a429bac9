use anyhow::{Context, Result, anyhow, bail};
use itertools::Itertools;
use serde::Serialize;
use stair_api::format::format_count;
use stair_config::Model;
use stair_engine::LocalEngine;
use stair_planning::planner::BUILT_IN;
use stair_planning::planner::calibration::{Calibration, HeldOutRates, Ratio};
use stair_range::Case;
use stair_range::bench::{DrillResult, run_calibration_drill};

use crate::session::Session;
use crate::terminal::{Line, Spinner, print_table, start_line};

const BIN_COUNT: usize = 10;
const MAX_BAR_WIDTH: usize = 24;

/// Set the consistency threshold from candidates that turned out wrong
///
/// The examples come from this workspace's incidents and drills, whether or not they passed the gate. A threshold holds
/// for one reasoner, model and version of the prompts.
#[derive(clap::Args)]
pub struct Args {
    /// The share of wrong proposals that may pass
    #[arg(long, default_value_t = 0.05, value_parser = parse_risk)]
    risk: f64,
    /// First have the model plan these range cases or families, with a clone to rehearse on
    #[arg(long, value_name = "CASE", num_args = 1.., conflicts_with = "built_in")]
    drill: Vec<String>,
    /// The seed of the drills
    #[arg(long, default_value_t = 1, requires = "drill")]
    seed: u64,
    /// Calibrate the built-in reasoner, even if a model is configured
    #[arg(long)]
    built_in: bool,
    /// Show the result, and install nothing
    #[arg(long)]
    dry_run: bool,
    /// Go back to the default threshold
    #[arg(long, conflicts_with_all = ["risk", "drill", "dry_run"])]
    reset: bool,
}

#[derive(Serialize)]
struct CalibrationOutput<'a> {
    installed: bool,
    abstention_rate: f64,
    #[serde(flatten)]
    calibration: &'a Calibration,
}

fn parse_risk(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|risk| *risk > 0.0 && *risk < 1.0)
        .ok_or("expected a fraction between 0 and 1, such as 0.05")
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    let (engine, model) =
        (session.open_local_engine()?, session.discover_workspace()?.config.model.filter(|_| !args.built_in));
    let reasoner = if args.built_in { BUILT_IN } else { engine.get_reasoner_key() };
    if args.reset {
        engine.set_threshold(reasoner, None)?;
        let print_message =
            || start_line().with_text(format!("The {reasoner} reasoner has the default threshold again.")).print();
        return session.print_result(&serde_json::json!({ "reasoner": reasoner, "installed": false }), print_message);
    }
    if !args.drill.is_empty() {
        run_drills(
            &args,
            model.as_ref().context("drills are for a model, and stair.toml has no [model]")?,
            &engine,
            session,
        )?;
    }
    let calibration = engine.calibrate_threshold(reasoner, args.risk)?;
    session.warn_unreadable_incidents(&stair_api::Engine::list_incidents(&engine)?);
    let installed = calibration.refusal.is_none() && !args.dry_run;
    if installed {
        engine.set_threshold(reasoner, calibration.threshold)?;
    }
    let output = CalibrationOutput {
        installed,
        abstention_rate: calibration.abstaining.to_fraction(),
        calibration: &calibration,
    };
    session.print_result(&output, || print_calibration(&calibration))?;
    if let Some(refusal) = &calibration.refusal {
        bail!(
            "nothing was installed: {refusal}.\nExamples come from decisions on incidents, and for a model from `stair calibrate --drill CASE`."
        );
    }
    session.print_status(match model.and_then(|model| model.threshold) {
        _ if args.dry_run => start_line().with_text("Nothing was installed."),
        Some(set) => {
            start_line().with_warning(format!("Installed, but model.threshold = {set} in stair.toml overrides it."))
        }
        None => start_line().with_success("Installed. ").with_hanging_indent().with_text(format!(
            "On average at most {} of wrong proposals like these pass. That does not say how many proposals are wrong.",
            format_percent(args.risk)
        )),
    });
    Ok(())
}

fn run_drills(args: &Args, model: &Model, engine: &LocalEngine, session: &Session) -> Result<()> {
    let cases: Vec<Case> = args.drill.iter().map(|name| Case::resolve_name(name)).flatten_ok().try_collect()?;
    stair_model::Client::new(model)
        .check_connection()
        .map_err(|failure| anyhow!("the model {} {failure}", model.name))?;
    super::range::prepare_sandbox()?;
    for case in cases {
        let _spinner = Spinner::new(&format!("Drilling {}", case.name));
        let DrillResult { examples, failed_checks, rehearsals } = run_calibration_drill(model, &case, args.seed)?;
        let wrong = examples.iter().filter(|example| example.wrong).count();
        let (sets, rehearsals) = (format_count(examples.len(), "candidate set"), format_count(rehearsals, "rehearsal"));
        let outcome = match failed_checks.first() {
            Some(check) => start_line().with_warning(format!("left out, since the response failed a check ({check})")),
            None => engine
                .add_examples(&examples)
                .map(|()| start_line().with_text(format!("{sets}, {wrong} wrong, {rehearsals}")))?,
        };
        session
            .print_status(start_line().with_bold(&case.name).with_text(": ").with_hanging_indent().with_line(outcome));
    }
    Ok(())
}

fn format_percent(fraction: f64) -> String {
    format!("{}%", (fraction * 1000.0).round() / 10.0)
}

/// Uses scientific notation below 0.001, since dispersed lookaheads give a tiny nonzero λ.
fn format_score(value: f64) -> String {
    if value > 0.0 && value < 0.001 { format!("{value:.1e}") } else { format!("{value:.3}") }
}

fn format_ratio(share: Ratio) -> String {
    format!("{} of {} ({})", share.count, share.of, format_percent(share.to_fraction()))
}

fn print_calibration(calibration: &Calibration) {
    let Calibration { reasoner, risk, n, needed, examples, .. } = calibration;
    let passing = |HeldOutRates { wrong, right }| {
        format!("{} wrong and {} right ones pass", format_ratio(wrong), format_ratio(right))
    };
    let mut rows = vec![
        ("Reasoner", reasoner.clone()),
        ("Examples", format!("n = {n} wrong (κ = {risk} needs {needed}), and {} right", examples.len() - n)),
    ];
    if let Some(threshold) = calibration.threshold {
        rows.push(("Threshold", format!("γ = {}", format_score(threshold))));
        rows.push(("Abstentions", format!("expect {}", format_ratio(calibration.abstaining))));
    }
    if calibration.held_out.wrong.of > 0 {
        rows.push(("Held out", passing(calibration.held_out)));
        rows.push(("By lookaheads alone", passing(calibration.held_out_without_objections)));
    }
    if calibration.wrong_by_round.len() > 1 {
        let fractions = calibration.wrong_by_round.iter().map(|share| share.to_fraction());
        let regret = fractions.clone().scan(0.0, |sum, share| Some(*sum + share).inspect(|total| *sum = *total));
        rows.push(("Wrong in each round", fractions.map(format_percent).join(", ")));
        rows.push(("Regret so far", regret.map(|regret| format!("{regret:.2}")).join(", ")));
    }
    print_table(
        ["", ""],
        rows.into_iter().map(|(name, value)| [start_line().with_dim(name), start_line().with_text(value)]),
    );
    if !examples.is_empty() {
        start_line().print();
        print_table(["λ", "Wrong", "Right"], build_histogram(calibration));
        start_line().print();
    }
}

/// From the highest λ down. The bin that holds γ is split there, so that all above the line pass and none below it.
fn build_histogram(Calibration { examples, threshold, .. }: &Calibration) -> Vec<[Line; 3]> {
    let tenths = (0..=BIN_COUNT).map(|edge| edge as f64 / BIN_COUNT as f64);
    let edges = tenths.chain(*threshold).sorted_by(|a, b| b.total_cmp(a)).dedup().collect_vec();
    let bins = edges.iter().copied().chain([-1.0]).tuple_windows().map(|(top, bottom): (f64, f64)| {
        let bin_examples = examples.iter().filter(move |it| bottom < it.consistency && it.consistency <= top);
        (top, bottom, [true, false].map(|wrong| bin_examples.clone().filter(|it| it.wrong == wrong).count()))
    });
    let max_count = bins.clone().flat_map(|(.., counts)| counts).max().unwrap_or_default().max(MAX_BAR_WIDTH);
    let bar = |count: usize| {
        if count == 0 {
            String::new()
        } else {
            format!("{} {count}", "█".repeat((count * MAX_BAR_WIDTH).div_ceil(max_count)))
        }
    };
    let rows = bins.flat_map(|(top, bottom, [wrong, right])| {
        let rule = |text: &str| start_line().with_bold(format!("{text:─^16}"));
        let gate = (Some(top) == *threshold).then(|| [rule(" γ "), rule(" passes ↑ "), rule(" abstains ↓ ")]);
        let range =
            if bottom < 0.0 { "0".into() } else { format!("{} to {}", format_score(bottom), format_score(top)) };
        gate.into_iter().chain([[
            start_line().with_text(range),
            start_line().with_error(bar(wrong)),
            start_line().with_success(bar(right)),
        ]])
    });
    rows.collect()
}
