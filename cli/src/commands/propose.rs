use anyhow::Result;
use stair_api::{CapabilityCall, Command, IncidentId};

use crate::arguments::{Assignment, collect_arguments};
use crate::responder::Responder;
use crate::session::Session;

/// Propose a step of your own, which is checked and approved like any other
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
    /// One of `stair capabilities`
    capability: String,
    /// NAME=TEXT, repeated for a list, or NAME:=JSON
    #[arg(value_name = "NAME=VALUE")]
    arguments: Vec<Assignment>,
    /// A host of stair.toml. Without one, the step is manual
    #[arg(long)]
    host: Option<String>,
}

pub fn run(Args { incident, capability, arguments, host }: Args, session: &Session) -> Result<()> {
    let call = CapabilityCall { capability, host, arguments: collect_arguments(arguments) };
    Responder::connect(session)?.submit_and_print(Command::Propose { incident, call })
}
