use anyhow::Result;
use serde_json::json;

use super::CaseSelection;
use crate::session::Session;
use crate::terminal::{print_table, start_line};

/// List the cases
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: CaseSelection,
}

pub fn run(Args { selection }: Args, session: &Session) -> Result<()> {
    let (mut listings, mut rows) = (Vec::new(), Vec::new());
    for case in selection.load_cases()? {
        let playbook = case.render_playbook(1)?;
        let mut listing = json!(case);
        listing["hosts"] = json!(playbook.servers.len());
        listing["techniques"] = json!(playbook.techniques);
        listings.push(listing);
        rows.push([
            start_line().with_code(&case.name),
            start_line().with_text(if case.unseen { "unseen".into() } else { case.split.to_string() }),
            start_line().with_text(case.complexity),
            start_line().with_text(playbook.servers.len()),
            if case.name.ends_with("-1") {
                start_line().with_text(&case.summary).with_text(". ")
            } else {
                start_line()
            }
            .with_dim(case.with.join(" ")),
        ]);
    }
    session.print_result(&listings, || print_table(["CASE", "SPLIT", "COMPLEXITY", "HOSTS", "INCIDENT"], rows))
}
