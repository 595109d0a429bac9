//! The transition function refuses what cannot have happened, and then changes nothing.

use stair_api::*;
use stair_state::IncidentState;
use stair_types::goals::{ObjectiveKey, Phase};
use stair_types::schema::{EventPayload, FailureCause};

use crate::support::*;

fn apply_record(ledger: &mut IncidentState, record: EventPayload) -> Result<()> {
    let (kind, subject, text) = record.describe_event(|id| id.to_string());
    let (cursor, incident, at) = (ledger.get_revision() + 1, ledger.id, jiff::Timestamp::now());
    ledger.apply_event(Event { cursor, incident, at, by: build_actor("first"), kind, subject, text }, record)
}

#[test]
fn a_refused_record_changes_nothing() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    let proposal = fixture.get_proposal();
    fixture.submit(Command::Approve { proposal: proposal.id });
    let action = fixture.get_view().actions[0].clone();
    let mut other_step = action.clone();
    other_step.step.call.capability = "isolate_host".into();
    let build_proposed = || EventPayload::Proposed {
        proposal: proposal.clone().into(),
        objective: ObjectiveKey::Phase(Phase::Contain),
        urgent_targets: Vec::new(),
    };
    let build_started = |action: &Action| EventPayload::ActionStarted { action: action.clone().into() };
    let build_finished = || EventPayload::ActionFinished {
        action: action.id,
        status: ActionStatus::Succeeded,
        effect: None,
        result: String::new(),
        unreachable: false,
        cause: None,
    };
    let build_approved = || EventPayload::Approved { proposal: proposal.id, complete: true };
    let mut ledger = IncidentState::new(fixture.id);
    for (accepted, refused) in [
        (EventPayload::Opened, build_started(&action)),
        (build_proposed(), build_started(&action)),
        (build_approved(), build_started(&other_step)),
        (build_started(&action), build_approved()),
        (build_finished(), build_finished()),
        (
            EventPayload::Concluded { status: Status::Recovered, message: "Recovered".into(), reason: None },
            build_proposed(),
        ),
    ] {
        apply_record(&mut ledger, accepted).unwrap();
        let state_before = format!("{ledger:?}");
        assert!(apply_record(&mut ledger, refused.clone()).is_err(), "{refused:?}");
        assert_eq!(format!("{ledger:?}"), state_before);
    }
}

#[test]
fn a_format_1_record_gets_its_failure_cause_from_its_result() {
    let desk = TestEngine::new(AuthLog::new_compromise());
    let proposal = desk.get_proposal();
    desk.submit(Command::Approve { proposal: proposal.id });
    let action = desk.get_view().actions[0].clone();
    for (result, expected_cause) in [("it was interrupted", Some(FailureCause::Interrupted)), ("find: not found", None)]
    {
        let (status, result) = (ActionStatus::Failed, result.into());
        let finished = EventPayload::ActionFinished {
            action: action.id,
            status,
            effect: None,
            result,
            unreachable: false,
            cause: None,
        };
        assert!(!serde_json::to_string(&finished).unwrap().contains("cause"));
        let mut ledger = IncidentState::new(desk.id);
        for record in [
            EventPayload::Opened,
            EventPayload::Proposed {
                proposal: proposal.clone().into(),
                objective: "contain".to_owned().into(),
                urgent_targets: Vec::new(),
            },
            EventPayload::Approved { proposal: proposal.id, complete: true },
            EventPayload::ActionStarted { action: action.clone().into() },
            finished,
        ] {
            apply_record(&mut ledger, record).unwrap();
        }
        assert_eq!(ledger.actions[0].cause, expected_cause);
    }
}
