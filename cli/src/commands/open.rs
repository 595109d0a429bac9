use std::path::PathBuf;

use anyhow::Result;
use stair_api::IngestDestination;

use crate::responder::Responder;
use crate::session::Session;
use crate::terminal::start_line;
use crate::views;

/// Open an incident from alerts and logs
#[derive(clap::Args)]
pub struct Args {
    /// Files or directories, compressed or not; - is stdin. The format is recognised by content
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    ingest_files(session, IngestDestination::New, &args.files)
}

pub fn ingest_files(session: &Session, destination: IngestDestination, files: &[PathBuf]) -> Result<()> {
    let responder = Responder::connect(session)?;
    let received = responder.ingest_files(destination, files)?;
    let incident = responder.engine.get_incident(received.ingested.id)?;
    session.print_result(&received, || {
        views::incident::print_next_commands(&incident);
        received.notebook.iter().for_each(|path| start_line().with_dim("Notebook: ").with_text(path.display()).print());
    })
}
