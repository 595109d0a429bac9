//! Every way to change a host or an approval follows policy, guards, shadow mode and pause.

use stair_api::*;

use crate::scripted_host::ScriptedHost;
use crate::support::*;

const TWO_APPROVERS: &str = "[[policy.rules]]\nimpacts = ['low', 'medium', 'high']\ndecision = 'two_approvers'";
const SHADOW: &str = "policy.shadow = true";

fn build_brute_force_log() -> AuthLog {
    AuthLog::default().with_failures(9, "root", "203.0.113.9")
}

/// An incident with one active block, and that block.
fn open_with_block(host: &ScriptedHost) -> (TestEngine, ActionId) {
    let fixture = host.open_engine("", build_brute_force_log().into_source());
    fixture.complete_response();
    let action = fixture.get_view().list_active_changes().next().unwrap().id;
    (fixture, action)
}

#[test]
fn done_by_hand_needs_as_many_people_as_an_approval() {
    let fixture = TestEngine::with_config(TWO_APPROVERS, AuthLog::new_compromise());
    let proposal = fixture.get_proposal().id;
    fixture.submit(Command::Approve { proposal });
    assert_eq!(fixture.submit_as("first", Command::DoneByHand { proposal }).unwrap_err().kind, ErrorKind::Forbidden);
    assert!(fixture.get_view().actions.is_empty());
    assert!(matches!(fixture.submit_as("second", Command::DoneByHand { proposal }).unwrap(), Outcome::Acted { .. }));

    let proposal = std::iter::repeat_with(|| fixture.get_proposal())
        .take(5)
        .find(|next| {
            next.approvals_needed == 2 || fixture.submit_as("first", Command::DoneByHand { proposal: next.id }).is_err()
        })
        .unwrap();
    assert!(matches!(fixture.submit(Command::DoneByHand { proposal: proposal.id }), Outcome::Recorded { .. }));
    assert_eq!(fixture.get_view().get_proposal(proposal.id).unwrap().status, ProposalStatus::Waiting);
}

#[test]
fn done_by_hand_is_refused_while_paused_and_for_what_policy_forbids() {
    let host = ScriptedHost::default();
    let fixture = host.open_engine("", build_brute_force_log().into_source());
    let done = Command::DoneByHand { proposal: fixture.get_proposal().id };
    fixture.submit(Command::Pause { incident: fixture.id });
    assert!(fixture.submit_as("first", done.clone()).unwrap_err().message.contains("paused"));
    fixture.submit(Command::Resume { incident: fixture.id });
    let fixture = host.reopen_engine(fixture, "[[policy.rules]]\ncapabilities = ['block_*']\ndecision = 'forbid'");
    assert!(fixture.submit_as("first", done.clone()).unwrap_err().message.contains("policy forbids"));
    let fixture = host.reopen_engine(fixture, SHADOW);
    assert!(matches!(fixture.submit(done), Outcome::Acted { .. }));
    assert_eq!(host.count_operations("block_address"), 0);
}

#[test]
fn an_extension_is_refused_wherever_the_change_would_be() {
    for (settings, expected_cause) in [
        (SHADOW, "shadow mode"),
        ("[[policy.rules]]\ncapabilities = ['block_*']\ndecision = 'forbid'", "policy forbids"),
        ("policy.trusted = ['203.0.113.0/24']", "trusted"),
        ("", "paused"),
    ] {
        let host = ScriptedHost::default();
        let (fixture, action) = open_with_block(&host);
        let fixture = host.reopen_engine(fixture, settings);
        if settings.is_empty() {
            fixture.submit(Command::Pause { incident: fixture.id });
        }
        let refusal = fixture.submit_as("first", Command::Extend { action, minutes: 60 }).unwrap_err();
        assert!(refusal.message.contains(expected_cause), "{refusal}");
        assert_eq!(host.count_operations("extend block_address"), 0);
    }
}

#[test]
fn an_extension_needs_two_people_where_the_change_does() {
    let host = ScriptedHost::default();
    let (fixture, action) = open_with_block(&host);
    fixture.submit(Command::Close { incident: fixture.id });
    let fixture = host.reopen_engine(fixture, TWO_APPROVERS);
    let extend = |name, minutes| fixture.submit_as(name, Command::Extend { action, minutes });
    assert!(matches!(extend("first", 60).unwrap(), Outcome::Recorded { .. }));
    assert_eq!(extend("first", 60).unwrap_err().kind, ErrorKind::Forbidden);
    assert!(matches!(extend("second", 600).unwrap(), Outcome::Recorded { .. }));
    assert_eq!(host.count_operations("extend block_address"), 0);
    assert!(matches!(extend("first", 600).unwrap(), Outcome::Acted { .. }));
    assert_eq!(host.count_operations("extend block_address"), 1);
}

#[test]
fn undo_is_refused_in_shadow_mode_and_allowed_while_paused() {
    let host = ScriptedHost::default();
    let (fixture, action) = open_with_block(&host);
    let undo = Command::Undo { changes: ChangeScope::Action(action) };
    let fixture = host.reopen_engine(fixture, SHADOW);
    assert!(fixture.submit_as("first", undo.clone()).unwrap_err().message.contains("shadow mode"));
    assert_eq!(host.count_operations("undo block_address"), 0);
    let fixture = host.reopen_engine(fixture, "");
    fixture.submit(Command::Pause { incident: fixture.id });
    fixture.submit(undo);
    assert_eq!(host.count_operations("undo block_address"), 1);
}

#[test]
fn a_lift_that_is_marked_done_leaves_the_change_undoable() {
    let host = ScriptedHost::default();
    let fixture = host.open_engine("", AuthLog::new_compromise().into_source());
    let mut proposal = fixture.get_proposal();
    while proposal.capability != LIFT_CONTAINMENT {
        fixture.submit(Command::Approve { proposal: proposal.id });
        proposal = fixture.get_proposal();
    }
    fixture.submit(Command::DoneByHand { proposal: proposal.id });
    let view = fixture.get_view();
    let lock = view.list_active_changes().find(|action| action.step.call.capability == "lock_account").unwrap();
    assert!(view.follow_ups.iter().any(|text| text.contains("has not verified")), "{:?}", view.follow_ups);
    fixture.submit(Command::Undo { changes: ChangeScope::Action(lock.id) });
    assert_eq!(host.count_operations("undo lock_account"), 1);
}

#[test]
fn a_manual_step_is_undone_only_once_a_person_has_reversed_it() {
    let fixture = TestEngine::new(build_brute_force_log());
    fixture.complete_response();
    let block = fixture.get_view().list_active_changes().next().unwrap().clone();
    let undo = Command::Undo { changes: ChangeScope::All(fixture.id) };
    fixture.submit(undo.clone());
    fixture.submit(undo);
    let view = fixture.get_view();
    let [reversal] = view.list_pending_manual_steps().collect::<Vec<_>>()[..] else { panic!("{:?}", view.actions) };
    assert_eq!(Some(&reversal.step.command), block.step.undo.as_ref());
    assert_eq!(view.get_action(block.id).unwrap(), &block);
    fixture.submit(Command::MarkDone { action: reversal.id });
    let undone = fixture.get_view().get_action(block.id).unwrap().clone();
    assert_eq!((undone.status, undone.in_force), (ActionStatus::Undone, false));
}
