use std::path::PathBuf;

use anyhow::Result;
use stair_api::{IncidentId, IngestDestination};

use crate::session::Session;

/// Add alerts or logs to an incident
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
    /// Files or directories, compressed or not; - is stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    super::open::ingest_files(session, IngestDestination::Incident(args.incident), &args.files)
}
