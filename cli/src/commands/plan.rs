use anyhow::Result;
use stair_api::{Command, IncidentId};

use crate::responder::Responder;
use crate::session::Session;

/// Propose the next step, and execute nothing
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
    /// Withdraw the waiting proposal, and reconsider what was rejected, failed or unreachable
    #[arg(long)]
    again: bool,
}

pub fn run(Args { incident, again }: Args, session: &Session) -> Result<()> {
    Responder::connect(session)?.submit_and_print(if again {
        Command::Replan { incident }
    } else {
        Command::Plan { incident }
    })
}
