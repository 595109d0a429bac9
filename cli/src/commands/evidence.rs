use std::io::{BufRead, BufReader, IsTerminal};
use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use stair_api::format::format_label;
use stair_api::{Evidence, EvidenceForm, Incident, IncidentId};

use crate::session::Session;
use crate::terminal::{self, print_table, start_line};
use crate::views::decision::HASH_PREFIX_LENGTH;

/// List an incident's evidence, or read a piece of it
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
    /// The start of its SHA-256, with a line number as proposals cite it: 3fa9c1d2:120
    #[arg(value_name = "HASH[:LINE]")]
    piece: Option<String>,
    /// Lines to show on each side of that line
    #[arg(long, default_value_t = 3, value_name = "LINES")]
    context: usize,
    /// Write the very bytes that were hashed, with secrets not redacted, to a file or a pipe
    #[arg(long, requires = "piece")]
    original: bool,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    let engine = session.connect_engine()?;
    let incident = engine.get_incident(args.incident)?;
    let Some(reference) = &args.piece else {
        let headings = ["SHA-256", "KIND", "HOST", "SIZE", "NAME"];
        return session.print_result(&incident.evidence, || {
            print_table(headings, incident.evidence.iter().map(format_evidence_row))
        });
    };
    let reference = reference.trim_matches(['[', ']']);
    let (prefix, target_line) = match reference.split_once(':') {
        Some((prefix, number)) => (
            prefix,
            Some(
                number
                    .parse()
                    .map(NonZeroUsize::get)
                    .ok()
                    .with_context(|| format!("the line must be a number from 1, not {number:?}"))?,
            ),
        ),
        None => (reference, None),
    };
    let sha256 = resolve_hash_prefix(&incident, prefix)?;
    if args.original {
        ensure!(!session.json, "--original writes the bytes as they are, so it cannot be JSON");
        ensure!(
            !std::io::stdout().is_terminal(),
            "raw evidence can contain terminal escape sequences; redirect it to a file"
        );
        return terminal::print_document(engine.open_evidence(sha256, EvidenceForm::Original)?);
    }
    let (first, last) =
        target_line.map_or((1, usize::MAX), |n| (n.saturating_sub(args.context), n.saturating_add(args.context)));
    let (mut json_lines, mut last_line_read) = (Vec::new(), 0);
    for (bytes, number) in BufReader::new(engine.open_evidence(sha256, EvidenceForm::Text)?).split(b'\n').zip(1..=last)
    {
        let bytes = bytes?;
        let text = String::from_utf8_lossy(&bytes);
        let (text, margin) = (text.trim_end_matches('\r'), format!("{number:>6}  "));
        last_line_read = number;
        match number {
            _ if !terminal::is_stdout_writable() => return Ok(()),
            _ if number < first => {}
            _ if session.json => json_lines.push(serde_json::json!({ "line": number, "text": text })),
            _ if Some(number) == target_line => start_line().with_warning(margin).with_bold(text).print(),
            _ => start_line().with_dim(margin).with_text(text).print(),
        }
    }
    ensure!(
        target_line.is_none_or(|target_line| target_line <= last_line_read),
        "{sha256:.HASH_PREFIX_LENGTH$} ends at line {last_line_read}"
    );
    session.print_result(&json_lines, || {})
}

fn resolve_hash_prefix<'a>(incident: &'a Incident, prefix: &str) -> Result<&'a str> {
    let (id, hashes) = (incident.summary.id, incident.evidence.iter().map(|evidence| evidence.sha256.as_str()));
    match hashes.filter(|hash| hash.starts_with(&prefix.to_lowercase())).unique().at_most_one() {
        Ok(Some(hash)) => Ok(hash),
        Ok(None) => bail!("{id} has no evidence whose hash starts with {prefix:?}; `stair evidence {id}` lists it"),
        Err(_) => bail!("several hashes start with {prefix:?}; pass a longer prefix"),
    }
}

fn format_evidence_row(evidence: &Evidence) -> [terminal::Line; 5] {
    [
        start_line().with_code(format!("{:.HASH_PREFIX_LENGTH$}", evidence.sha256)),
        start_line().with_text(format_label(evidence.kind)),
        start_line().with_text(evidence.host.as_deref().unwrap_or("-")),
        start_line().with_dim(indicatif::HumanBytes(evidence.bytes)),
        start_line().with_text(&evidence.name),
    ]
}
