//! The transition function, which folds one event into the state.

use std::sync::Arc;

use stair_types::schema::FailureCause;
use stair_types::schema::{EventPayload, ModelEvent};
use stair_types::*;

use crate::incident_state::IncidentState;
use crate::records::{ActionRecord, InactiveReason, ProposalRecord};

impl IncidentState {
    /// The one transition function, for new records and for replay. A record that cannot follow this history is an
    /// error, and changes nothing.
    pub fn apply_event(&mut self, event: Event, record: EventPayload) -> Result<()> {
        self.validate_event(&record)?;
        let cursor = event.cursor;
        let decision = |approved, reason| Decision { by: event.by.clone(), approved, reason, at: event.at };
        let reopens = [
            EventKind::EvidenceAdded,
            EventKind::Proposed,
            EventKind::Abstained,
            EventKind::Undone,
            EventKind::ActionFinished,
        ];
        if reopens.contains(&event.kind)
            || matches!(&record, EventPayload::Heard { statements, .. } if !statements.is_empty())
        {
            self.conclusion = None;
        }
        if !record.is_planning_only() {
            self.plan_revision = cursor;
        }
        match record {
            EventPayload::Opened => {}
            EventPayload::EvidenceAdded { evidence, content } => self.add_evidence(evidence, content, cursor),
            EventPayload::Proposed { mut proposal, objective, urgent_targets } => {
                share_steps(&mut proposal, self.proposals.last().map(|proposal_record| &proposal_record.proposal));
                let (proposal, declined, is_reason_unclear) = (*proposal, None, false);
                self.proposals.push(ProposalRecord {
                    proposal,
                    objective,
                    declined_cursor: declined,
                    is_reason_unclear,
                    urgent_targets,
                });
            }
            EventPayload::Abstained { question, objective } => self.questions.push((*question, objective)),
            EventPayload::Settled { question: id } => {
                let (question, _) = &mut self.questions[id.number as usize - 1];
                (question.open, question.settled) = (false, Some(event.at));
            }
            EventPayload::Approved { proposal, complete } => {
                let proposal = &mut self.get_proposal_mut(proposal).proposal;
                proposal.decisions.push(decision(true, None));
                if complete {
                    proposal.status = ProposalStatus::Approved;
                }
            }
            EventPayload::Rejected { proposal, reason, declined } => {
                let proposal_record = self.get_proposal_mut(proposal);
                proposal_record
                    .proposal
                    .decisions
                    .push(decision(false, Some(reason).filter(|reason| !reason.is_empty())));
                proposal_record.proposal.status = ProposalStatus::Rejected;
                proposal_record.declined_cursor = declined.then_some(cursor);
            }
            EventPayload::Withdrawn { proposal, .. } => {
                let proposal = &mut self.get_proposal_mut(proposal).proposal;
                let expired = proposal.expires <= event.at;
                proposal.status = if expired { ProposalStatus::Expired } else { ProposalStatus::Withdrawn };
            }
            EventPayload::Replanned => {
                self.replan_cursor = cursor;
                self.retry_cursors.extend(std::mem::take(&mut self.unreachable).into_keys().map(|host| (host, cursor)));
            }
            EventPayload::ActionStarted { action } => {
                self.actions.push(ActionRecord {
                    action: *action,
                    intent: None,
                    cursor,
                    finished_cursor: 0,
                    unreachable: false,
                    cause: None,
                    inactive_reason: None,
                    pending_extension: None,
                });
            }
            EventPayload::Intended { intent } => {
                let action_record = self.touch_action(intent.action, cursor);
                action_record.action.expires = intent.expires;
                action_record.intent = Some(intent);
            }
            EventPayload::ActionFinished { action, status, effect, result, unreachable, cause } => {
                let action_record = self.touch_action(action, cursor);
                let action = &mut action_record.action;
                let took_effect = matches!(status, ActionStatus::Succeeded | ActionStatus::Unknown);
                action.in_force =
                    took_effect && (action_record.intent.is_some() || action.step.manual) && action.step.undo.is_some();
                (action_record.finished_cursor, action_record.unreachable) = (cursor, unreachable);
                action_record.cause = cause.or_else(|| FailureCause::from_format_1_result(&result));
                (action.status, action.effect, action.finished) = (status, effect, Some(event.at));
                action.result.clone_from(&result);
                action.undo_failed = false;
                match action.step.call.host.clone().filter(|_| !action.step.manual) {
                    Some(host) if unreachable => drop(self.unreachable.insert(host, result)),
                    Some(host) => drop(self.unreachable.remove(&host)),
                    None => {}
                }
            }
            EventPayload::Undone { action, lifted, result, .. } => {
                let action_record = self.touch_action(action, cursor);
                action_record.inactive_reason = None;
                let action = &mut action_record.action;
                (action.in_force, action.undo_failed) = (false, false);
                if !lifted {
                    (action.status, action.result) = (ActionStatus::Undone, result);
                }
            }
            EventPayload::UndoFailed { action, result } => {
                let action = &mut self.touch_action(action, cursor).action;
                (action.undo_failed, action.result) = (true, format!("The undo failed: {result}"));
            }
            EventPayload::ExtensionApproved { action, minutes } => {
                self.touch_action(action, cursor).pending_extension = Some((decision(true, None), minutes));
            }
            EventPayload::Expired { action } => {
                let last_all_clear = self.last_all_clear;
                let action_record = self.touch_action(action, cursor);
                action_record.inactive_reason =
                    Some(InactiveReason::Expired { is_early: last_all_clear < action_record.finished_cursor });
                action_record.action.in_force = false;
            }
            EventPayload::Extended { action, until } => {
                let action_record = self.touch_action(action, cursor);
                (action_record.inactive_reason, action_record.pending_extension, action_record.action.in_force) =
                    (None, None, true);
                action_record.action.expires = Some(until);
                if let Some(intent) = &mut action_record.intent {
                    intent.expires = Some(until);
                }
            }
            EventPayload::Heard { note, statements } => {
                if !note.not_understood.is_empty() {
                    self.model_history.last_note_cursor = cursor;
                    let previous = Some(self.get_revision());
                    let just_declined =
                        self.proposals.iter_mut().rfind(|proposal_record| proposal_record.declined_cursor == previous);
                    if let Some(proposal_record) =
                        just_declined.filter(|proposal_record| has_reason(&proposal_record.proposal, &note.text))
                    {
                        proposal_record.is_reason_unclear = true;
                    }
                }
                self.notes.push(note);
                statements.into_iter().for_each(|statement| self.add_assertion(statement, cursor));
                self.facts_revision = cursor;
            }
            EventPayload::Accepted { gaps, .. } => {
                self.accepted_gaps.extend(gaps.into_iter().map(|gap| (gap.id, event.by.clone())));
                self.conclusion = None;
            }
            EventPayload::StatusSet { status, findings, .. } => {
                self.status_override = Some(status).filter(|status| *status != Status::Open);
                self.stored_findings = self.stored_findings.take().or(findings).filter(|_| status.is_closed());
            }
            EventPayload::Concluded { status, message, reason } => {
                self.conclusion_reason = reason;
                if status.is_terminal() {
                    self.last_all_clear = cursor;
                }
                self.conclusion = Some((status, message));
            }
            EventPayload::Consulted(consulted) => {
                if matches!(consulted, ModelEvent::Read { .. }) {
                    self.facts_revision = cursor;
                }
                self.model_history.add_event(&event, consulted);
            }
            EventPayload::Retrying { host } => {
                self.unreachable.remove(&host);
                self.retry_cursors.insert(host, cursor);
            }
            EventPayload::ModelUsed { usage } => {
                let total = &mut self.model_usage;
                total.calls += usage.calls;
                total.input_tokens += usage.input_tokens;
                total.output_tokens += usage.output_tokens;
                total.cost = [total.cost, usage.cost].into_iter().flatten().reduce(|sum, cost| sum + cost);
            }
        }
        self.events.push(event);
        Ok(())
    }

    /// Adds `statement`, and removes the earlier assertions that it revokes.
    pub fn add_assertion(&mut self, statement: AnalystAssertion, cursor: u64) {
        self.assertions.retain(|(earlier, _)| !statement.revokes_assertion(earlier));
        self.assertions.push((statement, cursor));
    }

    fn get_proposal_mut(&mut self, id: ProposalId) -> &mut ProposalRecord {
        &mut self.proposals[id.number as usize - 1]
    }

    /// Also notes `cursor` as that of the action's latest record.
    fn touch_action(&mut self, id: ActionId, cursor: u64) -> &mut ActionRecord {
        let action_record = &mut self.actions[id.number as usize - 1];
        action_record.cursor = cursor;
        action_record
    }
}

/// A proposal repeats its best candidate and often the proposal before it, and one step can name 50,000 addresses.
fn share_steps(proposal: &mut Proposal, previous: Option<&Proposal>) {
    let earlier = previous.iter().flat_map(|previous| &previous.deliberation.candidates);
    let mut known: Vec<_> = earlier.map(|candidate| candidate.steps.clone()).collect();
    let own = proposal.deliberation.candidates.iter_mut().map(|candidate| &mut candidate.steps);
    for steps in own.chain([&mut proposal.steps]) {
        match known.iter().find(|known| Arc::ptr_eq(known, steps) || *known == steps) {
            Some(same) => *steps = same.clone(),
            None => known.push(steps.clone()),
        }
    }
}

fn has_reason(proposal: &Proposal, reason: &str) -> bool {
    proposal
        .decisions
        .last()
        .and_then(|decision| decision.reason.as_deref())
        .is_some_and(|given| given.trim() == reason)
}
