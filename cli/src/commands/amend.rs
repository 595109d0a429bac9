use std::num::NonZeroUsize;

use anyhow::Result;
use stair_api::{Command, ProposalId};

use crate::arguments::{Assignment, collect_arguments};
use crate::responder::Responder;
use crate::session::Session;

/// Replace a proposal with one whose arguments you have changed
#[derive(clap::Args)]
pub struct Args {
    proposal: ProposalId,
    /// NAME=TEXT, repeated for a list, or NAME:=JSON
    #[arg(required = true, value_name = "NAME=VALUE")]
    arguments: Vec<Assignment>,
    /// Which of its steps
    #[arg(long, default_value = "1")]
    step: NonZeroUsize,
}

pub fn run(Args { proposal, arguments, step }: Args, session: &Session) -> Result<()> {
    let command = Command::Amend { proposal, step: step.get() - 1, arguments: collect_arguments(arguments) };
    Responder::connect(session)?.submit_and_print(command)
}
