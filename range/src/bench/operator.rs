//! The simulated operator, who approves every proposal and answers no question, like `stair run --yes`.

use anyhow::{Result, bail};
use stair_api::{Actor, CapabilityCall, Channel, Command, Engine, IncidentId, Outcome, Plan, Request};

use crate::{ExecutedStep, Response};

/// The same for every responder.
const MAX_STEPS: usize = 120;

pub struct Operator<'a> {
    pub engine: &'a dyn Engine,
    pub incident: IncidentId,
    /// Calls that validation or a guard rejected, which the incident's record omits.
    refused: Vec<ExecutedStep>,
}

impl<'a> Operator<'a> {
    pub fn new(engine: &'a dyn Engine, incident: IncidentId) -> Self {
        Self { engine, incident, refused: Vec::new() }
    }

    pub fn build_actor() -> Actor {
        Actor { name: "range".into(), via: Channel::Cli }
    }

    fn submit_command(&self, command: Command) -> Result<Outcome> {
        Ok(self.engine.submit_request(Request::new(Self::build_actor(), command))?)
    }

    fn request_plan(&self, command: Command) -> Result<Plan> {
        match self.submit_command(command)? {
            Outcome::Planned(plan) => Ok(*plan),
            other => bail!("expected a plan from the engine, got {other:?}"),
        }
    }

    pub fn has_steps_left(&self) -> Result<bool> {
        Ok(self.engine.get_incident(self.incident)?.actions.len() + self.refused.len() < MAX_STEPS)
    }

    /// Returns the reason for which the response ended.
    pub fn approve_all(&self) -> Result<String> {
        while self.has_steps_left()? {
            let plan = self.request_plan(Command::Advance { incident: self.incident })?;
            let Some(proposal) = plan.proposal else {
                return Ok(plan.message.unwrap_or_else(|| "Only questions are left.".into()));
            };
            self.submit_command(Command::Approve { proposal: proposal.id })?;
        }
        Ok(format!("It used up its {MAX_STEPS} steps."))
    }

    /// Runs one call through the same validation, guards and harness as Stair's own, and returns its result.
    pub fn execute_call(&mut self, call: CapabilityCall) -> String {
        let title = format!("{} on {}", call.capability, call.host.as_deref().unwrap_or("no host"));
        let outcome = self.request_plan(Command::Propose { incident: self.incident, call }).and_then(|plan| {
            let Some(proposal) = plan.proposal else { bail!("nothing was proposed") };
            self.submit_command(Command::Approve { proposal: proposal.id })
        });
        let result = match outcome {
            Ok(Outcome::Acted { actions }) => {
                return actions.iter().map(|action| format!("{}: {}", action.status, action.result)).collect();
            }
            Ok(other) => format!("not run: {other:?}"),
            Err(error) => format!("refused: {error}"),
        };
        self.refused.push(ExecutedStep {
            title,
            result: result.clone(),
            succeeded: false,
            changed: false,
            ineffective: true,
        });
        result
    }

    pub fn into_response(self, ending: String) -> Result<Response> {
        let mut response = Response::from_incident(self.engine, self.incident)?;
        response.steps.extend(self.refused);
        Ok(Response { ending, ..response })
    }
}
