//! Wraps the engine with progress output, signal handling and notebook updates.

mod interrupt;
mod progress;
mod prompts;
mod run_loop;

use std::cell::Cell;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use anyhow::{Result, bail};
use stair_api::*;
use stair_config::Workspace;

use self::interrupt::InterruptGuard;
use self::progress::ProgressReporter;
pub use self::run_loop::ApprovalMode;
use crate::session::Session;
use crate::terminal::{Spinner, start_line};
use crate::views;
use crate::views::decision::DetailLevel;

const POLL_INTERVAL: Duration = Duration::from_millis(80);

pub struct Responder<'a> {
    session: &'a Session,
    workspace: Workspace,
    pub engine: Arc<dyn Engine>,
    /// The stage whose heading was printed last.
    last_printed_stage: Cell<Option<Stage>>,
}

impl<'a> Responder<'a> {
    pub fn new(session: &'a Session, workspace: Workspace, engine: Arc<dyn Engine>) -> Self {
        Self { session, workspace, engine, last_printed_stage: Cell::new(None) }
    }

    pub fn connect(session: &'a Session) -> Result<Self> {
        let workspace = session.discover_workspace()?;
        let engine = stair_server::connect_engine(&workspace)?;
        Ok(Self::new(session, workspace, engine))
    }

    /// Ingests `files` into `destination`, and prints the record counts and the incident summary.
    pub fn ingest_files(&self, destination: IngestDestination, files: &[PathBuf]) -> Result<IngestOutput> {
        let pasting = files.iter().any(|file| file.as_os_str() == "-") && std::io::stdin().is_terminal();
        if pasting {
            start_line().with_dim("Paste the alert or log, then press Ctrl-D on an empty line.").eprint();
        }
        let sources = stair_intake::open_sources(files)?;
        let names = format::format_list(sources.iter().map(|source| &source.name));
        // The spinner would overwrite pasted input.
        let spinner = (!pasting).then(|| Spinner::new(&format!("Reading {names}")));
        let counted = |EvidenceSource { name, reader }| match &spinner {
            Some(spinner) => EvidenceSource { name, reader: spinner.wrap_reader(reader) },
            None => EvidenceSource { name, reader },
        };
        let sources = sources.into_iter().map(counted).collect();
        let ingested = self.engine.ingest_sources(&self.session.get_actor(), destination, sources)?;
        let Some(ingested) = ingested.into_iter().next() else { bail!("the input holds no records") };
        let incident = self.engine.get_incident(ingested.id)?;
        let notebook = self.write_notebook(&incident);
        drop(spinner);
        views::incident::print_ingest_warnings(&ingested);
        if !self.session.json {
            views::incident::print_ingested(&ingested, &incident);
        }
        Ok(IngestOutput { ingested, notebook })
    }

    /// Submits `command` and prints its actions as they run. Ctrl-C cancels it after the current step.
    pub fn submit_command(&self, command: Command) -> Result<Outcome> {
        let incident = command.get_incident_id();
        let mut progress = ProgressReporter::new(self, &command)?;
        let request = Request::new(self.session.get_actor(), command);
        let (id, engine) = (request.id.clone(), &self.engine);

        let interrupts = InterruptGuard::install()?;
        let mut cancelled = false;
        let outcome = std::thread::scope(|scope| {
            let (sender, finished) = mpsc::channel::<()>();
            let worker = scope.spawn(move || {
                let _completion_guard = sender;
                engine.submit_request(request)
            });
            while finished.recv_timeout(POLL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                if interrupts.is_interrupted() {
                    if !std::mem::replace(&mut cancelled, true) {
                        start_line()
                            .with_warning("Stopping after the current step. Ctrl-C again quits at once.")
                            .eprint();
                    }
                    // Repeated, since a request that has not begun cannot be cancelled yet.
                    let _ = engine.cancel_request(&id);
                }
                progress.show_pending_events();
            }
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        progress.show_pending_events();
        self.refresh_notebook(incident);
        if interrupts.is_interrupted() {
            bail!(ErrorKind::Cancelled.error(format!("interrupted; `stair run {incident}` goes on from here")));
        }
        Ok(outcome?)
    }

    /// Submits `command` and prints its outcome. Returns an error if an action failed.
    pub fn submit_and_print(&self, command: Command) -> Result<()> {
        let id = command.get_incident_id();
        let undoing = matches!(command, Command::Undo { .. });
        let extending = matches!(command, Command::Extend { .. });
        let outcome = self.submit_command(command)?;
        let incident = self.engine.get_incident(id)?;
        self.session.print_result(&outcome, || {
            match &outcome {
                Outcome::Planned(plan) => self.print_plan(plan),
                Outcome::Heard(note) => views::decision::print_note(id, note),
                Outcome::Recorded { message } => start_line().with_text(message).print(),
                Outcome::Acted { actions } if actions.is_empty() => {
                    start_line().with_text("There was nothing to do.").print()
                }
                Outcome::Acted { actions } if extending => views::action::print_changes(actions.iter()),
                Outcome::Acted { actions } if undoing => {
                    actions.iter().filter(|it| it.is_pending_manual_step()).for_each(views::action::print_instructions);
                }
                Outcome::Acted { .. } => {}
            }
            views::incident::print_next_commands(&incident);
        })?;
        let Outcome::Acted { actions } = outcome else { return Ok(()) };
        let has_failed = |action: &&Action| match action.status {
            _ if undoing => action.in_force,
            ActionStatus::Failed | ActionStatus::Reverted | ActionStatus::Unknown => true,
            _ => false,
        };
        ensure_no_failed_actions(actions.iter().filter(has_failed))
    }

    fn print_plan(&self, plan: &Plan) {
        match (&plan.proposal, &plan.question) {
            (Some(proposal), _) => self.print_proposal(proposal, DetailLevel::Approval),
            (None, Some(question)) => views::decision::print_question(question),
            (None, None) => start_line()
                .with_hanging_indent()
                .with_text(plan.message.as_deref().unwrap_or("Nothing is left to do."))
                .print(),
        }
    }

    pub fn print_proposal(&self, proposal: &Proposal, detail: DetailLevel) {
        self.enter_stage(proposal.deliberation.stage);
        if !self.session.json {
            views::decision::print_proposal(proposal, detail);
        }
    }

    fn enter_stage(&self, stage: Stage) {
        if self.last_printed_stage.replace(Some(stage)) != Some(stage) {
            self.session.print_status(start_line());
            self.session.print_status(views::format_stage_heading(stage));
        }
    }

    /// Updates the notebook of incident `id`, and returns its path.
    pub fn refresh_notebook(&self, id: IncidentId) -> Option<PathBuf> {
        self.write_notebook(&*self.engine.get_incident(id).ok()?)
    }

    /// A write failure is only a warning, since the event log is the source of truth.
    fn write_notebook(&self, incident: &Incident) -> Option<PathBuf> {
        let written = stair_lsp::notebook::write_notebook(&self.workspace.get_notebook_directory(), incident);
        written.inspect_err(|error| views::print_warning(format!("the notebook was not written: {error}"))).ok()
    }
}

#[derive(serde::Serialize)]
pub struct IngestOutput {
    #[serde(flatten)]
    pub ingested: IngestResult,
    pub notebook: Option<PathBuf>,
}

fn ensure_no_failed_actions<'a>(actions: impl Iterator<Item = &'a Action>) -> Result<()> {
    let cause = |action: &Action| format!("{} ({}): {}", action.id, action.step.title, escape_controls(&action.result));
    let causes: Vec<_> = actions.map(cause).collect();
    if !causes.is_empty() {
        bail!(ErrorKind::Internal.error(causes.join("\n")));
    }
    Ok(())
}
