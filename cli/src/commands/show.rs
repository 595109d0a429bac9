use anyhow::Result;

use crate::arguments::AnyId;
use crate::session::Session;
use crate::views;
use crate::views::decision::DetailLevel;

/// Show an incident, or one of its proposals, actions or questions
#[derive(clap::Args)]
pub struct Args {
    /// Such as INC-1, INC-1-P2, INC-1-A3 or INC-1-Q1
    id: AnyId,
    /// Cut no list short, and include what was only observed
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args, session: &Session) -> Result<()> {
    let incident = session.connect_engine()?.get_incident(args.id.get_incident_id())?;
    match args.id {
        AnyId::Incident(_) => session.print_result(&incident, || views::incident::print_incident(&incident, args.all)),
        AnyId::Proposal(id) => {
            let proposal = incident.get_proposal(id)?;
            session.print_result(proposal, || views::decision::print_proposal(proposal, DetailLevel::Full))
        }
        AnyId::Question(id) => {
            let question = incident.get_question(id)?;
            session.print_result(question, || views::decision::print_question(question))
        }
        AnyId::Action(id) => {
            let action = incident.get_action(id)?;
            session.print_result(action, || {
                views::action::print_result(action);
                views::action::print_change(&action.step);
            })
        }
    }
}
