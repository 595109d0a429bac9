use anyhow::Result;
use clap::CommandFactory;

use crate::session::Session;
use crate::{Cli, terminal};

/// Print the completion script for a shell
#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "stair", &mut script);
    if session.json {
        return terminal::print_json(&serde_json::json!({ "script": String::from_utf8(script)? }));
    }
    terminal::print_document(script.as_slice())
}
