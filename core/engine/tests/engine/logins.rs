use stair_api::*;

use crate::support::*;

#[test]
fn a_guessed_password_is_handled_in_all_six_stages() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    assert_eq!(list_blocked_addresses(&fixture.get_proposal().steps), ["203.0.113.9"]);
    assert_eq!(fixture.complete_response().outcome, PlanOutcome::Done);

    let view = fixture.get_view();
    assert_eq!(view.summary.status, Status::Recovered);
    assert!(view.stages.iter().all(|stage| stage.progress == Progress::Done), "{:?}", view.stages);
    assert!(view.list_active_changes().all(|action| action.step.call.capability != "lock_account"));
    assert_eq!(fixture.get_disposition("192.0.2.1"), Disposition::Observed);
}

#[test]
fn a_person_who_mistypes_is_not_flagged() {
    let fixture = TestEngine::new(
        AuthLog::default()
            .with_login("ops", "192.0.2.1")
            .with_failures(6, "ops", "192.0.2.1")
            .with_login("ops", "192.0.2.1"),
    );
    assert_eq!(fixture.advance_response().outcome, PlanOutcome::Done);
    assert_eq!(fixture.get_view().summary.status, Status::Quiet);
}

#[test]
fn many_addresses_that_share_the_brute_force_make_one_proposal() {
    let log = (1..=200).fold(AuthLog::default(), |log, bot| log.with_failures(2, "root", &format!("198.51.100.{bot}")));
    let fixture = TestEngine::new(log);
    assert_eq!(list_blocked_addresses(&fixture.get_proposal().steps).len(), 200);
    fixture.complete_response();
    assert_eq!(fixture.get_view().proposals.len(), 1);
}

#[test]
fn trust_prevents_blocking_but_not_the_response() {
    let log = AuthLog::default().with_failures(12, "deploy", "192.0.2.7").with_login("deploy", "192.0.2.7");
    let steps = TestEngine::with_config("policy.trusted = ['192.0.2.0/24']", log).get_proposal().steps;
    assert_eq!(steps.iter().map(|step| step.call.capability.as_str()).collect::<Vec<_>>(), ["lock_account"]);
}

#[test]
fn a_shared_address_is_asked_about_while_the_rest_goes_on() {
    let fixture = TestEngine::new(AuthLog::from_shared_address());
    let plan = fixture.complete_response();
    assert_eq!(plan.outcome, PlanOutcome::Abstained);
    assert!(plan.deliberation.consistency <= plan.deliberation.threshold);
    assert!(plan.question.unwrap().text.contains("203.0.113.9"));

    let view = fixture.get_view();
    let used = |capability| view.actions.iter().any(|action| action.step.call.capability == capability);
    assert!(used("rotate_password") && !used("block_address"));
}

#[test]
fn the_address_that_logged_in_comes_before_those_that_guessed_more() {
    let log =
        (1..=5).fold(AuthLog::new_compromise(), |log, bot| log.with_failures(30, "root", &format!("198.51.100.{bot}")));
    let view = TestEngine::new(log).get_view();
    let first = view.nodes.iter().find(|node| node.class == NodeClass::Address).unwrap();
    assert_eq!(first.name, "203.0.113.9");
}
