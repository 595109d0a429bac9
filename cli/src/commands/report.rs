use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use stair_api::IncidentId;
use stair_report::Excerpts;

use crate::output_file::write_output;
use crate::session::Session;
use crate::views;

/// Write the post-mortem, as Markdown or as one HTML page
#[derive(clap::Args)]
pub struct Args {
    incident: IncidentId,
    /// One self-contained page. An output file that ends in .html implies it
    #[arg(long)]
    html: bool,
    /// Leave the cited log lines out of the page, for readers who may not see the logs
    #[arg(long)]
    no_excerpts: bool,
    /// Instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    let engine = session.connect_engine()?;
    let incident = engine.get_incident(args.incident)?;
    let output = args.output.as_deref();
    let ends_in = |ending| output.and_then(Path::extension).is_some_and(|end| end.eq_ignore_ascii_case(ending));
    ensure!(
        !ends_in("pdf"),
        "a report is Markdown or HTML; for a PDF, write an .html file and print it from a browser"
    );
    if !(args.html || ends_in("html") || ends_in("htm")) {
        return write_output(session, output, "markdown", &stair_report::render_markdown(&incident));
    }
    let offline = engine.get_offline_notice().inspect(|notice| views::print_warning(notice)).is_some();
    let excerpts = if args.no_excerpts || offline { Excerpts::default() } else { Excerpts::read(&*engine, &incident)? };
    write_output(session, output, "html", &stair_report::render_html(&incident, &excerpts))
}
