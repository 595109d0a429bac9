use anyhow::Result;
use itertools::Itertools;
use stair_api::Capability;

use crate::session::Session;
use crate::terminal::{print_table, start_line};

/// List what Stair can do, and the arguments of each
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, session: &Session) -> Result<()> {
    let capabilities = session.connect_engine()?.list_capabilities()?;
    let row = |capability: &Capability| {
        let parameters = capability.parameters.iter().map(|name| format!(" [{name}=]")).join("");
        [
            start_line().with_code(&capability.name),
            start_line().with_text(capability.stages.iter().take(1).join("")),
            start_line().with_text(capability.impact),
            start_line().with_text(&capability.summary).with_dim(parameters),
        ]
    };
    let by_stage = capabilities.iter().sorted_by_key(|capability| (capability.stages.first(), &capability.name));
    session.print_result(&capabilities, || print_table(["NAME", "STAGE", "IMPACT", "WHAT IT DOES"], by_stage.map(row)))
}
