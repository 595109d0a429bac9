use stair_api::*;

use crate::support::*;

#[test]
fn a_redelivered_request_returns_its_first_outcome() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    let request = Request::new(build_actor("first"), Command::Approve { proposal: fixture.get_proposal().id });
    let outcome = fixture.engine.submit_request(request.clone()).unwrap();
    let revision = fixture.get_view().summary.revision;
    assert_eq!(fixture.open_second_engine().submit_request(request).unwrap(), outcome);
    assert_eq!(fixture.get_view().summary.revision, revision);
}

#[test]
fn of_two_processes_that_approve_at_once_one_wins() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    let (proposal, other) = (fixture.get_proposal(), fixture.open_second_engine());
    let approve = |engine: &dyn Engine, name| {
        engine.submit_request(Request::new(build_actor(name), Command::Approve { proposal: proposal.id }))
    };
    let outcomes = std::thread::scope(|scope| {
        let second = scope.spawn(|| approve(&other, "second"));
        [approve(&fixture.engine, "first"), second.join().unwrap()]
    });
    assert_eq!(outcomes.iter().filter(|outcome| outcome.is_ok()).count(), 1);
    assert_eq!(fixture.get_view().actions.len(), proposal.steps.len());
}

#[test]
fn two_approvers_must_be_two_people() {
    let fixture = TestEngine::with_config("[[policy.rules]]\ndecision = 'two_approvers'", AuthLog::new_compromise());
    let approve = Command::Approve { proposal: fixture.get_proposal().id };
    assert!(matches!(fixture.submit(approve.clone()), Outcome::Recorded { .. }));
    assert_eq!(fixture.submit_as("First", approve.clone()).unwrap_err().kind, ErrorKind::Forbidden);
    assert!(fixture.get_view().actions.is_empty());
    assert!(matches!(fixture.submit_as("second", approve).unwrap(), Outcome::Acted { .. }));
}

#[test]
fn stair_cannot_approve_its_own_change() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    let request = Request::new(Actor::new_system(), Command::Approve { proposal: fixture.get_proposal().id });
    assert_eq!(fixture.engine.submit_request(request).unwrap_err().kind, ErrorKind::Forbidden);
}

#[test]
fn a_rejected_step_returns_only_after_a_replan() {
    let fixture = TestEngine::new(AuthLog::default().with_failures(9, "root", "203.0.113.9"));
    fixture.submit(Command::Reject { proposal: fixture.get_proposal().id, reason: "not tonight".into() });
    assert_eq!(fixture.advance_response().outcome, PlanOutcome::Done);
    fixture.submit(Command::Replan { incident: fixture.id });
    assert_eq!(list_blocked_addresses(&fixture.get_proposal().steps), ["203.0.113.9"]);
}

#[test]
fn an_amendment_passes_the_guards_and_needs_its_own_approval() {
    let fixture = TestEngine::with_config("policy.trusted = ['192.0.2.1']", AuthLog::new_compromise());
    let proposal = fixture.get_proposal().id;
    let amend = |range: &str| Command::Amend {
        proposal,
        step: 0,
        arguments: [("addresses".into(), serde_json::json!([range]))].into(),
    };
    assert_eq!(fixture.submit_as("first", amend("192.0.2.0/24")).unwrap_err().kind, ErrorKind::Forbidden);
    fixture.submit(amend("203.0.113.0/24"));
    assert_eq!(fixture.submit_as("first", Command::Approve { proposal }).unwrap_err().kind, ErrorKind::Stale);
    assert_eq!(list_blocked_addresses(&fixture.get_proposal().steps), ["203.0.113.0/24"]);
}

#[test]
fn nothing_is_approved_while_the_incident_is_paused() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    let approve = Command::Approve { proposal: fixture.get_proposal().id };
    fixture.submit(Command::Pause { incident: fixture.id });
    assert_eq!(fixture.submit_as("first", approve.clone()).unwrap_err().kind, ErrorKind::Forbidden);
    fixture.submit(Command::Resume { incident: fixture.id });
    assert!(matches!(fixture.submit(approve), Outcome::Acted { .. }));
}

#[test]
fn replaying_the_log_gives_the_same_view() {
    let fixture = TestEngine::new(AuthLog::from_shared_address());
    fixture.complete_response();
    fixture.submit_feedback("203.0.113.9 is hostile");
    fixture.complete_response();
    assert_eq!(fixture.open_second_engine().get_incident(fixture.id).unwrap(), fixture.get_view());
}

#[test]
fn a_proposal_that_waited_for_four_hours_cannot_be_approved() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    let proposal = fixture.get_proposal();
    assert_eq!(proposal.expires.duration_since(proposal.created), jiff::SignedDuration::from_hours(4));
    let database = rusqlite::Connection::open(fixture.directory.path().join(".stair/stair.db")).unwrap();
    let times = [proposal.expires, proposal.created].map(|time| time.to_string());
    database.execute("UPDATE events SET record = replace(record, ?, ?)", times).unwrap();

    let later = TestEngine { engine: fixture.open_second_engine(), ..fixture };
    assert_eq!(later.get_view().get_proposal(proposal.id).unwrap().status, ProposalStatus::Expired);
    let refusal = later.submit_as("first", Command::Approve { proposal: proposal.id }).unwrap_err();
    assert!(refusal.kind == ErrorKind::Stale && refusal.message.contains("expired"), "{refusal}");
    assert!(later.get_view().actions.is_empty());
    assert_eq!(later.get_proposal().steps, proposal.steps);
}
