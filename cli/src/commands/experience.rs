use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use stair_api::format::{format_count, format_label, truncate_chars};
use stair_api::redaction::redact_value;
use stair_api::{Effect, Stage};
use stair_engine::LocalEngine;
use stair_planning::experience::{self, ExperienceId, StoredExperience};

use crate::output_file;
use crate::session::Session;
use crate::terminal::{self, print_table, start_line};

const MAX_IMPORT_BYTES: u64 = 256 << 20;

/// List, forget, export or import what earlier actions taught
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<ExperienceSubcommand>,
    #[command(flatten)]
    listing: ListArgs,
}

#[derive(clap::Subcommand)]
enum ExperienceSubcommand {
    /// List records: those of harm first, then the newest (the default)
    List(ListArgs),
    /// Stop using records
    Forget {
        /// As `list` and proposals show them, such as E12 or S3
        #[arg(required = true)]
        records: Vec<ExperienceId>,
    },
    /// Write what this workspace has learned, one JSON record a line
    Export {
        /// Without it, stdout
        file: Option<PathBuf>,
    },
    /// Merge exported records into this workspace's own
    Import {
        /// `-` is stdin
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
}

#[derive(clap::Args)]
struct ListArgs {
    /// Only those of this stage
    #[arg(long)]
    stage: Option<Stage>,
    /// Only those about this capability
    #[arg(long)]
    capability: Option<String>,
    /// The most that are shown
    #[arg(long, default_value_t = 100)]
    limit: usize,
}

pub fn run(Args { action, listing }: Args, session: &Session) -> Result<()> {
    let engine = session.open_local_engine()?;
    match action.unwrap_or(ExperienceSubcommand::List(listing)) {
        ExperienceSubcommand::List(listing) => list_records(&engine, &listing, session),
        ExperienceSubcommand::Forget { records } => {
            engine.delete_experience(&records)?;
            let print_message =
                || start_line().with_text(format!("Forgot {}.", format_count(records.len(), "record"))).print();
            session.print_result(&json!({ "forgotten": records }), print_message)
        }
        ExperienceSubcommand::Export { file } => export_records(&engine, file, session),
        ExperienceSubcommand::Import { files } => import_records(&engine, &files, session),
    }
}

fn load_redacted_records(engine: &LocalEngine) -> Result<Vec<StoredExperience>> {
    let redact_record = |StoredExperience { id, lesson }| Ok(StoredExperience { id, lesson: redact_value(lesson)? });
    engine.list_experience()?.into_iter().map(redact_record).collect()
}

fn list_records(engine: &LocalEngine, listing: &ListArgs, session: &Session) -> Result<()> {
    let mut records: Vec<_> =
        load_redacted_records(engine)?.into_iter().rev().chain(engine.list_built_in_experience()?).collect();
    records.retain(|StoredExperience { lesson, .. }| {
        listing.stage.is_none_or(|stage| stage == lesson.stage)
            && listing.capability.as_ref().is_none_or(|capability| *capability == lesson.capability)
    });
    records.sort_by_key(|stored| stored.lesson.effect != Effect::HighRisk);
    let omitted_count = records.split_off(listing.limit.min(records.len())).len();
    session.print_result(&records, || {
        let rows = records.iter().map(|StoredExperience { id, lesson }| {
            let effect = format!("{} ×{}", format_label(lesson.effect), lesson.count);
            [
                start_line().with_code(id),
                start_line().with_text(lesson.stage),
                start_line().with_text(&lesson.capability),
                if lesson.effect == Effect::HighRisk {
                    start_line().with_error(effect)
                } else {
                    start_line().with_text(effect)
                },
                start_line().with_dim(format!("{}: ", lesson.origin)).with_text(truncate_chars(&lesson.feedback, 100)),
            ]
        });
        match records.len() + omitted_count {
            0 => start_line().with_text("There is no such record.").print(),
            _ => print_table(["ID", "STAGE", "CAPABILITY", "EFFECT", "LEARNED FROM"], rows),
        }
    })?;
    if omitted_count > 0 {
        start_line().with_dim(format!("{omitted_count} more are left out; raise --limit.")).eprint();
    }
    Ok(())
}

fn export_records(engine: &LocalEngine, file: Option<PathBuf>, session: &Session) -> Result<()> {
    let records: Vec<_> = load_redacted_records(engine)?.into_iter().map(|stored| stored.lesson).collect();
    if file.is_none() && session.json {
        return terminal::print_json(&records);
    }
    let lines = records.iter().map(|lesson| Ok(terminal::escape_json_controls(&serde_json::to_string(lesson)?) + "\n"));
    output_file::write_output(session, file.as_deref(), "records", &lines.collect::<Result<String>>()?)
}

fn import_records(engine: &LocalEngine, files: &[PathBuf], session: &Session) -> Result<()> {
    let mut records = Vec::new();
    for source in stair_intake::open_sources(files)? {
        let read = || -> Result<_> {
            let mut text = String::new();
            let length =
                stair_intake::open_text_reader(source.reader)?.take(MAX_IMPORT_BYTES + 1).read_to_string(&mut text)?;
            ensure!(
                length as u64 <= MAX_IMPORT_BYTES,
                "the file exceeds the import limit of {} MiB",
                MAX_IMPORT_BYTES >> 20
            );
            Ok(experience::parse_records(&text)?)
        };
        records.extend(read().with_context(|| format!("nothing was imported: {}", source.name))?);
    }
    ensure!(!records.is_empty(), "nothing was imported: there is no record to read");
    let (read, new) = (records.len(), engine.import_experience(&records)?);
    session.print_result(&json!({ "read": read, "new": new }), || {
        start_line()
            .with_text(format!(
                "Read {}: {new} new, and {} merged or dropped.",
                format_count(read, "record"),
                read - new
            ))
            .print()
    })
}
