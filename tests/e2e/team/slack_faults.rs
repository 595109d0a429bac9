//! Under any fault between Stair and Slack, no action is lost or repeated.

use serde_json::{Value, json};
use stair_api::*;
use stair_fake_slack::{APP_TOKEN, BOT_TOKEN, CHANNEL, FakeSlack, Fault, SIGNING_SECRET, get_unix_seconds};
use stair_server::Role;

use super::support::*;
use crate::support::*;

fn assert_executed_once(team: &SlackFixture, proposal: ProposalId) {
    team.wait_for_message(&format!("{proposal} in progress"), "Approved by");
    let view = team.server.get_incident(proposal.incident);
    let steps = view.proposals.iter().find(|known| known.id == proposal).unwrap().steps.len();
    let actions = view.actions.iter().filter(|action| action.proposal == proposal).count();
    assert_eq!((team.server.count_events(EventKind::Approved, proposal), actions), (1, steps));
    team.assert_nothing_posted_twice();
}

#[test]
fn double_clicks_stale_messages_and_redeliveries_act_once() {
    let team = SlackFixture::start(ROLE_SETTINGS);
    let (proposal, card) = team.open_incident();
    let click = team.slack.build_click_payload(APPROVER, &card, "Approve");
    for payload in [&click, &click, &team.slack.build_click_payload(APPROVER, &card, "Approve")] {
        team.send_payload(payload);
    }
    team.wait_for_ephemeral(APPROVER, "already approved", 1);
    let next = team.server.wait_for_proposal(proposal.incident).id;
    team.click_button(APPROVER, &card, "Approve");
    team.click_button(APPROVER, &card, "Reject");
    team.wait_for_ephemeral(APPROVER, "already approved", 3);
    assert_executed_once(&team, proposal);
    assert_eq!(
        (team.server.wait_for_proposal(proposal.incident).id, team.slack.list_ephemeral_messages(APPROVER).len()),
        (next, 3)
    );

    let root = team.wait_for_thread_parent(proposal.incident, "");
    let mention = team.slack.build_mention_payload(LEAD, &root, "the first note");
    for payload in [&mention, &mention, &team.slack.build_mention_payload(LEAD, &root, "the second note")] {
        team.send_payload(payload);
    }
    team.wait_for_message("Feedback from", "the second note");
    assert_eq!(team.server.get_incident(proposal.incident).notes.len(), 2);
}

#[test]
fn a_message_of_another_workspace_approves_nothing() {
    let (old, new) = (SlackFixture::start(ROLE_SETTINGS), SlackFixture::start(ROLE_SETTINGS));
    let ((_, old_card), (proposal, _)) = (old.open_incident(), new.open_incident());
    new.click_button(APPROVER, &old_card, "Approve");
    new.wait_for_ephemeral(APPROVER, "another Stair workspace", 1);
    assert_eq!(new.server.count_events(EventKind::Approved, proposal), 0);
}

#[test]
fn a_click_racing_an_editor_approves_once() {
    let team = SlackFixture::start(ROLE_SETTINGS);
    let (editor, _directory) = team.server.connect_remote_engine("colleague", Role::Responder);
    let (mut proposal, mut card) = team.open_incident();
    let mut clicks_lost = 0;
    for round in 0..2 {
        let request = Request::new(Actor { name: String::new(), via: Channel::Editor }, Command::Approve { proposal });
        let from_editor = std::thread::scope(|scope| {
            scope.spawn(|| team.click_button(APPROVER, &card, "Approve"));
            editor.submit_request(request)
        });
        match from_editor {
            Ok(_) => clicks_lost += 1,
            Err(error) => assert!(error.kind == ErrorKind::Stale && error.message.contains(APPROVER), "{error:?}"),
        }
        team.wait_for_ephemeral(APPROVER, "already approved by colleague", clicks_lost);
        assert_executed_once(&team, proposal);
        if round == 0 {
            proposal = team.server.wait_for_proposal(proposal.incident).id;
            card = team.wait_for_proposal_message(proposal);
        }
    }
}

#[test]
fn http_requests_need_a_valid_and_recent_signature() {
    let team = SlackFixture::start_in(TestWorkspace::with_config(""), Transport::Http, ROLE_SETTINGS);
    let url = format!("{}/slack/events", team.server.url);
    let send = |payload: &Value, secret, timestamp| team.slack.deliver_over_http(&url, payload, secret, timestamp);
    let challenge = json!({ "type": "url_verification", "challenge": "c1" });
    assert_eq!(send(&challenge, SIGNING_SECRET, get_unix_seconds()), (200, json!({ "challenge": "c1" })));

    let (proposal, card) = team.open_incident();
    let click = team.slack.build_click_payload(APPROVER, &card, "Approve");
    let now = get_unix_seconds();
    for (secret, timestamp) in [("guessed", now), ("", now), (SIGNING_SECRET, now - 400), (SIGNING_SECRET, now + 400)] {
        assert_eq!(send(&click, secret, timestamp).0, 401);
    }
    assert_eq!(
        team.server
            .http
            .post(&url)
            .body(stair_fake_slack::payloads::encode_http_body(&click).1)
            .send()
            .unwrap()
            .status(),
        401
    );
    let (_, list) = send(&team.slack.build_command_payload(LEAD, "list"), SIGNING_SECRET, now);
    assert!(list.to_string().contains("1 waiting"), "{list}");
    assert_eq!(team.server.count_events(EventKind::Approved, proposal), 0);

    (0..2).for_each(|_| assert_eq!(send(&click, SIGNING_SECRET, now).0, 200));
    assert_executed_once(&team, proposal);
    send(
        &team.slack.build_mention_payload(LEAD, &team.wait_for_thread_parent(proposal.incident, ""), "a note"),
        SIGNING_SECRET,
        now,
    );
    team.wait_for_message("Feedback from", "a note");
}

#[test]
fn rate_limits_and_lost_responses_duplicate_no_message() {
    let team = SlackFixture::start("approvers = ['S0ONCALL']");
    team.slack.set_group("S0ONCALL", &[APPROVER]);
    for fault in [Fault::RateLimit(2), Fault::GatewayTimeout, Fault::GatewayTimeout] {
        team.slack.inject_fault("chat.postMessage", fault);
    }
    team.slack.inject_fault("chat.update", Fault::RateLimit(2));
    team.slack.inject_fault("usergroups.users.list", Fault::RateLimit(1));
    team.slack.inject_fault("files.completeUploadExternal", Fault::GatewayTimeout);
    let (proposal, card) = team.open_incident();
    team.click_button(APPROVER, &card, "Approve");
    assert_executed_once(&team, proposal);

    team.click_button(APPROVER, &team.wait_for_thread_parent(proposal.incident, ""), "False alarm");
    team.wait_for_report();
    let caught_up =
        || team.server.send_get("/metrics", &team.server.source_token).text().unwrap().contains("threads_behind 0");
    wait_until("the report to be found again", || {
        (team.slack.count_calls("conversations.replies") >= 2 && caught_up()).then_some(())
    });
    assert_eq!(team.slack.count_pending_faults(), 0);
    team.assert_nothing_posted_twice();
}

#[test]
fn a_click_on_a_socket_that_is_being_replaced_is_not_lost() {
    let team = SlackFixture::start(ROLE_SETTINGS);
    let (proposal, card) = team.open_incident();
    team.slack.send_disconnect_warning();
    wait_until("a second socket beside the first", || (team.slack.count_open_sockets() == 2).then_some(()));
    team.click_button(APPROVER, &card, "Approve");
    team.slack.close_oldest_socket();
    assert_executed_once(&team, proposal);
    assert_eq!((team.slack.count_open_sockets(), team.slack.count_calls("apps.connections.open")), (1, 2));
    team.slack.close_oldest_socket();
    assert!(team.run_slash_command(LEAD, "list").get_full_text().contains("INC-1"));
}

#[test]
fn while_slack_is_down_the_response_goes_on_and_the_thread_catches_up() {
    let mut team = SlackFixture::start(ROLE_SETTINGS);
    let (proposal, _) = team.open_incident();
    team.slack.set_down(true);
    team.server.directory.run_ok(&["approve", &proposal.to_string(), "--yes"]);
    team.server.restart();
    let other =
        team.server.post_alerts(build_alert(get_external_address(1), get_internal_address(1), "04T12:00", 1))[0];
    wait_until("a failed call", || team.server.read_log().contains("cannot send").then_some(()));
    team.slack.set_down(false);

    assert_executed_once(&team, proposal);
    team.wait_for_thread_parent(other, "");
    let next = team.server.wait_for_proposal(proposal.incident).id;
    team.click_button(APPROVER, &team.wait_for_proposal_message(next), "Approve");
    assert_executed_once(&team, next);
    assert!(![BOT_TOKEN, APP_TOKEN, "ticket"].iter().any(|secret| team.server.read_log().contains(secret)));
}

#[test]
fn after_a_kill_the_old_buttons_work_and_nothing_is_lost_or_posted_twice() {
    let mut team = SlackFixture::start("approvers = ['S0ONCALL']");
    team.slack.set_group("S0ONCALL", &[APPROVER]);
    // Killed after Slack stored the first message, and before it responded.
    team.slack.inject_fault("chat.postMessage", Fault::NoResponse);
    let id = team.server.post_alerts(build_brute_force_log())[0];
    team.wait_for_thread_parent(id, "");
    team.server.restart();
    let proposal = team.server.wait_for_proposal(id).id;
    let card = team.wait_for_proposal_message(proposal);
    team.server.restart();

    // Killed after a click was acknowledged, and before it was carried out.
    team.slack.inject_fault("usergroups.users.list", Fault::NoResponse);
    team.click_button(APPROVER, &card, "Approve");
    wait_until("the look-up", || (team.slack.count_pending_faults() == 0).then_some(()));
    team.server.kill();
    assert_eq!(team.server.count_events(EventKind::Approved, proposal), 0);
    team.server.restart();
    assert_executed_once(&team, proposal);
}

#[test]
fn a_deleted_message_is_posted_again() {
    let team = SlackFixture::start(ROLE_SETTINGS);
    let (proposal, card) = team.open_incident();
    team.slack.delete_message(&card);
    team.click_button(APPROVER, &team.wait_for_thread_parent(proposal.incident, "Decision needed"), "Approve");
    assert_executed_once(&team, proposal);
}

#[test]
fn a_token_that_slack_rejects_fails_startup() {
    let slack = FakeSlack::start();
    let directory =
        TestWorkspace::with_config(&format!("[slack]\nchannel = '{CHANNEL}'\napi_url = '{}'", slack.get_api_url()));
    for (bot, app, variable) in [("xoxb-old", APP_TOKEN, "SLACK_BOT_TOKEN"), (BOT_TOKEN, "xapp-old", "SLACK_APP_TOKEN")]
    {
        let mut serve = directory.build_command(&["serve", "--listen", "127.0.0.1:0"]);
        let output = serve.env("SLACK_BOT_TOKEN", bot).env("SLACK_APP_TOKEN", app).output().unwrap();
        assert!(
            !output.status.success()
                && decode_utf8(&output.stderr).contains(&format!("{variable}: Slack refused: invalid_auth"))
        );
    }
}
