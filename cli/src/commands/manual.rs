use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::Cli;
use crate::session::Session;
use crate::terminal::start_line;

/// Write the man pages into a directory
#[derive(clap::Args)]
pub struct Args {
    /// Such as /usr/local/share/man/man1
    folder: PathBuf,
}

pub fn run(Args { folder: directory }: Args, session: &Session) -> Result<()> {
    std::fs::create_dir_all(&directory)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &directory))
        .with_context(|| format!("cannot write to {}", directory.display()))?;
    session.print_result(&serde_json::json!({ "folder": directory }), || {
        start_line().with_text("Wrote the man pages to ").with_code(directory.display()).print()
    })
}
