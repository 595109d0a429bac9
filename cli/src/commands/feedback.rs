use anyhow::Result;
use stair_api::{Command, IncidentId};

use crate::responder::Responder;
use crate::session::Session;

/// Tell Stair something in your own words
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
    /// Such as "10.0.0.5 is our scanner", "don't restart nginx" or "db-1 is compromised too"
    #[arg(required = true)]
    text: Vec<String>,
}

pub fn run(Args { incident, text }: Args, session: &Session) -> Result<()> {
    Responder::connect(session)?.submit_and_print(Command::Feedback { incident, text: text.join(" ") })
}
