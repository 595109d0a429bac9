use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::session::Session;
use crate::terminal::{Spinner, start_line};

/// Copy the workspace into a new directory, which is safe while the server runs
#[derive(clap::Args)]
pub struct Args {
    /// It must not exist yet, or be empty
    folder: PathBuf,
}

pub fn run(Args { folder: directory }: Args, session: &Session) -> Result<()> {
    let spinner = Spinner::new("Copying");
    session
        .open_local_engine()?
        .create_backup(&directory)
        .with_context(|| format!("cannot back up to {}", directory.display()))?;
    drop(spinner);
    session.print_result(&serde_json::json!({ "folder": directory }), || {
        start_line()
            .with_text("Backed up to ")
            .with_code(directory.display())
            .with_text(", which is a workspace of its own.")
            .print();
    })
}
