use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use stair_api::{Command, Engine, ProposalStatus};

use crate::arguments::AnyId;
use crate::responder::Responder;
use crate::session::Session;

/// Record that you have carried out steps by hand
#[derive(clap::Args)]
pub struct Args {
    /// A manual step (INC-1-A3), or a proposal (INC-1-P2) for all of its steps
    #[arg(required = true, value_name = "ID")]
    ids: Vec<AnyId>,
}

pub fn run(Args { ids }: Args, session: &Session) -> Result<()> {
    let responder = Responder::connect(session)?;
    let commands: Vec<_> =
        ids.into_iter().map(|id| build_done_commands(&*responder.engine, id)).flatten_ok().try_collect()?;
    let (last, earlier) = commands.split_last().expect("each id gives a command");
    for command in earlier {
        responder.submit_command(command.clone())?;
    }
    responder.submit_and_print(last.clone())
}

fn build_done_commands(engine: &dyn Engine, id: AnyId) -> Result<Vec<Command>> {
    let proposal = match id {
        AnyId::Action(action) => return Ok(vec![Command::MarkDone { action }]),
        AnyId::Proposal(proposal) => proposal,
        _ => bail!("name the steps or the proposal that are done, such as {}-A1", id.get_incident_id()),
    };
    let incident = engine.get_incident(proposal.incident)?;
    if incident.get_proposal(proposal)?.status == ProposalStatus::Waiting {
        return Ok(vec![Command::DoneByHand { proposal }]);
    }
    let steps = incident.list_pending_manual_steps().filter(|action| action.proposal == proposal);
    let commands = steps.map(|action| Command::MarkDone { action: action.id }).collect_vec();
    ensure!(!commands.is_empty(), "{proposal} has no manual step left");
    Ok(commands)
}
