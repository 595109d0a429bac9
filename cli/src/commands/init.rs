use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;

use anyhow::{Context, Result, bail};
use serde_json::json;
use stair_config::{CONFIG_FILE, TEMPLATE};

use crate::session::Session;
use crate::terminal::start_line;

/// Write a commented stair.toml in this directory
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, session: &Session) -> Result<()> {
    let path = std::path::absolute(CONFIG_FILE)?;
    match File::options().write(true).create_new(true).mode(0o644).open(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists already, and was left as it is; `stair doctor` checks it", path.display())
        }
        created => created
            .and_then(|mut file| file.write_all(TEMPLATE.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?,
    }
    session.print_result(&json!({ "path": path }), || {
        start_line().with_text("Wrote ").with_bold(path.display()).print();
        start_line()
            .with_text("Add your hosts and trusted addresses to it, then run ")
            .with_code("stair doctor")
            .print();
    })
}
