use anyhow::Result;
use itertools::Itertools;
use stair_analysis::rules::list_rules;

use crate::session::Session;
use crate::terminal::{print_table, start_line};

/// List the investigation's rules, and when each fires
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, session: &Session) -> Result<()> {
    let rules = list_rules();
    let rows = rules.iter().sorted_by_key(|rule| rule.tactic).map(|rule| {
        let technique = start_line().with_dim(rule.technique.unwrap_or_default());
        [
            start_line().with_code(rule.id),
            start_line().with_text(rule.tactic),
            technique,
            start_line().with_text(rule.summary),
        ]
    });
    session.print_result(&rules, || print_table(["ID", "TACTIC", "TECHNIQUE", "SUMMARY"], rows))
}
