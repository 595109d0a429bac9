use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use stair_api::{IncidentId, IngestDestination};
use stair_config::{CONFIG_FILE, Workspace};
use stair_range::{Case, CheckResult, Drill, Response, sandbox};

use super::range::{prepare_sandbox, print_score};
use crate::responder::{ApprovalMode, Responder};
use crate::session::Session;
use crate::terminal::{Spinner, start_line};
use crate::views;

const DEMO_DIRECTORY: &str = "demo";

/// A recorded log of the default case.
const BUNDLED_LOG: &str = include_str!("../../../range/demo/auth.log");

/// Stage an intrusion on sandboxed hosts, respond to it, and replay the attack
#[derive(clap::Args)]
pub struct Args {
    /// One of `stair range list`
    #[arg(default_value = "guessed-password-1")]
    case: String,
    /// The seed that names, paths, addresses and payloads come from [default: a new one each time]
    #[arg(long)]
    seed: Option<u64>,
    /// Ask before each change, as in a real incident
    #[arg(long)]
    ask: bool,
    /// Stage nothing, and walk a bundled incident with manual steps
    #[arg(long, conflicts_with_all = ["case", "seed"])]
    no_range: bool,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    let case = Case::find(&args.case)?;
    let approvals = if args.ask { ApprovalMode::Ask } else { ApprovalMode::All };
    let skip_reason = if args.no_range { Some("--no-range was given".into()) } else { probe_sandbox_error() };
    let is_first = !Path::new(DEMO_DIRECTORY).exists();
    let directory = create_demo_directory()?;
    let (responder, id, checks) = match &skip_reason {
        Some(skip_reason) => run_recorded_incident(skip_reason, &directory, approvals, session)?,
        None => {
            let seed = args.seed.unwrap_or(jiff::Timestamp::now().as_millisecond().unsigned_abs() % 10_000);
            stage_and_respond(&case, seed, &directory, approvals, session)?
        }
    };
    let report = directory.join("report.md");
    fs::write(&report, stair_report::render_markdown(&*responder.engine.get_incident(id)?))?;
    let notebook = responder.refresh_notebook(id);
    drop(responder);
    restore_ownership(if is_first { Path::new(DEMO_DIRECTORY) } else { &directory })?;

    let output = json!({ "id": id, "notebook": notebook, "report": report, "checks": checks, "obstacle": skip_reason });
    session.print_result(&output, || {
        start_line().print();
        notebook.iter().for_each(|path| start_line().with_dim("Notebook: ").with_text(path.display()).print());
        start_line().with_dim("Report:   ").with_text(report.display()).print();
        start_line().with_dim("More:     ").with_code(format!("stair -C {} show {id}", directory.display())).print();
    })?;
    let failed = checks.iter().filter(|check| !check.has_passed()).count();
    ensure!(failed == 0, "{failed} of {} checks failed", checks.len());
    Ok(())
}

fn probe_sandbox_error() -> Option<String> {
    prepare_sandbox()
        .and_then(|()| sandbox::Sandbox::start()?.create_host("trial", &["10.0.0.10"], &[]))
        .err()
        .map(|e| format!("{e:#}"))
}

/// `demo/1`, `demo/2` and so on, so that nothing is overwritten.
fn create_demo_directory() -> Result<PathBuf> {
    let mut directories = (1..).map(|number| Path::new(DEMO_DIRECTORY).join(number.to_string()));
    let directory =
        std::path::absolute(directories.find(|directory| !directory.exists()).expect("the range is unbounded"))?;
    fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
    Ok(directory)
}

type DemoOutcome<'a> = (Responder<'a>, IncidentId, Vec<CheckResult>);

fn stage_and_respond<'a>(
    case: &Case,
    seed: u64,
    directory: &Path,
    approvals: ApprovalMode,
    session: &'a Session,
) -> Result<DemoOutcome<'a>> {
    print_heading("The intrusion", session);
    session.print_status(
        start_line().with_hanging_indent().with_text(&case.summary).with_dim(format!(" ({}, seed {seed}).", case.name)),
    );
    session.print_status(
        start_line()
            .with_hanging_indent()
            .with_dim("The hosts are real, in namespaces with no route out. Stair sees only the alerts."),
    );
    let spinner = Spinner::new("Staging");
    let drill = Drill::stage_with_progress(case, seed, &mut |text| {
        session.print_status(views::start_bullet().with_text(text))
    })?;
    drop(spinner);

    let (responder, id) = respond_to_alerts(directory, &drill.write_workspace(directory)?, approvals, session)?;

    print_heading("The attack again, and the hidden checks", session);
    let spinner = Spinner::new("Replaying the attack");
    let response = Response::from_incident(&*responder.engine, id)?;
    let checks = drill.run_checks(&response)?;
    drop(spinner);
    print_score(&checks, &response, session);
    Ok((responder, id, checks))
}

fn run_recorded_incident<'a>(
    skip_reason: &str,
    directory: &Path,
    approvals: ApprovalMode,
    session: &'a Session,
) -> Result<DemoOutcome<'a>> {
    session.print_status(
        start_line().with_hanging_indent().with_warning("No hosts are staged: ").with_text(skip_reason).with_text("."),
    );
    session.print_status(start_line().with_hanging_indent().with_text(
        "This is a recorded incident instead. With no host to reach, Stair gives each step as instructions for a person.",
    ));
    let log = directory.join("auth.log");
    fs::write(&log, BUNDLED_LOG)?;
    fs::write(directory.join(CONFIG_FILE), "")?;
    let (responder, id) = respond_to_alerts(directory, &[log], approvals, session)?;
    Ok((responder, id, Vec::new()))
}

fn respond_to_alerts<'a>(
    directory: &Path,
    alerts: &[PathBuf],
    approvals: ApprovalMode,
    session: &'a Session,
) -> Result<(Responder<'a>, IncidentId)> {
    print_heading("The alerts", session);
    let workspace = Workspace::discover(directory)?;
    let engine = stair_server::connect_engine(&workspace)?;
    let responder = Responder::new(session, workspace, engine);
    let id = responder.ingest_files(IngestDestination::New, alerts)?.ingested.id;
    responder.run_response_loop(id, approvals)?;
    Ok((responder, id))
}

fn print_heading(text: &str, session: &Session) {
    if !session.json {
        views::print_heading(text);
    }
}

/// Under sudo, changes the owner of `directory` to `SUDO_UID:SUDO_GID`, recursively.
fn restore_ownership(directory: &Path) -> Result<()> {
    let (Ok(user), Ok(group)) = (std::env::var("SUDO_UID"), std::env::var("SUDO_GID")) else { return Ok(()) };
    // `sudo -u` sets both variables too, but only root can change a file's owner.
    if !rustix::process::geteuid().is_root() {
        return Ok(());
    }
    let owner = format!("{user}:{group}");
    let status = std::process::Command::new("chown").args(["-hR", &owner]).arg(directory).status()?;
    ensure!(status.success(), "cannot change the owner of {} to {owner}", directory.display());
    Ok(())
}
