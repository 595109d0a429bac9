use anyhow::Result;
use stair_api::{Command, IncidentId};

use crate::responder::Responder;
use crate::session::Session;

/// Accept coverage gaps, so that they no longer keep an incident open
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
    /// As `stair show` lists them, such as G-1a2b3c4d
    #[arg(required = true, value_name = "GAP")]
    gaps: Vec<String>,
    /// Why the incident can end without them. The timeline and the report keep it
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
}

pub fn run(Args { incident, gaps, reason }: Args, session: &Session) -> Result<()> {
    Responder::connect(session)?.submit_and_print(Command::Accept { incident, gaps, reason })
}
