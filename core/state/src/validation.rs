//! Which records can follow a history. They are checked before any of the state changes.

use stair_types::*;

use crate::incident_state::{IncidentState, build_not_found_error};
use stair_types::schema::EventPayload;

impl IncidentState {
    pub(super) fn validate_event(&self, record: &EventPayload) -> Result<()> {
        match record {
            EventPayload::Proposed { proposal, .. } => {
                // One that needs no approval is approved in the same transaction, so it never waits beside another.
                let would_wait = proposal.approvals_needed > 0 && self.get_waiting_proposal().is_some();
                let is_next = proposal.id == self.get_next_proposal_id() && !would_wait;
                is_next.ok_or_else(|| ErrorKind::Stale.error("another proposal was made at the same moment"))
            }
            EventPayload::Abstained { question, .. } => (question.id == self.get_next_question_id())
                .ok_or_else(|| ErrorKind::Stale.error(format!("question {} is out of order", question.id))),
            EventPayload::Settled { question } => (1..self.get_next_question_id().number)
                .contains(&question.number)
                .ok_or_else(|| build_not_found_error("question", question)),
            EventPayload::Approved { proposal, .. }
            | EventPayload::Rejected { proposal, .. }
            | EventPayload::Withdrawn { proposal, .. } => check_waiting(&self.get_proposal(*proposal)?.proposal),
            EventPayload::ActionStarted { action } => self.validate_start(action),
            EventPayload::Intended { intent } => self.validate_unfinished(intent.action),
            EventPayload::ActionFinished { action, .. } => self.validate_unfinished(*action),
            EventPayload::Undone { action, .. }
            | EventPayload::UndoFailed { action, .. }
            | EventPayload::ExtensionApproved { action, .. }
            | EventPayload::Expired { action }
            | EventPayload::Extended { action, .. } => self.get_action(*action).map(drop),
            EventPayload::Opened
            | EventPayload::EvidenceAdded { .. }
            | EventPayload::Replanned
            | EventPayload::Retrying { .. }
            | EventPayload::Heard { .. }
            | EventPayload::Accepted { .. }
            | EventPayload::StatusSet { .. }
            | EventPayload::Concluded { .. }
            | EventPayload::ModelUsed { .. }
            | EventPayload::Consulted(_) => Ok(()),
        }
    }

    fn validate_start(&self, Action { id, proposal, step, .. }: &Action) -> Result<()> {
        let proposal = &self.get_proposal(*proposal)?.proposal;
        // The approval of a manual step covers the instructions that reverse it.
        let is_covered =
            || step.manual && step.call.is_containment_lift() || proposal.steps.iter().any(|it| it.call == step.call);
        if *id != self.get_next_action_id() {
            Err(ErrorKind::Internal.error(format!("action {id} is out of order")))
        } else if proposal.status != ProposalStatus::Approved || !is_covered() {
            Err(ErrorKind::Forbidden.error(format!("action {id} is not an approved step of {}", proposal.id)))
        } else {
            Ok(())
        }
    }

    fn validate_unfinished(&self, id: ActionId) -> Result<()> {
        match self.get_action(id)?.action.status {
            ActionStatus::Running | ActionStatus::Unknown => Ok(()),
            status => Err(ErrorKind::Stale.error(format!("{id} has already ended as {status}"))),
        }
    }
}

/// Fails with who decided first, or with what else became of the proposal.
pub fn check_waiting(proposal: &Proposal) -> Result<()> {
    let id = proposal.id;
    let message = match (proposal.status, proposal.decisions.last()) {
        (ProposalStatus::Waiting, _) => return Ok(()),
        (status @ (ProposalStatus::Approved | ProposalStatus::Rejected), Some(decision)) => {
            format!("{id} was already {status} by {}", decision.by.name)
        }
        (ProposalStatus::Expired, _) => format!("{id} has expired; plan again"),
        (status, _) => format!("{id} was {status}; plan again"),
    };
    Err(ErrorKind::Stale.error(message))
}
