use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;
use stair_api::format::{format_count, format_label, format_timestamp};
use stair_intake::{Clock, MappingCheck, check_mappings};
use stair_types::facts::{Activity, AggregatedEvent, Machine};

use crate::session::Session;
use crate::terminal::{Line, print_table, start_line};

/// Check your own alert mappings against their samples, and show what they read
#[derive(clap::Args)]
pub struct Args {
    /// The directory of NAME.toml and NAME.sample files [default: mappings, beside stair.toml]
    folder: Option<PathBuf>,
}

pub fn run(Args { folder: directory }: Args, session: &Session) -> Result<()> {
    let directory =
        directory.map_or_else(|| session.discover_workspace().map(|workspace| workspace.root.join("mappings")), Ok)?;
    let checked = check_mappings(&directory, &Clock::from_system())?;
    if checked.is_empty() {
        bail!("there is no mapping (NAME.toml) in {}", directory.display());
    }
    let entry = |MappingCheck { file, outcome }: &MappingCheck| json!({ "file": file, "read": outcome.as_ref().ok(), "fault": outcome.as_ref().err().map(|error| &error.message) });
    session.print_result(&checked.iter().map(entry).collect::<Vec<_>>(), || {
        checked.iter().for_each(print_mapping_result)
    })?;
    let errors: Vec<_> = checked.iter().filter_map(|checked| checked.outcome.as_ref().err()).collect();
    if !errors.is_empty() {
        bail!(errors.iter().map(|error| error.message.trim_end()).collect::<Vec<_>>().join("\n"));
    }
    Ok(())
}

fn print_mapping_result(MappingCheck { file, outcome }: &MappingCheck) {
    if let Ok(parsed) = outcome {
        start_line()
            .with_success("ok ")
            .with_bold(file.display())
            .with_dim(format!(" {}", format_count(parsed.records.read, "record")))
            .print();
        print_table(
            ["TIME", "SEVERITY", "FROM", "HOST", "ACCOUNT", "WHAT"],
            parsed.behaviours.iter().map(format_behaviour_row),
        );
        start_line().print();
    }
}

fn format_behaviour_row(behaviour: &AggregatedEvent) -> [Line; 6] {
    let what = &behaviour.what;
    let machine = |machine: &Option<Machine>| {
        let Machine { name, address } = machine.clone().unwrap_or_default();
        name.into_iter().chain(address.map(|address| address.to_string())).collect::<Vec<_>>().join(" ")
    };
    let activity = match &what.activity {
        Activity::Alert { title, threat, .. } => format!("{title} ({})", format_label(threat)),
        other => format_label(<&str>::from(other)),
    };
    let time = behaviour.get_first_time().map(format_timestamp).unwrap_or_default();
    [
        time,
        what.severity.to_string(),
        machine(&what.remote),
        machine(&what.host),
        what.account.clone().unwrap_or_default(),
        activity,
    ]
    .map(|cell| start_line().with_text(cell))
}
