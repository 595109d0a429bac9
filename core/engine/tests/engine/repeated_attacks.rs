//! A second attacker and a second approval are handled like the first.

use stair_api::*;

use crate::support::*;

#[test]
fn a_later_attacker_is_blocked_too_and_the_first_is_not_blocked_again() {
    let fixture = TestEngine::new(AuthLog::default().with_failures(9, "root", "203.0.113.9"));
    fixture.complete_response();
    let both = AuthLog::default().with_failures(12, "root", "203.0.113.9").with_failures(9, "root", "198.51.100.4");
    fixture.add_source(both.into_source());
    fixture.complete_response();
    let steps = Vec::from_iter(fixture.get_view().actions.iter().map(|action| action.step.clone()));
    assert_eq!(list_blocked_addresses(&steps), ["203.0.113.9", "198.51.100.4"]);
}

#[test]
fn an_incident_takes_any_number_of_double_approvals_in_either_order() {
    let fixture = TestEngine::with_config("[[policy.rules]]\ndecision = 'two_approvers'", AuthLog::new_compromise());
    let mut people = ["first", "second"];
    while let Some(proposal) = fixture.advance_response().proposal {
        for name in people {
            fixture.submit_as(name, Command::Approve { proposal: proposal.id }).unwrap();
        }
        for action in fixture.get_view().list_pending_manual_steps() {
            fixture.submit(Command::MarkDone { action: action.id });
        }
        people.reverse();
    }
    assert!(fixture.get_view().proposals.len() > 2);
    assert_eq!(fixture.get_view().summary.status, Status::Recovered);
}

#[test]
fn a_log_that_has_grown_counts_only_for_what_is_new_in_it() {
    let typos = || AuthLog::default().with_failures(3, "ops", "192.0.2.1").with_login("ops", "192.0.2.1");
    let fixture = TestEngine::new(typos());
    fixture.add_source(typos().with_failures(50, "root", "203.0.113.9").into_source());
    fixture.add_source(typos().with_failures(90, "root", "203.0.113.9").into_source());
    assert_eq!(fixture.get_disposition("192.0.2.1"), Disposition::Observed);
    assert_eq!(fixture.get_view().list_attack_edges().map(|edge| edge.count).collect::<Vec<_>>(), [90]);
}

#[test]
fn alerts_that_come_one_by_one_in_the_same_second_all_count() {
    let line = |port| {
        format!("2026-03-02T10:00:00Z web-1 sshd[1]: Failed password for root from 203.0.113.9 port {port} ssh2")
    };
    let fixture = TestEngine::with_source("", EvidenceSource::from_bytes("alert", line(4000)));
    (4001..4006).for_each(|port| fixture.add_source(EvidenceSource::from_bytes("alert", line(port))));
    assert_eq!(fixture.get_view().list_attack_edges().map(|edge| edge.count).collect::<Vec<_>>(), [6]);
}

#[test]
fn an_account_that_the_attacker_enters_again_is_secured_again() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    fixture.complete_response();
    let later = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    let login = format!("{later} web-1 sshd[9]: Accepted password for deploy from 203.0.113.9 port 4000 ssh2");
    fixture.add_source(EvidenceSource::from_bytes("later.log", login));
    assert_eq!(fixture.complete_response().outcome, PlanOutcome::Done);
    let view = fixture.get_view();
    let times = |capability| view.actions.iter().filter(|action| action.step.call.capability == capability).count();
    assert_eq!([times("lock_account"), times("rotate_password"), times("block_address")], [2, 2, 1]);
}
