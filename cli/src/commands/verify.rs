use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::json;
use stair_api::format::format_count;
use stair_engine::{AuditResult, HashChain};
use stair_report::export::bundle::BundleContents;

use crate::session::Session;
use crate::terminal::{Spinner, start_line};

/// Check that the event log and the evidence are unaltered
#[derive(clap::Args)]
pub struct Args {
    /// A bundle from `stair export`. Without it, this workspace
    bundle: Option<PathBuf>,
    /// A hash that an earlier check printed and that you kept elsewhere. It shows up a log that was rewritten whole
    #[arg(long, value_name = "HASH")]
    head: Option<String>,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    let spinner = Spinner::new("Checking");
    let audit = match &args.bundle {
        Some(path) => {
            let chain = check_bundle(path).with_context(|| path.display().to_string())?;
            AuditResult { intact: vec![chain], errors: Vec::new() }
        }
        None => session.open_local_engine()?.audit_workspace()?,
    };
    drop(spinner);
    let (chains, integrity_error) = (&audit.intact, audit.check_intact().err());
    ensure!(!chains.is_empty() || integrity_error.is_some(), "there is no event log here to check");
    if let Some(head) = &args.head
        && !chains.iter().any(|chain| chain.hashes.contains(&head.to_lowercase()))
    {
        audit.check_intact()?;
        bail!("no entry has the hash {head}: the log was rewritten or cut short, or it is another one");
    }
    let count_evidence = |chain: &HashChain| chain.evidence.iter().unique_by(|evidence| &evidence.sha256).count();
    let checked = chains.iter().map(|chain| {
        json!({ "id": chain.incident, "events": chain.hashes.len(), "evidence": count_evidence(chain), "head": chain.hashes.last() })
    });
    let result = match &integrity_error {
        Some(error) => json!({ "error": error, "intact": checked.collect_vec() }),
        None => checked.collect(),
    };
    session.print_result(&result, || {
        for chain in chains {
            let (events, evidence) =
                (format_count(chain.hashes.len(), "event"), format_count(count_evidence(chain), "piece"));
            let intact = format!(" is intact: {events}, {evidence} of evidence");
            start_line().with_success("✓ ").with_code(chain.incident.iter().join("")).with_text(intact).print();
            start_line().with_dim(format!("  head {}", chain.hashes.last().iter().join(""))).print();
        }
    })?;
    Ok(integrity_error.map_or(Ok(()), Err)?)
}

fn check_bundle(path: &Path) -> Result<HashChain> {
    let contents = BundleContents::read(File::open(path)?)?;
    let chain = HashChain::from_export(&contents.log)?;
    contents.verify_checksums(&chain.evidence)?;
    Ok(chain)
}
