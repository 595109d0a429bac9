use anyhow::Result;
use stair_api::{Command, IncidentId};

use crate::responder::{ApprovalMode, Responder};
use crate::session::Session;

/// Work an incident through to recovery, asking before each change
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
    /// Approve all that policy allows. Guards still hold; questions and manual steps are left for people
    #[arg(short, long)]
    yes: bool,
    /// First reconsider what was rejected, failed or unreachable
    #[arg(long)]
    again: bool,
}

pub fn run(Args { incident, yes, again }: Args, session: &Session) -> Result<()> {
    let responder = Responder::connect(session)?;
    if again {
        responder.submit_command(Command::Replan { incident })?;
    }
    let response = responder.run_response_loop(incident, if yes { ApprovalMode::All } else { ApprovalMode::Ask })?;
    session.print_result(&response, || {})?;
    response.ensure_success()
}
