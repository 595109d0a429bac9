//! The context of every subcommand: workspace, actor and output format.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use stair_api::{Actor, Channel, Engine, Error, IncidentSummary};
use stair_config::Workspace;
use stair_engine::LocalEngine;

use crate::terminal::{self, Line, start_line};

pub struct Session {
    pub json: bool,
    has_printed_result: AtomicBool,
}

impl Session {
    pub fn new(json: bool) -> Self {
        Self { json, has_printed_result: AtomicBool::new(false) }
    }

    pub fn discover_workspace(&self) -> Result<Workspace> {
        Ok(Workspace::discover(&std::env::current_dir().context("cannot read the current directory")?)?)
    }

    pub fn connect_engine(&self) -> Result<Arc<dyn Engine>> {
        Ok(stair_server::connect_engine(&self.discover_workspace()?)?)
    }

    /// Opens the database directly. Fails if `[remote]` is configured.
    pub fn open_local_engine(&self) -> Result<LocalEngine> {
        let workspace = self.discover_workspace()?;
        ensure!(workspace.config.remote.is_none(), "the incidents are on the team server; run this in its workspace");
        Ok(LocalEngine::open(workspace)?)
    }

    pub fn get_actor(&self) -> Actor {
        stair_config::get_local_actor(Channel::Cli)
    }

    /// Prints the command's result: `value` with `--json`, otherwise through `print_text`.
    pub fn print_result(&self, value: &impl Serialize, print_text: impl FnOnce()) -> Result<()> {
        self.has_printed_result.store(true, Ordering::Relaxed);
        if self.json {
            return terminal::print_json(value);
        }
        print_text();
        Ok(())
    }

    /// Calls `show`, then prompts with `question`. Fails with `--json`, or unless the user confirms.
    pub fn require_confirmation(&self, show: impl FnOnce(), question: &str) -> Result<()> {
        ensure!(!self.json, "--json shows nothing to confirm, so nothing was done; pass --yes");
        show();
        terminal::require_confirmation(question)
    }

    /// Names each incident that cannot be read on stderr, with `--json` too.
    pub fn warn_unreadable_incidents(&self, incidents: &[IncidentSummary]) {
        incidents.iter().filter_map(|summary| summary.error.as_ref()).for_each(crate::views::print_warning);
    }

    /// Prints `line` unless `--json` is set.
    pub fn print_status(&self, line: Line) {
        if !self.json {
            line.print();
        }
    }

    pub fn print_error(&self, error: &Error) {
        let mut lines = error.message.trim_end().lines();
        start_line().with_error("error: ").with_text(lines.next().unwrap_or_default()).eprint();
        lines.for_each(|text| start_line().with_text(text).eprint());
        if self.json && !self.has_printed_result.load(Ordering::Relaxed) {
            // The cause is already on stderr, so there is nothing more to do if stdout fails too.
            let _ = terminal::print_json(&serde_json::json!({ "error": error }));
        }
    }
}
