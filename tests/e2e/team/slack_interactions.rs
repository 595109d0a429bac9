//! Slack interactions, on incidents whose hosts Stair cannot reach.

use stair_api::*;
use stair_fake_slack::Message;
use stair_fake_slack::limits::find_active_markup;
use stair_server::Role;

use super::support::*;
use crate::support::*;

const EDGE_BLOCK_MANIFEST: &str = r#"
[block_at_the_edge]
summary = "Blocks addresses at the edge router."
title = "Block {addresses} at the edge"
stages = ["containment"]
impact = "high"
achieves = ["source_blocked"]
verbs = ["block"]
handled = "blocked"
manual_only = true
parameters = [{ name = "addresses", kind = "network", list = true, required = true, guard = "blocks" }]
manual = "Add {addresses} to the deny list."
undo = "Take them off it."
"#;

#[test]
fn a_proposal_message_shows_the_change_and_then_the_approver() {
    let team = SlackFixture::start_in(TestWorkspace::with_config(""), Transport::SocketUnderTls, ROLE_SETTINGS);
    let (id, card) = team.open_incident();
    let (proposal, root) =
        (team.server.wait_for_proposal(id.incident), team.wait_for_thread_parent(id.incident, "Decision needed"));
    assert_eq!(card.get_thread_ts(), Some(root.get_ts()));
    for shown in
        [ATTACKER, "web-1", "containment", "assessment", "preservation", "eviction", "hardening", "restoration"]
    {
        assert!(root.get_full_text().contains(shown), "{shown} in\n{}", root.get_full_text());
    }
    for shown in
        [&proposal.steps[0].title, &format!("{} impact", proposal.impact), "Evidence", "Undo", "xpir", "<@U0APPROVER>"]
    {
        assert!(card.get_full_text().contains(shown), "{shown} in\n{}", card.get_full_text());
    }
    let approve = card.find_button("Approve").unwrap();
    assert!(
        approve["action_id"].as_str().unwrap().contains("approve") && approve["confirm"].to_string().contains(ATTACKER)
    );

    team.click_button(APPROVER, &root, "Approve");
    let manual_steps =
        team.wait_for_message(&format!("{id} in progress"), "Approved by u0approver (U0APPROVER) in Slack");
    assert_eq!((manual_steps.get_ts(), manual_steps.find_button("Approve")), (card.get_ts(), None));
    team.click_button(APPROVER, &manual_steps, "Mark done");
    team.wait_for_message(&format!("{id} "), "succeeded");
}

#[test]
fn an_alternative_becomes_a_proposal_of_its_own() {
    let directory = TestWorkspace::with_config("");
    directory.write_file("capabilities/edge.toml", EDGE_BLOCK_MANIFEST);
    let team = SlackFixture::start_in(directory, Transport::Socket, ROLE_SETTINGS);
    let id = team.server.post_alerts(build_brute_force_log().replace("Accepted password", "Failed password"))[0];
    let first = team.server.wait_for_proposal(id).id;
    let form = team.open_modal(APPROVER, &team.wait_for_proposal_message(first), "Alternatives", "at the edge");
    let other = form["blocks"][2]["element"]["options"][0]["value"].as_str().unwrap();
    team.send_payload(&team.slack.build_submission_payload(APPROVER, &form, other));
    team.wait_for_message(&format!("{first} withdrawn"), "replaced by");
    team.wait_for_message("needs a decision", "deny list");
    assert_eq!(
        (team.server.wait_for_proposal(id).capability.as_str(), team.server.get_incident(id).actions.len()),
        ("block_at_the_edge", 0)
    );
    super::slack_sdk::assert_sdk_accepts(&team);
}

#[test]
fn each_button_reaches_the_engine() {
    let team = SlackFixture::start(ROLE_SETTINGS);
    let (first, card) = team.open_incident();
    let id = first.incident;
    let after = |earlier: ProposalId| {
        team.server.wait_for_incident("the next proposal", id, |view| {
            view.get_waiting_proposal().map(|it| it.id).filter(|next| *next > earlier)
        })
    };

    team.click_button(APPROVER, &card, "Reject");
    team.wait_for_message(&format!("{first} rejected"), "Rejected by u0approver");
    let second = after(first);
    team.click_button(APPROVER, &team.wait_for_proposal_message(second), "Done by hand");
    team.wait_for_message(&format!("{second} done"), "");

    let form =
        team.open_modal(APPROVER, &team.wait_for_proposal_message(after(second)), "Feedback", "What should Stair know");
    team.send_payload(&team.slack.build_submission_payload(
        APPROVER,
        &form,
        &format!("{ATTACKER} is our own scanner. The moon is full."),
    ));
    let echo = team.wait_for_message("Feedback from", "Understood").get_full_text();
    assert!(echo.contains("What it changed") && echo.contains("Not understood"), "{echo}");

    let id = team.server.post_alerts(build_alert(get_external_address(1), get_internal_address(1), "04T12:00", 1))[0];
    let root = team.wait_for_thread_parent(id, "Decision needed");
    (0..2).for_each(|_| team.click_button(LEAD, &root, "Pause"));
    team.wait_for_ephemeral(LEAD, "already paused", 1);
    team.click_button(LEAD, &team.wait_for_thread_parent(id, "Paused"), "Resume");
    team.click_button(APPROVER, &team.wait_for_thread_parent(id, "Needs a decision"), "False alarm");
    team.wait_for_ephemeral(APPROVER, "only the leads", 1);
    team.click_button(LEAD, &team.wait_for_thread_parent(id, "Needs a decision"), "False alarm");
    assert!(team.wait_for_thread_parent(id, "⚪ False alarm").find_button("Approve").is_none());
    assert!(team.wait_for_report().contains("INC-"));
    super::slack_sdk::assert_sdk_accepts(&team);
}

fn open_question(team: &SlackFixture) -> (QuestionId, Message) {
    let question = team.server.open_question();
    (question, team.wait_for_message(&format!("asks {question}"), ATTACKER))
}

#[test]
fn a_lead_answers_with_a_button_once() {
    let team = SlackFixture::start(ROLE_SETTINGS);
    let (question, card) = open_question(&team);
    for user in [APPROVER, LEAD, LEAD] {
        team.click_button(user, &card, "hostile");
    }
    team.wait_for_ephemeral(APPROVER, "only the leads", 1);
    team.wait_for_ephemeral(LEAD, "already settled", 1);
    team.wait_for_message("needs a decision", &format!("Block {ATTACKER}"));
    assert_eq!(team.server.get_incident(question.incident).notes.len(), 1);
}

#[test]
fn a_lead_answers_in_a_modal() {
    let team = SlackFixture::start(ROLE_SETTINGS);
    let (question, card) = open_question(&team);
    let answer = format!("{ATTACKER} is our office");
    team.send_payload(&team.slack.build_mention_payload(
        APPROVER,
        &team.wait_for_thread_parent(question.incident, ""),
        &answer,
    ));
    team.wait_for_ephemeral(APPROVER, &format!("only the leads may answer {question}"), 1);
    let form = team.open_modal(LEAD, &card, "Answer in words", "Your answer");
    team.send_payload(&team.slack.build_submission_payload(LEAD, &form, &answer));
    team.wait_for_message("Feedback from u0lead", &format!("Settled {question}"));
}

#[test]
fn only_configured_approvers_approve_and_groups_are_checked_at_each_click() {
    let team = SlackFixture::start("approvers = ['S0ONCALL']\nleads = ['U0LEAD']");
    let (proposal, card) = team.open_incident();
    team.click_button(APPROVER, &card, "Approve");
    team.wait_for_ephemeral(APPROVER, "could not be checked", 1);

    team.slack.set_group("S0ONCALL", &[APPROVER]);
    for label in ["Approve", "Reject", "Done by hand"] {
        team.click_button(UNAUTHORIZED_USER, &card, label);
    }
    team.click_button(LEAD, &card, "Approve");
    team.send_payload(&team.slack.build_mention_payload(
        UNAUTHORIZED_USER,
        &team.wait_for_thread_parent(proposal.incident, ""),
        &format!("{ATTACKER} is fine"),
    ));
    let form = team.open_modal(UNAUTHORIZED_USER, &card, "Feedback", "What should Stair know");
    team.send_payload(&team.slack.build_submission_payload(UNAUTHORIZED_USER, &form, "leave it"));
    team.wait_for_ephemeral(UNAUTHORIZED_USER, "Nothing was done", 5);
    team.wait_for_ephemeral(UNAUTHORIZED_USER, "You wrote: leave it", 1);
    team.wait_for_ephemeral(LEAD, "only the approvers", 1);
    assert!(!team.run_slash_command(UNAUTHORIZED_USER, "list").get_full_text().contains("INC-1"));
    assert_eq!(
        (team.server.wait_for_proposal(proposal.incident).id, team.server.get_incident(proposal.incident).notes.len()),
        (proposal, 0)
    );

    team.click_button(APPROVER, &card, "Approve");
    let manual_steps = team.wait_for_message(&format!("{proposal} in progress"), "Mark done");
    team.slack.set_group("S0ONCALL", &[]);
    wait_until("the removal to take effect", || {
        team.run_slash_command(APPROVER, "list").get_full_text().contains("Nothing was done").then_some(())
    });
    team.click_button(APPROVER, &manual_steps, "Mark done");
    team.wait_for_ephemeral(APPROVER, "only the approvers", 1);
}

#[test]
fn without_configured_approvers_every_approval_is_refused() {
    let team = SlackFixture::start("");
    let (proposal, card) = team.open_incident();
    assert!(card.get_full_text().contains("nobody can approve"));
    team.click_button(APPROVER, &card, "Approve");
    team.wait_for_ephemeral(APPROVER, "Nothing was done", 1);
    assert_eq!(team.server.count_events(EventKind::Approved, proposal), 0);
}

#[test]
fn a_second_approver_must_be_another_person_whatever_the_front_end() {
    let directory =
        TestWorkspace::with_config("[[policy.rules]]\nimpacts = ['low', 'medium', 'high']\ndecision = 'two_approvers'");
    let team = SlackFixture::start_in(
        directory,
        Transport::Socket,
        "approvers = ['U0APPROVER', 'U0LEAD']\nnames = { U0APPROVER = 'on-call' }",
    );
    let (proposal, card) = team.open_incident();
    assert!(card.get_full_text().contains("needs two approvers"));
    (0..2).for_each(|_| team.click_button(APPROVER, &card, "Approve"));
    team.wait_for_message(&format!("{proposal} needs a decision"), "approved by on-call");
    team.wait_for_ephemeral(APPROVER, "", 1);
    team.server.create_client_workspace("on-call", Role::Responder).run_failing(&[
        "approve",
        &proposal.to_string(),
        "--yes",
    ]);
    assert_eq!(team.server.wait_for_proposal(proposal.incident).decisions.len(), 1);
    team.click_button(LEAD, &card, "Approve");
    team.wait_for_message(&format!("{proposal} in progress"), "Approved by u0lead");
}

#[test]
fn an_unanswered_proposal_escalates_once_and_keeps_waiting() {
    let mut team = SlackFixture::start(&format!("{ROLE_SETTINGS}\nescalate_after_seconds = 2"));
    let (proposal, card) = team.open_incident();
    let escalation = team.wait_for_message(&format!("{proposal} is still unanswered"), "<@U0LEAD>");
    assert_eq!((escalation.get_thread_ts(), &escalation.0["reply_broadcast"]), (card.get_thread_ts(), &true.into()));
    team.server.restart();
    team.wait_for_thread_parent(
        team.server.post_alerts(build_alert(get_external_address(1), get_internal_address(1), "04T12:00", 1))[0],
        "",
    );
    team.assert_nothing_posted_twice();
    assert_eq!(team.server.wait_for_proposal(proposal.incident).id, proposal);
}

#[test]
fn the_command_opens_lists_shows_and_reports() {
    let team = SlackFixture::start(ROLE_SETTINGS);
    assert!(team.run_slash_command(LEAD, "").get_full_text().contains("/stair report"));
    assert!(team.run_slash_command(LEAD, "status INC-9").get_full_text().contains("INC-9"));
    team.run_slash_command(LEAD, "open");
    let form = wait_until("the form", || team.slack.list_views().pop());
    team.send_payload(&team.slack.build_submission_payload(LEAD, &form, &build_brute_force_log()));
    team.wait_for_ephemeral(LEAD, "Opened INC-1", 1);
    assert!(
        team.run_slash_command(
            LEAD,
            &format!("open {}", build_alert(get_external_address(1), get_internal_address(1), "04T12:00", 1))
        )
        .get_full_text()
        .contains("Opened INC-2")
    );

    team.wait_for_thread_parent(IncidentId(1), "Decision needed");
    let list = team.run_slash_command(LEAD, "list").get_full_text();
    assert!(list.contains("2 open") && list.contains("INC-1") && list.contains("INC-2"), "{list}");
    assert!(team.run_slash_command(LEAD, "status").get_full_text().contains("INC-2"));
    assert!(team.run_slash_command(LEAD, "status inc-1").get_full_text().contains(ATTACKER));
    team.run_slash_command(LEAD, "report 1");
    assert!(team.wait_for_report().contains(&team.server.get_incident(IncidentId(1)).evidence[0].sha256));
}

#[test]
fn log_text_cannot_mention_link_or_unfurl() {
    let team = SlackFixture::start(ROLE_SETTINGS);
    let hostile = "<!channel> <@U0EVIL> @here <https://evil.example/x|Approve> www.evil.example";
    let log = build_brute_force_log().replace("deploy", "<!everyone>");
    let alert =
        build_alert(ATTACKER.parse().unwrap(), get_internal_address(1), "04T02:30", 1).replace("attempt", hostile);
    let id = team.server.post_alerts(alert)[0];
    team.server.post_alerts(log);
    team.wait_for_proposal_message(team.server.wait_for_proposal(id).id);
    team.send_payload(&team.slack.build_mention_payload(LEAD, &team.wait_for_thread_parent(id, "43 records"), hostile));
    team.wait_for_message("Feedback from", "&lt;!channel&gt;");
    let answers =
        ["list", "status INC-1", &format!("status {hostile}")].map(|text| team.run_slash_command(LEAD, text).0);
    let shown: Vec<_> = team.slack.list_accepted_payloads().into_iter().chain(answers).collect();
    assert!(shown.iter().any(|message| message.to_string().contains("&lt;!everyone&gt;")));
    let live: Vec<_> = shown
        .iter()
        .flat_map(find_active_markup)
        .filter(|markup| markup != "<@U0APPROVER>" && markup != "<@U0LEAD>")
        .collect();
    assert_eq!(live, [""; 0]);
}

#[test]
fn an_alert_storm_makes_one_thread_with_few_replies() {
    let team = SlackFixture::start(ROLE_SETTINGS);
    for serial in 0..300 {
        team.server.post_alerts(build_alert(
            get_external_address(serial % 20),
            get_internal_address(1),
            "04T12:00",
            serial,
        ));
    }
    team.wait_for_thread_parent(IncidentId(1), "300 records");
    let messages = team.slack.list_messages();
    assert_eq!(messages.iter().filter(|message| message.get_thread_ts().is_none()).count(), 1);
    assert!(messages.len() <= 6, "{}", messages.len());
}
