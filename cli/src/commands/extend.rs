use anyhow::{Context, Result};
use jiff::{Span, SpanRelativeTo, Unit};
use stair_api::{ActionId, Command};

use crate::responder::Responder;
use crate::session::Session;

/// Set when a temporary change lifts itself
#[derive(clap::Args)]
pub struct Args {
    action: ActionId,
    /// From now, such as 90m, 12h or 7d
    #[arg(value_parser = parse_minutes, value_name = "DURATION")]
    minutes: u32,
}

fn parse_minutes(text: &str) -> Result<u32> {
    let span: Span = text.parse().ok().context("write a duration such as 90m, 12h or 7d")?;
    let minutes = span.total((Unit::Minute, SpanRelativeTo::days_are_24_hours()))?;
    anyhow::ensure!(minutes >= 1.0, "the duration must be at least 1 minute; `stair undo` lifts a change now");
    Ok(minutes.ceil() as u32)
}

pub fn run(Args { action, minutes }: Args, session: &Session) -> Result<()> {
    Responder::connect(session)?.submit_and_print(Command::Extend { action, minutes })
}
