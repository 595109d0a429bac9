use anyhow::Result;
use stair_api::{Command, ProposalId};

use crate::responder::Responder;
use crate::session::Session;

/// Reject a proposal
#[derive(clap::Args)]
pub struct Args {
    proposal: ProposalId,
    /// Why not. It is read as feedback, so "10.0.0.5 is our scanner" corrects the plan
    #[arg(value_name = "REASON")]
    words: Vec<String>,
    /// The same, as an option
    #[arg(long, conflicts_with = "words")]
    reason: Option<String>,
    /// Rejecting never asks. This is accepted so that a script can pass it to every decision
    #[arg(short, long, hide = true)]
    yes: bool,
}

pub fn run(Args { proposal, words, reason, .. }: Args, session: &Session) -> Result<()> {
    Responder::connect(session)?
        .submit_and_print(Command::Reject { proposal, reason: reason.unwrap_or(words.join(" ")) })
}
