//! How a response ends when planning finds nothing to do, or runs into a limit.

use stair_api::format::format_count;
use stair_api::*;

use super::proposal::build_done_plan;
use super::request_handler::RequestHandler;
use crate::engine::LocalEngine;
use stair_planning::coverage::list_gaps;
use stair_planning::objectives::{IncidentContext, ResponsePlan};
use stair_types::schema::{ConclusionReason, EventPayload};

impl RequestHandler<'_> {
    /// Returns `None` if the incident has changed since `case`, since the conclusion might not hold for that.
    pub fn conclude_response(&self, case: IncidentContext, agenda: &ResponsePlan) -> Result<Option<Plan>> {
        let reason = derive_conclusion_reason(case, agenda);
        let (status, message) = describe_conclusion(reason);
        let plan = build_done_plan(case.state.get_stage(), message.clone());
        if case.state.conclusion.is_some() && case.state.conclusion_reason == Some(reason) {
            return Ok(Some(plan));
        }
        self.write_events(|writer| {
            if writer.get_state().get_revision() != case.state.get_revision() {
                return Ok(None);
            }
            writer
                .append(&Actor::new_system(), EventPayload::Concluded { status, message, reason: Some(reason) })
                .map(|()| Some(plan))
        })
    }

    /// Tells every front end that a loop reached `limit`, and returns the error for the caller.
    pub fn record_limit_reached(&self, limit: &str) -> Error {
        let message = format!("Stair stopped after {limit}; look at {} before going on", self.incident);
        let recorded = self.append_event(EventPayload::Concluded {
            status: Status::Waiting,
            message: format!("{message}."),
            reason: None,
        });
        recorded.err().unwrap_or_else(|| ErrorKind::Stuck.error(message))
    }
}

fn derive_conclusion_reason(case: IncidentContext, agenda: &ResponsePlan) -> ConclusionReason {
    let actions = case.state.actions.iter().map(|action_record| &action_record.action);
    let changes = actions.filter(|action| action.step.impact != Impact::None);
    let has_changed = changes.clone().any(|action| action.status == ActionStatus::Succeeded);
    let manual_count = case.state.list_pending_manual_steps().count();
    let open_count = agenda.unmet.len()
        + agenda.objectives.len()
        + changes.filter(|action| action.status == ActionStatus::Unknown).count();
    let gap_count = list_gaps(case).iter().filter(|gap| gap.accepted_by.is_none()).count();
    if manual_count > 0 {
        ConclusionReason::ManualSteps(manual_count)
    } else if open_count > 0 {
        ConclusionReason::OpenItems(open_count)
    } else if gap_count > 0 {
        ConclusionReason::CoverageGaps(gap_count)
    } else if !has_changed {
        ConclusionReason::NoChangeNeeded
    } else if case.findings.list_compromised_hosts().next().is_some() {
        ConclusionReason::Recovered
    } else {
        ConclusionReason::Contained
    }
}

fn describe_conclusion(reason: ConclusionReason) -> (Status, String) {
    match reason {
        ConclusionReason::ManualSteps(count) => {
            (Status::Waiting, format!("Waiting for {} to be done and marked done.", format_count(count, "manual step")))
        }
        ConclusionReason::OpenItems(count) => {
            let items = format_count(count, "item");
            (Status::Waiting, format!("Stair has done all that it may. Left for people: {items}; see the follow-ups."))
        }
        ConclusionReason::CoverageGaps(count) => {
            let gaps = format_count(count, "coverage gap");
            (Status::Waiting, format!("Nothing more to do, but no all-clear until a lead closes or accepts {gaps}."))
        }
        ConclusionReason::NoChangeNeeded => (Status::Quiet, "The evidence calls for no change.".into()),
        ConclusionReason::Recovered => {
            (Status::Recovered, "Recovered: everything that was found is dealt with.".into())
        }
        ConclusionReason::Contained => {
            (Status::Recovered, "Contained: the attack is shut out, and nothing shows that it got in.".into())
        }
    }
}

impl LocalEngine {
    /// Makes the incident wait for a person, with `message` in its timeline.
    pub fn record_halt(&self, incident: IncidentId, message: String) -> Result<()> {
        self.load_state(incident)?;
        self.run_transaction(&RequestId::random(), |transaction| {
            transaction.with_incident(incident, |writer| {
                let ledger = writer.get_state();
                if ledger.status_override.is_some()
                    || ledger.conclusion.as_ref().is_some_and(|(_, known)| *known == message)
                {
                    return Ok(());
                }
                writer.append(
                    &Actor::new_system(),
                    EventPayload::Concluded { status: Status::Waiting, message, reason: None },
                )
            })
        })
    }
}
