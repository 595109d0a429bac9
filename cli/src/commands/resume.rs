use anyhow::Result;
use stair_api::{Command, IncidentId};

use crate::responder::Responder;
use crate::session::Session;

/// Go on with a paused or closed incident
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
}

pub fn run(Args { incident }: Args, session: &Session) -> Result<()> {
    Responder::connect(session)?.submit_and_print(Command::Resume { incident })
}
