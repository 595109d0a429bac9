//! The loop behind `stair run`: advance, decide, and again.

use std::collections::HashSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Serialize;
use stair_api::*;

use super::prompts::{self, PromptReply};
use super::{Responder, ensure_no_failed_actions};
use crate::terminal::start_line;
use crate::views;
use crate::views::decision::DetailLevel;

/// Proposals that one `stair run --yes` approves.
const MAX_UNATTENDED_APPROVALS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ApprovalMode {
    Ask,
    /// Approves all that policy allows. It answers no question, and never marks a manual step done.
    All,
}

/// The incident's state at the end of `stair run`.
#[derive(Serialize)]
pub struct RunResult {
    #[serde(flatten)]
    pub summary: IncidentSummary,
    pub outcome: PlanOutcome,
    pub message: Option<String>,
    /// The actions that this run started.
    pub actions: Vec<Action>,
    pub proposal: Option<Proposal>,
    pub questions: Vec<Question>,
    pub manual_steps: Vec<Action>,
    pub follow_ups: Vec<String>,
    pub notices: Vec<String>,
    pub coverage_gaps: Vec<CoverageGap>,
    pub notebook: Option<PathBuf>,
    /// An earlier run's failed action on a host that is still unreachable.
    #[serde(skip)]
    unreachable: Option<Action>,
}

impl RunResult {
    /// Returns an error that lists the failed actions, unless the status is recovered or quiet.
    pub fn ensure_success(&self) -> Result<()> {
        let finished = matches!(self.summary.status, Status::Recovered | Status::Quiet);
        let failed = |action: &&Action| matches!(action.status, ActionStatus::Failed | ActionStatus::Unknown);
        ensure_no_failed_actions(self.actions.iter().chain(&self.unreachable).filter(failed).filter(|_| !finished))
    }
}

impl Responder<'_> {
    /// Advances incident `id` until it ends or needs manual input, then prints the open items.
    pub fn run_response_loop(&self, id: IncidentId, approvals: ApprovalMode) -> Result<RunResult> {
        let earlier_actions = self.engine.get_incident(id)?.actions.len();
        let mut skipped_questions = HashSet::new();
        let mut round_count = 0;
        let plan = loop {
            round_count += 1;
            if approvals == ApprovalMode::All && round_count > MAX_UNATTENDED_APPROVALS {
                let message =
                    format!("stopped after {MAX_UNATTENDED_APPROVALS} approvals; look at {id} before going on");
                bail!(ErrorKind::Stuck.error(message));
            }
            let Outcome::Planned(plan) = self.submit_command(Command::Advance { incident: id })? else {
                bail!("the engine returned no plan for {id}");
            };
            let flow = match (&plan.proposal, approvals) {
                (Some(proposal), _) => self.handle_proposal(proposal, approvals)?,
                (None, ApprovalMode::Ask) if !self.session.json => {
                    self.handle_next_question(id, &mut skipped_questions)?
                }
                (None, _) => Break(()),
            };
            if flow.is_break() {
                break plan;
            }
        };
        let incident = self.engine.get_incident(id)?;
        if !self.session.json {
            views::incident::print_run_summary(&incident, plan.message.as_deref());
        }
        let is_blocking = |action: &&Action| {
            action.status == ActionStatus::Failed
                && !action.result.is_empty()
                && incident.notices.iter().any(|notice| notice.ends_with(&action.result))
        };
        Ok(RunResult {
            summary: incident.summary.clone(),
            outcome: plan.outcome,
            message: plan.message,
            actions: incident.actions[earlier_actions..].to_vec(),
            unreachable: incident.actions[..earlier_actions].iter().rfind(is_blocking).cloned(),
            proposal: incident.get_waiting_proposal().cloned(),
            questions: incident.list_open_questions().cloned().collect(),
            manual_steps: incident.list_pending_manual_steps().cloned().collect(),
            follow_ups: incident.follow_ups.clone(),
            notices: incident.notices.clone(),
            coverage_gaps: incident.coverage_gaps.clone(),
            notebook: self.write_notebook(&incident),
        })
    }

    fn handle_proposal(&self, proposal: &Proposal, approvals: ApprovalMode) -> Result<ControlFlow<()>> {
        // With `--yes`, manual instructions are printed at the end of the run.
        let defers_instructions = approvals == ApprovalMode::All && proposal.steps.iter().all(|step| step.manual);
        self.print_proposal(proposal, if defers_instructions { DetailLevel::Outline } else { DetailLevel::Approval });
        let reply = match approvals {
            ApprovalMode::All => PromptReply::Submit(Command::Approve { proposal: proposal.id }),
            // `--json` does not print the proposal, so do not prompt.
            ApprovalMode::Ask if self.session.json => return Ok(Break(())),
            ApprovalMode::Ask => prompts::prompt_for_decision(proposal)?,
        };
        let PromptReply::Submit(command) = reply else { return Ok(Break(())) };
        let approving = matches!(command, Command::Approve { .. });
        let submitted = self.submit_and_echo(command);
        let incident = self.engine.get_incident(proposal.id.incident)?;
        let is_pending = incident.get_waiting_proposal().is_some_and(|waiting| waiting.id == proposal.id);
        match submitted {
            Ok(()) if approving && is_pending => Ok(Break(())),
            Ok(()) => Ok(Continue(())),
            // The proposal expired, or another user decided it while the prompt was open.
            Err(error) if get_error_kind(&error) == Some(ErrorKind::Stale) && !is_pending => {
                views::print_warning(error);
                Ok(Continue(()))
            }
            Err(error) => Err(error),
        }
    }

    fn handle_next_question(
        &self,
        id: IncidentId,
        skipped_questions: &mut HashSet<QuestionId>,
    ) -> Result<ControlFlow<()>> {
        for question in self.engine.get_incident(id)?.list_open_questions() {
            if skipped_questions.contains(&question.id) {
                continue;
            }
            views::decision::print_question(question);
            match prompts::prompt_for_answer(question)? {
                PromptReply::Submit(command) => return self.submit_and_echo(command).map(Continue),
                PromptReply::Skip => drop(skipped_questions.insert(question.id)),
                PromptReply::Quit => break,
            }
        }
        Ok(Break(()))
    }

    fn submit_and_echo(&self, command: Command) -> Result<()> {
        let id = command.get_incident_id();
        match self.submit_command(command)? {
            Outcome::Heard(note) if !self.session.json => views::decision::print_note(id, &note),
            Outcome::Recorded { message } => {
                self.session.print_status(start_line().with_hanging_indent().with_text(message))
            }
            _ => {}
        }
        Ok(())
    }
}

fn get_error_kind(error: &anyhow::Error) -> Option<ErrorKind> {
    error.downcast_ref::<Error>().map(|error| error.kind)
}
