use anyhow::Result;
use itertools::Either::{Left, Right};
use itertools::Itertools;
use stair_api::IncidentId;

use crate::session::Session;
use crate::terminal::start_line;
use crate::views;

/// List the changes that are in force on hosts
#[derive(clap::Args)]
pub struct Args {
    /// Without it, those of every incident
    incident: Option<IncidentId>,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    let engine = session.connect_engine()?;
    let (ids, unreadable_ids): (Vec<_>, Vec<_>) = match args.incident {
        Some(id) => (vec![id], Vec::new()),
        None => {
            let incidents = engine.list_incidents()?;
            session.warn_unreadable_incidents(&incidents);
            incidents.iter().partition_map(|it| if it.error.is_none() { Left(it.id) } else { Right(it.id) })
        }
    };
    let mut changes = Vec::new();
    for id in ids {
        changes.extend(engine.get_incident(id)?.list_active_changes().cloned());
    }
    engine.get_offline_notice().into_iter().for_each(views::print_warning);
    session.print_result(&changes, || {
        if !changes.is_empty() {
            views::action::print_changes(changes.iter());
        }
        if !unreadable_ids.is_empty() {
            start_line()
                .with_warning(format!("The changes of {} are unknown.", unreadable_ids.iter().join(", ")))
                .print();
        } else if changes.is_empty() {
            start_line().with_text("No change is in force.").print();
        }
    })
}
