use std::num::NonZeroUsize;

use anyhow::{Result, bail};
use stair_api::{Command, QuestionId};

use crate::responder::Responder;
use crate::session::Session;

/// Answer a question with one of its numbered choices
#[derive(clap::Args)]
pub struct Args {
    question: QuestionId,
    number: NonZeroUsize,
}

pub fn run(Args { question: id, number }: Args, session: &Session) -> Result<()> {
    let responder = Responder::connect(session)?;
    let incident = responder.engine.get_incident(id.incident)?;
    let question = incident.get_question(id)?;
    if !question.open {
        bail!("{id} is already settled; correct it with `stair feedback`");
    }
    let Some(choice) = question.choices.get(number.get() - 1) else {
        bail!("{id} has the choices 1 to {}", question.choices.len());
    };
    responder.submit_and_print(Command::State { incident: id.incident, statement: choice.statement.clone() })
}
