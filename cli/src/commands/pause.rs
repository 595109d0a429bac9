use anyhow::Result;
use stair_api::{Command, IncidentId};

use crate::responder::Responder;
use crate::session::Session;

/// Stop planning and acting on an incident until it is resumed
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
}

pub fn run(Args { incident }: Args, session: &Session) -> Result<()> {
    Responder::connect(session)?.submit_and_print(Command::Pause { incident })
}
