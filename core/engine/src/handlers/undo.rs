//! Active changes: reverting them, lifting them at the end, and extending them.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use stair_api::*;
use stair_harness::ExecutionResult;

use super::authorization::{Operation, authorize_proposal, check_mode};
use super::proposal::PROPOSAL_LIFETIME;
use super::proposal::start_action;
use super::request_handler::RequestHandler;
use stair_state::{ActionRecord, InactiveReason};
use stair_types::schema::EventPayload;

const CANCELLED_RESULT: &str = "Called off before it was marked done";

impl RequestHandler<'_> {
    /// Newest first. One that fails does not stop the others.
    pub fn undo_changes(&self, changes: ChangeScope) -> Result<Vec<Action>> {
        let ledger = self.engine.load_state(self.incident)?;
        let name = match changes {
            ChangeScope::Action(id) => ledger.get_action(id).map(|_| id.to_string())?,
            ChangeScope::Proposal(id) => ledger.get_proposal(id).map(|_| id.to_string())?,
            ChangeScope::All(id) => id.to_string(),
        };
        let scope =
            ledger.actions.iter().filter(|action_record| changes.includes_action(&action_record.action)).collect_vec();
        // Undoing a whole proposal or incident does not call off the instructions that an earlier undo gave.
        let is_undoable = |ActionRecord { action, inactive_reason: lapse, .. }: &ActionRecord| {
            (action.is_revertible() || *lapse == Some(InactiveReason::Lost))
                && (!action.step.call.is_containment_lift() || matches!(changes, ChangeScope::Action(_)))
        };
        let undoable = scope.iter().rev().filter(|action_record| is_undoable(action_record)).collect_vec();
        if undoable.is_empty() {
            let irreversible = scope.iter().any(|action_record| {
                action_record.action.step.undo.is_none() && action_record.action.step.impact != Impact::None
            });
            let reason = if irreversible && scope.len() == 1 { "cannot be undone" } else { "has no change in force" };
            return Err(ErrorKind::Stale.error(format!("{name} {reason}")));
        }
        if self.actor.via == Channel::Stair {
            return Err(ErrorKind::Forbidden.error(format!("undoing {name} needs a named person")));
        }
        let steps = undoable.iter().map(|action_record| action_record.action.step.clone()).collect_vec();
        check_mode(self.get_snapshot()?.get_context(), &ledger, Operation::Undo, &steps)?;
        let mut affected = Vec::new();
        for action_record @ ActionRecord { action, .. } in undoable {
            if is_manual_change(action_record) {
                let proposal = &ledger.get_proposal(action.proposal)?.proposal;
                affected.push(self.start_manual_undo(proposal, action, &self.actor)?);
            } else {
                self.revert_action(action_record, false, &self.actor).map(drop)?;
                affected.push(action.id);
            }
        }
        let after = self.engine.load_state(self.incident)?;
        affected.into_iter().map(|id| Ok(after.get_action(id)?.action.clone())).collect()
    }

    /// What a person did, a person reverses: `action` stays active until the returned manual step is marked done.
    fn start_manual_undo(&self, proposal: &Proposal, action: &Action, by: &Actor) -> Result<ActionId> {
        let arguments = [("actions", action.id.to_string()), ("changes", action.step.title.clone())];
        let arguments = arguments.map(|(name, value)| (name.into(), serde_json::json!([value]))).into();
        let step = Step {
            call: CapabilityCall {
                capability: LIFT_CONTAINMENT.into(),
                host: action.step.call.host.clone(),
                arguments,
            },
            title: format!("Undo by hand: {}", action.step.title),
            command: action.step.undo.clone().unwrap_or_default(),
            undo: None,
            reason: format!("{} was done by hand, so Stair cannot undo it", action.id),
            targets: Vec::new(),
            ..action.step.clone()
        };
        self.write_events(|writer| {
            let pending = writer
                .get_state()
                .list_pending_manual_steps()
                .find(|pending| pending.step.call == step.call)
                .map(|it| it.id);
            pending.map_or_else(|| start_action(writer, by, proposal, step).map(|started| started.id), Ok)
        })
    }

    /// The outer error is the store's, and the inner one the host's.
    fn revert_action(&self, action_record: &ActionRecord, lifted: bool, by: &Actor) -> Result<Result<String>> {
        let action = action_record.action.id;
        let outcome = action_record
            .intent
            .as_ref()
            .map_or(Ok(CANCELLED_RESULT.into()), |intent| self.engine.harness.undo(intent));
        let record = match &outcome {
            Ok(result) => EventPayload::Undone {
                action,
                lifted,
                cancelled: action_record.intent.is_none(),
                result: result.clone(),
            },
            Err(error) => EventPayload::UndoFailed { action, result: error.to_string() },
        };
        self.write_events(|writer| writer.append(by, record)).map(|()| outcome)
    }

    /// Carries out a lifting step of the approved `proposal`.
    pub fn lift_containment(&self, proposal: &Proposal, actions: &[ActionId]) -> Result<ExecutionResult> {
        let (ledger, stair) = (self.engine.load_state(self.incident)?, &Actor::new_system());
        let mut outcomes = Vec::new();
        for id in actions.iter().rev() {
            match ledger.get_action(*id) {
                Ok(action_record) if !action_record.action.in_force => {}
                Ok(action_record) if is_manual_change(action_record) => {
                    let manual_step = self.start_manual_undo(proposal, &action_record.action, stair)?;
                    outcomes.push(Ok(format!("{id} is left to a person, as {manual_step}")));
                }
                Ok(action_record) => outcomes.push(self.revert_action(action_record, true, stair)?),
                Err(error) => outcomes.push(Err(error)),
            }
        }
        let failure = outcomes.iter().find_map(|outcome| outcome.as_ref().err());
        Ok(ExecutionResult {
            status: if failure.is_some() { ActionStatus::Failed } else { ActionStatus::Succeeded },
            effect: Some(if failure.is_some() { Effect::Ineffective } else { Effect::Effective }),
            result: outcomes.iter().map(|outcome| outcome.clone().unwrap_or_else(|error| error.message)).join("; "),
            unreachable: failure.is_some_and(|error| error.kind == ErrorKind::Unreachable),
            cause: None,
            survey: None,
            logs: Vec::new(),
            preserved: Vec::new(),
        })
    }

    /// An extension is approved like the change itself.
    pub fn extend_action(&self, id: ActionId, minutes: u32) -> Result<Outcome> {
        let (snapshot, now) = (self.get_snapshot()?, Timestamp::now());
        let ActionRecord { action, intent, inactive_reason: lapse, pending_extension, .. } =
            snapshot.state.get_action(id)?;
        let is_due =
            (action.in_force || *lapse == Some(InactiveReason::Lost)) && action.expires.is_some_and(|end| end > now);
        let Some(intent) = intent.as_ref().filter(|_| is_due) else {
            return Err(ErrorKind::Stale.error(format!("{id} is not a change in force that expires")));
        };
        let until = now.checked_add(SignedDuration::from_mins(minutes.into())).ok().filter(|_| minutes > 0);
        let until = until
            .ok_or_else(|| ErrorKind::Invalid.error(format!("a change cannot be extended by {minutes} minutes")))?;
        let first_approval = pending_extension.iter().filter(|(decision, approved_minutes)| {
            *approved_minutes == minutes && now < decision.at + PROPOSAL_LIFETIME
        });
        let extension = Proposal {
            steps: [action.step.clone()].into(),
            decisions: first_approval.map(|(decision, _)| decision.clone()).collect(),
            expires: now + PROPOSAL_LIFETIME,
            ..snapshot.state.get_proposal(action.proposal)?.proposal.clone()
        };
        if authorize_proposal(snapshot.get_context(), &snapshot.state, Operation::Extend, extension, &self.actor)?
            .is_none()
        {
            self.write_events(|writer| {
                writer.append(&self.actor, EventPayload::ExtensionApproved { action: id, minutes })
            })?;
            let message =
                format!("Your approval is recorded. {id} is extended once a second person asks for the same.");
            return Ok(Outcome::Recorded { message });
        }
        self.engine.harness.extend(intent, until)?;
        self.write_events(|writer| {
            writer.append(&self.actor, EventPayload::Extended { action: id, until })?;
            Ok(Outcome::Acted { actions: vec![writer.get_state().get_action(id)?.action.clone()] })
        })
    }
}

fn is_manual_change(action_record: &ActionRecord) -> bool {
    action_record.intent.is_none() && action_record.action.in_force
}
