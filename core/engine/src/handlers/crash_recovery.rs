//! Crash recovery: inspects the host for each interrupted action instead of repeating it.

use stair_api::*;
use stair_types::schema::FailureCause;

use super::execute::cancel_fallback_steps;
use super::proposal::withdraw_waiting_proposal;
use super::request_handler::RequestHandler;
use stair_types::schema::EventPayload;

impl RequestHandler<'_> {
    /// Called with the incident's lock held, so whatever still counts as running has lost its process.
    pub fn recover_interrupted_actions(&self) -> Result<()> {
        let ledger = self.engine.load_state(self.incident)?;
        for action_record in &ledger.actions {
            let action = &action_record.action;
            let is_reachable =
                action.step.call.host.as_ref().is_some_and(|host| !ledger.unreachable.contains_key(host));
            match &action_record.intent {
                Some(intent)
                    if action.is_executing()
                        || action.status == ActionStatus::Unknown && action_record.unreachable && is_reachable =>
                {
                    self.finish_action(
                        self.get_snapshot()?.get_context(),
                        action,
                        self.engine.harness.inspect(intent),
                    )?;
                }
                None if action.is_executing() => self.append_event(EventPayload::ActionFinished {
                    action: action.id,
                    status: ActionStatus::Failed,
                    effect: None,
                    result: "it was interrupted before anything was changed".into(),
                    cause: Some(FailureCause::Interrupted),
                    unreachable: false,
                })?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Retries the unreachable `host`. If it responds, actions with an unknown status are inspected, and the
    /// fallback manual steps are planned again.
    pub fn retry_host(&self, host: &str) -> Result<()> {
        let ledger = self.engine.load_state(self.incident)?;
        let is_on_host = |step: &Step| step.call.host.as_deref() == Some(host);
        let is_fallback = |step: &Step| step.manual && is_on_host(step) && self.engine.is_automatable(step);
        let here = || ledger.actions.iter().filter(|action_record| is_on_host(&action_record.action.step));
        let last_reached = here()
            .filter(|action_record| !action_record.action.step.manual && !action_record.unreachable)
            .map(|action_record| action_record.finished_cursor)
            .max();
        let pending = here().filter(|action_record| {
            action_record.action.status == ActionStatus::Running && Some(action_record.cursor) > last_reached
        });
        let fallback_actions: Vec<ActionId> = pending
            .filter(|action_record| is_fallback(&action_record.action.step))
            .map(|action_record| action_record.action.id)
            .collect();
        if !self.engine.harness.is_reachable(host) {
            self.record_retry_time(host);
            return Ok(());
        }
        let stair = &Actor::new_system();
        self.write_events(|writer| {
            writer.append(stair, EventPayload::Retrying { host: host.into() })?;
            if writer
                .get_state()
                .get_waiting_proposal()
                .is_some_and(|proposal_record| proposal_record.proposal.steps.iter().any(is_fallback))
            {
                withdraw_waiting_proposal(writer, stair, &format!("{host} can be reached again"))?;
            }
            cancel_fallback_steps(writer, fallback_actions)
        })?;
        self.recover_interrupted_actions()
    }
}
