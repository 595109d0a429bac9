use anyhow::Result;
use stair_api::{Command, ProposalId, ProposalStatus};

use crate::responder::Responder;
use crate::session::Session;
use crate::views::decision::DetailLevel;

/// Approve a proposal, which Stair then carries out and verifies
#[derive(clap::Args)]
pub struct Args {
    proposal: ProposalId,
    /// Do not show it again and ask
    #[arg(short, long)]
    yes: bool,
}

pub fn run(Args { proposal: id, yes }: Args, session: &Session) -> Result<()> {
    let responder = Responder::connect(session)?;
    if !yes {
        let incident = responder.engine.get_incident(id.incident)?;
        let proposal = incident.get_proposal(id)?;
        // For any other status, the engine returns the error.
        if proposal.status == ProposalStatus::Waiting {
            session.require_confirmation(
                || responder.print_proposal(proposal, DetailLevel::Approval),
                &format!("Approve {id}?"),
            )?;
        }
    }
    responder.submit_and_print(Command::Approve { proposal: id })
}
