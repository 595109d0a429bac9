//! Incidents on the range's hosts, from the webhook to recovery.

use stair_api::*;
use stair_range::{Case, Drill};
use stair_server::Role;

use crate::editors::client::TestEditor;
use crate::support::*;
use crate::team::slack_sdk::assert_sdk_accepts;
use crate::team::support::*;

fn stage_incident(case: &str) -> (Drill, SlackFixture, IncidentId) {
    let (drill, directory) = (Drill::stage(&Case::find(case).unwrap(), 1).unwrap(), TestWorkspace::new());
    let alerts = drill.write_workspace(directory.path()).unwrap();
    let team = SlackFixture::start_in(directory, Transport::Socket, ROLE_SETTINGS);
    let incident_ids: Vec<_> =
        alerts.iter().flat_map(|file| team.server.post_alerts(std::fs::read(file).unwrap())).collect();
    assert!(incident_ids.iter().all(|id| *id == incident_ids[0]), "{incident_ids:?}");
    (drill, team, incident_ids[0])
}

enum NextDecision {
    Approve(ProposalId),
    Answer(Box<Question>),
    Recovered,
}

/// `decided` is the last proposal that was approved. An open question comes first.
fn wait_for_decision(team: &SlackFixture, id: IncidentId, decided: Option<ProposalId>) -> NextDecision {
    team.server.wait_for_incident("the next decision", id, |view| {
        let waiting = view.get_waiting_proposal().filter(|it| it.approvals_needed > 0 && Some(it.id) > decided);
        let question = view.list_open_questions().next().map(|question| NextDecision::Answer(question.clone().into()));
        question
            .or(waiting.map(|it| NextDecision::Approve(it.id)))
            .or((view.summary.status == Status::Recovered).then_some(NextDecision::Recovered))
    })
}

#[test]
fn clicks_and_one_answer_of_a_lead_take_an_intrusion_to_recovery() {
    let (drill, team, id) = stage_incident("guessed-password-4");
    let attacker = drill.get_host("intruder").unwrap().get_address().to_string();
    let (responder, _directory) = team.server.connect_remote_engine("colleague", Role::Responder);
    let (mut decided, mut questions) = (None, 0);
    loop {
        match wait_for_decision(&team, id, decided) {
            NextDecision::Approve(proposal) => {
                team.click_button(APPROVER, &team.wait_for_proposal_message(proposal), "Approve");
                team.wait_for_message(&format!("{proposal} done"), "Approved by u0approver");
                decided = Some(proposal);
            }
            NextDecision::Answer(question) => {
                questions += 1;
                let card = team.wait_for_message(&format!("asks {}", question.id), "<@U0LEAD>").get_full_text();
                let gate = format!("λ {:.2} is not above the threshold γ", question.deliberation.consistency);
                assert!(
                    card.contains(&attacker) && card.contains(&gate) && card.matches("lookahead").count() > 1,
                    "{card}"
                );

                let (root, answer) = (team.wait_for_thread_parent(id, ""), format!("{attacker} is hostile"));
                let statement = question.choices[0].statement.clone();
                let result = responder
                    .submit_request(Request::new(Actor::new_system(), Command::State { incident: id, statement }));
                assert_eq!(result.unwrap_err().kind, ErrorKind::Forbidden);
                team.send_payload(&team.slack.build_mention_payload(APPROVER, &root, &answer));
                team.wait_for_ephemeral(APPROVER, "only the leads", 1);

                team.send_payload(&team.slack.build_mention_payload(LEAD, &root, &answer));
                team.wait_for_message("Feedback from U0LEAD", &format!("Settled {}", question.id));
                team.wait_for_message(&format!("{} settled", question.id), "");
            }
            NextDecision::Recovered => break,
        }
    }
    assert_eq!(questions, 1);
    team.wait_for_thread_parent(id, "Recovered");
    team.wait_for_message("", "Stage: eviction");
    assert!(team.wait_for_report().contains(&attacker));
    // A legitimate user shares that address, which is why Stair asked. The lead's answer blocks that user too.
    let failed = list_failed_checks(&drill, &*team.server.open_local_engine(), id);
    let lockout = failed.iter().find(|check| check.contains(&format!("by password from {attacker}"))).unwrap();
    let legitimate_user = lockout.split_once("'s").unwrap().0.rsplit(' ').next().unwrap();
    assert!(
        failed.iter().all(|check| check.starts_with("legitimate") && check.contains(legitimate_user)),
        "{failed:?}"
    );
    team.assert_nothing_posted_twice();
    assert_sdk_accepts(&team);
}

#[test]
fn slack_and_an_editor_alternate_approvals_on_one_incident() {
    let (drill, team, id) = stage_incident("guessed-password-1");
    let client = team.server.create_client_workspace("colleague", Role::Responder);
    team.server.wait_for_proposal(id);
    client.run_ok(&["plan", &id.to_string()]);
    let mut editor = TestEditor::open(&client);
    let mut decided = Vec::new();
    while let NextDecision::Approve(proposal) = wait_for_decision(&team, id, decided.last().copied()) {
        editor.wait_for_text(&format!("### {proposal}"));
        if decided.len() % 2 == 0 {
            team.click_button(APPROVER, &team.wait_for_proposal_message(proposal), "Approve");
            team.wait_for_message(&format!("{proposal} done"), "Approved by u0approver (U0APPROVER) in Slack");
        } else {
            editor.run_code_action("## Next action", "Approve");
            editor.confirm_prompt();
            team.wait_for_message(&format!("{proposal} done"), "Approved by colleague in an editor");
        }
        decided.push(proposal);
    }
    assert!(decided.len() >= 3 && team.server.get_incident(id).summary.status == Status::Recovered, "{decided:?}");
    editor.wait_for_text("u0approver");
    assert_eq!(list_failed_checks(&drill, &*team.server.open_local_engine(), id), [""; 0]);

    let (attacker, port_probe) =
        (drill.get_host("intruder").unwrap(), format!("nc -z -w 1 {} 22", drill.list_servers()[0].get_address()));
    let block = team.wait_for_message(" done", &format!("Block {} on", attacker.get_address()));
    team.open_modal(UNAUTHORIZED_USER, &block, "Details", &attacker.get_address().to_string());
    assert!(!attacker.is_script_successful(&port_probe).unwrap());
    (0..2).for_each(|_| team.click_button(APPROVER, &block, "Undo"));
    team.wait_for_message(&format!("{id} "), "Undid: Block");
    wait_until("the block to be lifted", || attacker.is_script_successful(&port_probe).unwrap().then_some(()));
    team.assert_nothing_posted_twice();
    assert_sdk_accepts(&team);
}
