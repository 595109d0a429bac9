mod bench;
mod list;
mod run;
mod up;
mod verify;

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use stair_range::bench::{Bench, Responder, Trial, TrialResult};
use stair_range::case::Split;
use stair_range::{Case, CheckResult, Response, Score, sandbox};

use crate::session::Session;
use crate::terminal::{self, Line, Spinner, start_line};

/// Stage intrusions on sandboxed hosts, and score responses to them
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: RangeSubcommand,
}

#[derive(clap::Subcommand)]
enum RangeSubcommand {
    List(list::Args),
    Up(up::Args),
    Run(run::Args),
    Bench(bench::Args),
    Verify(verify::Args),
    /// Print the scripts and checks that a case and a seed make
    Playbook {
        case: String,
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
}

pub fn run(Args { action }: Args, session: &Session) -> Result<()> {
    match action {
        RangeSubcommand::List(args) => list::run(args, session),
        RangeSubcommand::Up(args) => up::run(args, session),
        RangeSubcommand::Run(args) => run::run(args, session),
        RangeSubcommand::Bench(args) => bench::run(args, session),
        RangeSubcommand::Verify(args) => verify::run(args, session),
        RangeSubcommand::Playbook { case, seed } => {
            let text = Case::find(&case)?.render_text(seed)?;
            let lines = text.lines().filter(|text| !text.is_empty());
            session.print_result(&text, || lines.for_each(|text| terminal::start_line().with_text(text).print()))
        }
    }
}

#[derive(clap::Args)]
struct CaseSelection {
    /// Cases, families, or your own .case files [default: all built-in cases]
    cases: Vec<String>,
    /// Only the cases of this split: train or test
    #[arg(long)]
    split: Option<Split>,
}

impl CaseSelection {
    fn load_cases(&self) -> Result<Vec<Case>> {
        let mut cases = match self.cases.as_slice() {
            [] => Case::list_built_in()?,
            names => names.iter().map(|name| Case::resolve_name(name)).collect::<Result<Vec<_>>>()?.concat(),
        };
        cases.retain(|case| self.split.is_none_or(|split| case.split == split));
        ensure!(!cases.is_empty(), "no selected case matches --split");
        Ok(cases.into_iter().unique_by(|case| case.name.clone()).collect())
    }
}

#[derive(clap::Args)]
struct TrialArgs {
    #[command(flatten)]
    selection: CaseSelection,
    /// The seed that names, paths, addresses and payloads come from
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// Run each case with this many seeds, counting up from --seed
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    seeds: u32,
    /// How many cases run at once [default: three per core]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=64))]
    jobs: Option<u16>,
}

impl TrialArgs {
    fn run(
        &self,
        responders: &[Responder],
        bench: Bench,
        finished: &(dyn Fn(&TrialResult) + Sync),
    ) -> Result<Vec<TrialResult>> {
        let seeds = u64::from(self.seed)..u64::from(self.seed) + u64::from(self.seeds);
        let trials = Trial::list_combinations(&self.selection.load_cases()?, seeds, responders);
        prepare_sandbox()?;
        let progress = |done: usize| format!("{done} of {} runs done", trials.len());
        let (spinner, done) = (Spinner::new(&progress(0)), AtomicUsize::new(0));
        Bench { jobs: self.jobs.map(Into::into), ..bench }.run_trials(&trials, &|run| {
            finished(run);
            spinner.set_message(&progress(done.fetch_add(1, Ordering::Relaxed) + 1));
        })
    }
}

/// Checks the sandbox's prerequisites, and builds the host image on first use.
pub(super) fn prepare_sandbox() -> Result<()> {
    sandbox::check_prerequisites()?;
    if !sandbox::image::is_built() {
        start_line()
            .with_dim(format!("Building the hosts' Debian image in {}, once.", sandbox::image::CACHE_DIRECTORY))
            .eprint();
        let _spinner = Spinner::new("Downloading and unpacking packages");
        sandbox::image::ensure_built()?;
    }
    Ok(())
}

pub(super) fn print_score(checks: &[CheckResult], response: &Response, session: &Session) {
    checks.iter().for_each(|check| session.print_status(format_check(check)));
    session.print_status(
        start_line().with_bold(format!("Overall defence score: {:.3}", Score::from_checks(checks, response).ods)),
    );
}

fn format_check(check: &CheckResult) -> Line {
    let mark = if check.has_passed() { start_line().with_success("  ✓ ") } else { start_line().with_error("  ✗ ") };
    mark.with_dim(format!("{:11}", check.kind.to_string()))
        .with_hanging_indent()
        .with_text(&check.subject)
        .with_text(": ")
        .with_bold(check.get_verdict())
}

/// Lists the names in the help and in errors.
fn build_responder_parser() -> impl TypedValueParser<Value = Responder> {
    PossibleValuesParser::new(Responder::list_names()).try_map(|name| name.parse())
}
