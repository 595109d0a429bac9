use anyhow::Result;
use stair_api::IncidentSummary;
use stair_api::format::format_timestamp;

use crate::session::Session;
use crate::terminal::{print_table, start_line};
use crate::views;

/// List the incidents, newest first
#[derive(clap::Args)]
#[command(aliases = ["ls", "status"])]
pub struct Args {}

pub fn run(_: Args, session: &Session) -> Result<()> {
    let engine = session.connect_engine()?;
    let incidents = engine.list_incidents()?;
    engine.get_offline_notice().into_iter().for_each(views::print_warning);
    session.warn_unreadable_incidents(&incidents);
    let row = |summary: &IncidentSummary| {
        [
            start_line().with_code(summary.id),
            views::format_status(summary.status),
            views::format_severity(summary.severity),
            start_line().with_text(summary.stage),
            start_line().with_dim(format_timestamp(summary.updated)),
            start_line().with_text(&summary.title),
        ]
    };
    session.print_result(&incidents, || {
        if incidents.is_empty() {
            return start_line()
                .with_text("There are no incidents here. Open one with ")
                .with_code("stair open FILE")
                .print();
        }
        print_table(["ID", "STATUS", "SEVERITY", "STAGE", "UPDATED", "TITLE"], incidents.iter().map(row));
    })
}
