//! The `stair` binary.

// All output goes through `terminal`, which keeps untrusted text from becoming an escape sequence.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod arguments;
mod commands;
mod help;
mod output_file;
mod responder;
mod session;
mod terminal;
mod views;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{FromArgMatches, Parser};
use stair_api::ErrorKind;
use tracing_subscriber::EnvFilter;

use crate::session::Session;

const INTERRUPTED_EXIT_CODE: u8 = 130;

/// An incident-response copilot: from security alerts to verified recovery
#[derive(Parser)]
#[command(name = "stair", version, max_term_width = 120)]
#[command(after_help = "Start with `stair open FILE`, then `stair run INC-1`. `stair demo` shows a whole response.")]
struct Cli {
    #[command(subcommand)]
    command: commands::Subcommand,
    /// Print one JSON value on stdout
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    /// Work as if started in this directory
    #[arg(short = 'C', long, global = true, value_name = "FOLDER", display_order = 100)]
    directory: Option<PathBuf>,
}

fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&help::build_command().get_matches()).unwrap_or_else(|error| error.exit());
    let session = Session::new(cli.json);
    let Err(error) = run(cli, &session) else { return ExitCode::SUCCESS };
    let kind = error.downcast_ref::<stair_api::Error>().map_or(ErrorKind::Invalid, |error| error.kind);
    session.print_error(&kind.error(format!("{error:#}")));
    if kind == ErrorKind::Cancelled { INTERRUPTED_EXIT_CODE.into() } else { ExitCode::FAILURE }
}

fn run(cli: Cli, session: &Session) -> Result<()> {
    stair_server::tls::install_crypto_provider();
    let filter = EnvFilter::try_from_env("STAIR_LOG").unwrap_or_else(|_| EnvFilter::new("warn"));
    let colour = std::io::stderr().is_terminal() && console::colors_enabled_stderr();
    let subscriber =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(terminal::LogWriter::to_stderr).with_ansi(colour);
    // The subscriber reports a failed write with `eprintln!`, which panics when stderr is what failed.
    subscriber.log_internal_errors(false).init();
    if let Some(directory) = &cli.directory {
        std::env::set_current_dir(directory)
            .with_context(|| format!("cannot change directory to {}", directory.display()))?;
    }
    cli.command.run(session)?;
    terminal::check_output()
}
