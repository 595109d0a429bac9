use std::time::Duration;

use anyhow::{Result, ensure};
use stair_api::{EventKind, IncidentId};

use crate::session::Session;
use crate::terminal;
use crate::views::incident::format_event_row;

/// Show who did what, and when
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
    /// Keep showing events as they happen, until Ctrl-C
    #[arg(short, long)]
    follow: bool,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    ensure!(!(args.follow && session.json), "--follow never ends, so it cannot print one JSON value");
    let engine = session.connect_engine()?;
    let incident = engine.get_incident(args.incident)?;
    session.print_result(&incident.timeline, || {
        incident.timeline.iter().for_each(|event| format_event_row(event).print())
    })?;
    if !args.follow {
        return Ok(());
    }
    let mut cursor = incident.summary.revision;
    while terminal::is_stdout_writable() {
        for event in engine.list_events(cursor, Duration::from_secs(20))? {
            cursor = event.cursor;
            if event.incident == args.incident && event.kind != EventKind::Other {
                format_event_row(&event).print();
            }
        }
    }
    Ok(())
}
