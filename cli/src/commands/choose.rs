use std::num::NonZeroUsize;

use anyhow::Result;
use stair_api::{Command, ProposalId};

use crate::responder::Responder;
use crate::session::Session;

/// Replace a proposal with another of its numbered options
#[derive(clap::Args)]
pub struct Args {
    proposal: ProposalId,
    option: NonZeroUsize,
}

pub fn run(Args { proposal, option }: Args, session: &Session) -> Result<()> {
    Responder::connect(session)?.submit_and_print(Command::Choose { proposal, candidate: option.get() - 1 })
}
