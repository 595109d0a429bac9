use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use stair_api::{Engine, IncidentId};
use stair_report::export;

use crate::output_file::{write_atomically, write_output};
use crate::session::Session;
use crate::terminal::{self, Spinner};

/// Export indicators, the response as a playbook, or an evidence bundle
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
    format: ExportFormat,
    /// Instead of stdout, or for a bundle instead of INC-1.tar.gz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ExportFormat {
    /// Confirmed indicators as STIX 2.1
    Stix,
    /// Everything confirmed or suspected, for a spreadsheet
    Csv,
    /// The response as a CACAO 2.0 playbook
    Cacao,
    /// The event log, all evidence and the reports, which `stair verify` checks. It holds secrets
    Bundle,
}

pub fn run(Args { incident: id, format, output }: Args, session: &Session) -> Result<()> {
    let incident = || anyhow::Ok(session.connect_engine()?.get_incident(id)?);
    let document = match format {
        ExportFormat::Stix => export::build_stix_bundle(&*incident()?),
        ExportFormat::Cacao => export::build_cacao_playbook(&*incident()?)?,
        ExportFormat::Csv => {
            return write_output(session, output.as_deref(), "csv", &export::render_csv(&*incident()?)?);
        }
        ExportFormat::Bundle => {
            return export_bundle(session, id, &output.unwrap_or_else(|| format!("{id}.tar.gz").into()));
        }
    };
    match output {
        Some(path) => write_output(session, Some(&path), "json", &format!("{document:#}\n")),
        None => terminal::print_json(&document),
    }
}

fn export_bundle(session: &Session, id: IncidentId, path: &Path) -> Result<()> {
    let engine = session.open_local_engine()?;
    // A running response can append events between the two reads, so compare revisions.
    let (incident, log) = (engine.get_incident(id)?, engine.export_log(id)?);
    if engine.get_incident(id)?.summary.revision != incident.summary.revision {
        bail!("{id} is changing; try again, or `stair pause {id}` first");
    }
    stair_engine::HashChain::from_export(&log)?;
    write_atomically(session, path, |file| {
        let _spinner = Spinner::new("Packing the evidence");
        Ok(export::bundle::write_bundle(&engine, &incident, &log, file)?)
    })
}
