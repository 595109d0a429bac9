use std::io::IsTerminal;

use anyhow::{Result, bail};
use stair_api::format::format_count;
use stair_api::{ChangeScope, Command};

use crate::arguments::AnyId;
use crate::responder::Responder;
use crate::session::Session;
use crate::views;

/// Take back one change, those of a proposal, or all of an incident
#[derive(clap::Args)]
pub struct Args {
    /// An action (INC-1-A3), a proposal (INC-1-P2) or an incident (INC-1)
    id: AnyId,
    /// Do not ask. Outside a terminal it never does
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    let changes = match args.id {
        AnyId::Action(id) => ChangeScope::Action(id),
        AnyId::Proposal(id) => ChangeScope::Proposal(id),
        AnyId::Incident(id) => ChangeScope::All(id),
        AnyId::Question(id) => bail!("{id} is a question, which changes nothing"),
    };
    let responder = Responder::connect(session)?;
    if !args.yes && std::io::stdin().is_terminal() {
        let incident = responder.engine.get_incident(args.id.get_incident_id())?;
        let actions: Vec<_> = incident.list_revertible_actions(changes).collect();
        if !actions.is_empty() {
            let show = || views::action::print_changes(actions.iter().copied());
            session.require_confirmation(show, &format!("Undo {}?", format_count(actions.len(), "change")))?;
        }
    }
    responder.submit_and_print(Command::Undo { changes })
}
