use stair_api::*;

use crate::support::*;

#[test]
fn each_choice_of_a_question_settles_it_when_it_is_typed() {
    for (choice, blocks) in [(0, true), (1, false), (2, false)] {
        let fixture = TestEngine::new(AuthLog::from_shared_address());
        let question = fixture.complete_response().question.unwrap();
        let note = fixture.submit_feedback(&question.choices[choice].say);
        assert_eq!(note.consequences, [format!("Settled {}", question.id)]);
        assert_eq!(
            fixture
                .advance_response()
                .proposal
                .is_some_and(|proposal| !list_blocked_addresses(&proposal.steps).is_empty()),
            blocks
        );
    }
}

#[test]
fn that_legitimate_users_share_the_address_protects_it_and_does_not_clear_the_compromise() {
    for answer in ["203.0.113.9 is shared", "203.0.113.9 is our office VPN"] {
        let fixture = TestEngine::new(AuthLog::from_shared_address());
        let question = fixture.complete_response().question.unwrap();
        assert_eq!(fixture.submit_feedback(answer).consequences, [format!("Settled {}", question.id)]);
        assert_eq!(fixture.get_disposition("deploy"), Disposition::Confirmed);
        assert!(
            fixture
                .advance_response()
                .proposal
                .is_none_or(|proposal| list_blocked_addresses(&proposal.steps).is_empty())
        );
    }
}

#[test]
fn allowlisting_an_address_withdraws_the_proposal_against_it() {
    let fixture = TestEngine::new(AuthLog::default().with_failures(9, "root", "10.0.0.5").with_failures(
        9,
        "root",
        "203.0.113.9",
    ));
    let first = fixture.get_proposal();
    let note = fixture.submit_feedback("10.0.0.5 is our scanner. Thanks all!");
    assert_eq!(note.understood, ["10.0.0.5 is legitimate, and will be left alone"]);
    assert_eq!(note.not_understood, ["Thanks all"]);
    assert_eq!(fixture.submit_as("first", Command::Approve { proposal: first.id }).unwrap_err().kind, ErrorKind::Stale);
    assert_eq!(list_blocked_addresses(&fixture.get_proposal().steps), ["203.0.113.9"]);
}

#[test]
fn an_uncertain_statement_changes_nothing_and_is_answered_with_choices() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    let before = fixture.get_proposal();
    let note = fixture.submit_feedback("203.0.113.9 might be our scanner");
    assert!(note.understood.is_empty());
    assert_eq!(note.choices.len(), 3);
    assert_eq!(fixture.get_proposal().id, before.id);
}

#[test]
fn a_forbidden_action_is_dropped_and_listed_as_a_follow_up() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    assert_eq!(fixture.submit_feedback("Don't lock deploy").understood.len(), 1);
    assert!(fixture.get_proposal().steps.iter().all(|step| step.call.capability != "lock_account"));
    fixture.complete_response();
    assert_ne!(fixture.get_view().summary.status, Status::Recovered);
    assert!(fixture.get_view().follow_ups.iter().any(|text| text.contains("deploy") && text.contains("ruled it out")));
}

#[test]
fn a_host_that_is_called_compromised_is_investigated() {
    let fixture = TestEngine::with_config("[hosts.db-1]\naddresses = ['10.0.0.20']", AuthLog::new_compromise());
    assert_eq!(fixture.submit_feedback("db-1 is compromised too").understood, ["db-1 is compromised"]);
    fixture.complete_response();
    assert!(
        fixture
            .get_view()
            .actions
            .iter()
            .any(|action| action.stage == Stage::Assessment && action.step.call.host.as_deref() == Some("db-1"))
    );
}

#[test]
fn the_reason_for_a_rejection_corrects_the_plan() {
    let fixture = TestEngine::new(AuthLog::default().with_failures(9, "root", "10.0.0.5").with_failures(
        9,
        "root",
        "203.0.113.9",
    ));
    fixture.submit(Command::Reject { proposal: fixture.get_proposal().id, reason: "10.0.0.5 is our scanner".into() });
    assert_eq!(list_blocked_addresses(&fixture.get_proposal().steps), ["203.0.113.9"]);
}

#[test]
fn a_file_that_a_person_found_on_a_host_that_is_unreachable_is_removed_unless_they_revoke_it() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    let note = fixture.submit_feedback(
        "/var/tmp/.x and /opt/agent/run on web-1 are malicious. 198.51.100.7:4444 is the C2. /tmp is hostile",
    );
    let expected = ["/var/tmp/.x on web-1", "/opt/agent/run on web-1", "198.51.100.7"];
    assert_eq!(note.understood, expected.map(|name| format!("{name} is hostile")));
    assert_eq!(note.not_understood, ["/tmp is hostile"]);
    fixture.submit_feedback("/opt/agent/run is legitimate");
    fixture.complete_response();
    let view = fixture.get_view();
    let evictions = view.actions.iter().filter(|action| action.stage == Stage::Eviction);
    let commands: String = evictions.map(|action| action.step.command.as_str()).collect();
    assert!(commands.contains("/var/tmp/.x") && !commands.contains("/opt/agent"), "{commands}");
}

#[test]
fn an_entity_must_stay_up_even_if_that_is_said_before_it_is_in_the_graph() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    fixture.submit_feedback("Don't touch /srv/shop/cron.php");
    fixture.submit_feedback("/srv/shop/cron.php is compromised");
    assert!(fixture.get_view().nodes.iter().any(|node| node.name == "/srv/shop/cron.php" && node.must_stay_up));
}

#[test]
fn a_login_whose_account_is_allowlisted_is_no_compromise() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    assert!(fixture.get_view().summary.title.starts_with("Break-in"));
    fixture.submit_feedback("deploy is legitimate");
    assert!(!fixture.get_view().summary.title.starts_with("Break-in"), "{}", fixture.get_view().summary.title);
}

#[test]
fn a_later_assertion_revokes_the_protection_of_an_address() {
    for sparing in ["203.0.113.9 is shared", "don't block 203.0.113.9"] {
        let fixture = TestEngine::new(AuthLog::new_compromise());
        fixture.submit_feedback(sparing);
        assert!(list_blocked_addresses(&fixture.get_proposal().steps).is_empty(), "{sparing}");
        fixture.submit_feedback("block 203.0.113.9");
        assert_eq!(list_blocked_addresses(&fixture.get_proposal().steps), ["203.0.113.9"], "{sparing}");
    }
}

#[test]
fn what_is_conditional_or_names_nothing_is_only_a_note() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    for text in [
        "If 203.0.113.9 is our scanner, don't block 203.0.113.9",
        "I am not sure that\n203.0.113.9 is legitimate",
        "web-1 is our monitoring server",
        "don't kill 1234",
    ] {
        assert_eq!(fixture.submit_feedback(text).understood, [""; 0], "{text}");
    }
    fixture.submit_feedback("don't block web-1");
    assert_eq!(list_blocked_addresses(&fixture.get_proposal().steps), ["203.0.113.9"]);
}

#[test]
fn a_lock_stays_while_the_password_is_the_attacker_s() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    fixture.submit_feedback("don't rotate deploy");
    fixture.complete_response();
    let view = fixture.get_view();
    assert!(view.list_active_changes().any(|action| action.step.call.capability == "lock_account"));
    assert!(view.follow_ups.iter().any(|text| text.starts_with("Containment stays on web-1")), "{:?}", view.follow_ups);
}

#[test]
fn feedback_and_finished_steps_survive_a_host_s_change_of_name() {
    let fixture = TestEngine::new(
        AuthLog::new_compromise().with_failures(8, "git", "203.0.113.7").with_login("git", "203.0.113.7"),
    );
    fixture.submit_feedback("git is legitimate");
    fixture.complete_response();
    let alert = r#"{"timestamp":"2026-03-02T11:00:00Z","rule":{"level":3,"id":"1","description":"Agent started"},
        "agent":{"id":"001","name":"web-1","ip":"10.0.0.10"}}"#;
    fixture.add_source(EvidenceSource::from_bytes("alert.json", alert));
    assert_eq!(fixture.get_disposition("10.0.0.10"), Disposition::Confirmed);
    assert_eq!(fixture.get_disposition("git"), Disposition::Cleared);
    assert_eq!(fixture.advance_response().outcome, PlanOutcome::Done);
}
