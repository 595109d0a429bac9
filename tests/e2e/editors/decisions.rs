//! Approvals and the other decisions.

use serde_json::json;
use stair_range::sandbox::{Host, Sandbox, Service};

use super::client::{NOTEBOOK_PATH, TestEditor, read_line_at};
use super::*;
use crate::team::support::TestServer;

const NEXT_ACTION_HEADING: &str = "## Next action";
/// A host whose transport creates the file `called`, blocks until `go` exists, and then fails.
const BLOCKING_HOST_CONFIG: &str = r#"
[hosts.web-1]
via = "command"
target = "sh"
args = ["-c", "touch called; for _ in $(seq 600); do [ -e go ] || sleep 0.1; done; exit 1"]
"#;

fn get_proposal(workspace: &TestWorkspace, id: &str) -> Value {
    list_incident_items(workspace, "proposals").into_iter().find(|proposal| proposal["id"] == id).unwrap()
}

/// Opens INC-1 from `log`, with a sandboxed web-1.
fn open_incident_with_host(log: &str) -> (Sandbox, Host, TestWorkspace) {
    let sandbox = Sandbox::start().unwrap();
    let web = sandbox.create_host("web-1", &["10.0.0.10"], &[Service::Ssh]).unwrap();
    let workspace = TestWorkspace::with_config(&stair_range::sandbox::build_config(&[&web]).to_string());
    workspace.open_incident(log);
    (sandbox, web, workspace)
}

fn list_proposal_actions(workspace: &TestWorkspace, proposal: &str) -> Vec<Value> {
    list_incident_items(workspace, "actions").into_iter().filter(|action| action["proposal"] == proposal).collect()
}

#[test]
fn approval_shows_the_full_change_and_requires_confirmation() {
    let (workspace, id) = plan_incident();
    let step = get_proposal(&workspace, &id)["steps"][0].clone();
    let mut editor = TestEditor::open(&workspace);
    assert_eq!(editor.wait_for_diagnostic("proposal")["range"]["start"], editor.find_position(&format!("### {id}")));
    for no in [Value::Null, json!({"title": "Cancel"}), json!({"title": "Yes"})] {
        editor.run_code_action(NEXT_ACTION_HEADING, "Approve");
        let question = editor.wait_for_prompt();
        editor.answer_prompt(&question, no);
    }
    editor.run_code_action(NEXT_ACTION_HEADING, "Approve");
    let question = editor.wait_for_prompt();
    assert_eq!(get_proposal(&workspace, &id)["status"], "waiting");
    let confirmation = question["params"]["message"].as_str().unwrap();
    let exact = ["command", "undo"].iter().flat_map(|field| step[field].as_str().unwrap().lines());
    for expected in exact.chain(["Host: web-1", "Impact: low", "Evidence:", "alerts.log:"]) {
        assert!(confirmation.contains(expected), "no {expected:?} in\n{confirmation}");
    }

    editor.answer_prompt(&question, json!({"title": "Approve"}));
    assert!(editor.wait_for_outcome().starts_with("To do by hand"));
    assert_eq!(get_proposal(&workspace, &id)["decisions"][0]["by"]["via"], "editor");
    editor.wait_for_diagnostic("manual");
    let outcomes = list_proposal_actions(&workspace, &id).into_iter().map(|action| {
        editor.run_code_action(NEXT_ACTION_HEADING, &format!("Mark {} done", action["id"].as_str().unwrap()));
        editor.wait_for_outcome()
    });
    assert_eq!(outcomes.map(|outcome| outcome.contains("Next, INC-1-P2")).collect::<Vec<_>>(), [false, true]);
    assert_eq!(list_proposal_actions(&workspace, &id)[0]["status"], "succeeded");
}

#[test]
fn requests_filtered_by_kind_return_no_approval_action() {
    let (workspace, _) = plan_incident();
    let mut editor = TestEditor::open(&workspace);
    for kind in ["quickfix", "source", "source.fixAll", "refactor", ""] {
        assert!(
            editor
                .list_code_actions(NEXT_ACTION_HEADING, json!({"diagnostics": [], "only": [kind], "triggerKind": 2}))
                .is_empty()
        );
    }
    let approve = editor.find_code_action(NEXT_ACTION_HEADING, "Approve");
    assert!(approve["kind"].is_null() && approve["isPreferred"].is_null() && approve["edit"].is_null());
}

#[test]
fn a_stale_menu_or_prompt_does_nothing() {
    let (workspace, id) = plan_incident();
    let mut editor = TestEditor::open(&workspace);
    let approve = editor.find_code_action(NEXT_ACTION_HEADING, "Approve");
    editor.execute_action(&approve);
    let question = editor.wait_for_prompt();
    workspace.run_ok(&["reject", &id]);
    workspace.run_ok(&["plan", "INC-1"]);
    editor.answer_prompt(&question, json!({"title": "Approve"}));
    assert!(editor.wait_for_outcome().contains("rejected"));
    editor.execute_action(&approve);
    assert!(editor.wait_for_outcome().contains("already rejected by responder"));
    assert_eq!(editor.list_received_params("window/showMessageRequest").len(), 1);
    assert!(list_incident_items(&workspace, "actions").is_empty());
}

#[test]
fn a_client_without_prompts_confirms_with_a_second_action() {
    let (workspace, id) = plan_incident();
    let mut editor = TestEditor::open(&workspace);
    editor.rejects_prompts = true;
    editor.run_code_action(NEXT_ACTION_HEADING, "Approve");
    assert!(editor.wait_for_outcome().starts_with("Nothing is done yet"));
    assert!(editor.wait_for_diagnostic("confirm")["message"].as_str().unwrap().contains("Undo:"));
    assert!(list_proposal_actions(&workspace, &id).is_empty());

    let confirm = editor.find_code_action(NEXT_ACTION_HEADING, "Confirm: approve");
    editor.execute_action(&confirm);
    editor.wait_for_outcome();
    editor.execute_action(&confirm);
    assert!(editor.wait_for_outcome().contains("has expired"));
    assert_eq!(
        list_proposal_actions(&workspace, &id).len(),
        get_proposal(&workspace, &id)["steps"].as_array().unwrap().len()
    );
}

#[test]
fn open_prompts_block_neither_requests_nor_exit() {
    let (workspace, _) = plan_incident();
    let mut editor = TestEditor::open(&workspace);
    for _ in 0..6 {
        editor.run_code_action(NEXT_ACTION_HEADING, "Approve");
        editor.wait_for_prompt();
    }
    assert!(!editor.send_position_request("textDocument/hover", ATTACKER).is_null());
    drop(editor.connection.server.stdin.take());
    assert!(wait_until("the server to exit", || editor.connection.server.try_wait().unwrap()).success());
    assert!(list_incident_items(&workspace, "actions").is_empty());
}

#[test]
fn arguments_are_changed_and_then_approved() {
    let (workspace, id) = plan_incident();
    let mut editor = TestEditor::open_document(&workspace, NOTEBOOK_PATH, workspace.read_file(NOTEBOOK_PATH), true);
    editor.run_code_action(NEXT_ACTION_HEADING, "Change the arguments");
    let input = editor.wait_for_prompt();
    assert!(input["params"]["value"].as_str().unwrap().contains(&format!("addresses = [\"{ATTACKER}\"]")));
    editor.answer_prompt(&input, json!("addresses = 203.0.113.64/28"));
    assert!(editor.confirm_prompt().contains("203.0.113.64/28"));
    editor.wait_for_outcome();
    assert!(list_proposal_actions(&workspace, &id).is_empty());
    assert_eq!(list_incident_items(&workspace, "actions")[0]["arguments"]["addresses"], json!(["203.0.113.64/28"]));
}

#[test]
fn paragraphs_are_submitted_as_reasons_feedback_and_proposals() {
    let (workspace, id) = plan_incident();
    let mut editor = TestEditor::open(&workspace);
    editor.append_text(&format!("\nNot during the sale.\n\n{ADMINISTRATOR} is our admin\n\nblock_address on web-1: addresses = [\"192.0.2.9\"]\n"));
    editor.run_code_action("the sale", &format!("Reject {id} with"));
    editor.wait_for_outcome();
    assert_eq!(get_proposal(&workspace, &id)["decisions"][0]["reason"], "Not during the sale.");

    editor.run_code_action("is our admin", "Send this paragraph");
    assert!(editor.wait_for_outcome().contains(ADMINISTRATOR));
    assert_eq!(list_incident_items(&workspace, "notes").last().unwrap()["understood"].as_array().unwrap().len(), 1);

    editor.run_code_action("block_address on", "Propose block_address");
    assert!(editor.wait_for_outcome().contains("192.0.2.9"));
    assert_eq!(list_incident_items(&workspace, "proposals").last().unwrap()["status"], "waiting");
}

#[test]
fn entities_are_marked() {
    let workspace = open_incident();
    let mut editor = TestEditor::open(&workspace);
    editor.append_text(&format!("\n{ADMINISTRATOR} {ATTACKER} web-1\n"));
    let marks = [
        (ADMINISTRATOR, "hostile", "state", json!("confirmed")),
        (ATTACKER, "benign", "state", json!("cleared")),
        ("web-1", "must-stay-up", "must_stay_up", json!(true)),
    ];
    for (name, mark, field, expected) in marks {
        editor.run_code_action(name, &format!("Mark {name} as {mark}"));
        editor.wait_for_outcome();
        assert_eq!(
            list_incident_items(&workspace, "nodes").iter().find(|node| node["name"] == name).unwrap()[field],
            expected
        );
    }
}

#[test]
fn a_replan_replaces_a_chosen_candidate() {
    let (_sandbox, _, workspace) =
        open_incident_with_host(&build_brute_force_log().replace("Accepted password", "Failed password"));
    let mut editor = TestEditor::open(&workspace);
    editor.run_code_action(NEXT_ACTION_HEADING, "Start the response");
    editor.wait_for_outcome();
    editor.run_code_action(NEXT_ACTION_HEADING, "Choose instead: By hand");
    editor.wait_for_outcome();
    editor.run_code_action(NEXT_ACTION_HEADING, "Replan");
    editor.wait_for_outcome();
    let changes =
        list_incident_items(&workspace, "proposals").into_iter().filter(|proposal| proposal["impact"] != "none");
    assert_eq!(
        changes.map(|proposal| proposal["steps"][0]["manual"] == true).collect::<Vec<_>>(),
        [false, true, false]
    );
}

#[test]
fn two_editors_on_one_incident_execute_once() {
    let (_sandbox, web, workspace) = open_incident_with_host(&build_brute_force_log());
    let propose = || {
        workspace.run_json(&["propose", "INC-1", "block_address", &format!("addresses={ATTACKER}"), "--host", "web-1"])
    };
    let id = propose()["proposal"]["id"].as_str().unwrap().to_owned();
    let mut editors = [TestEditor::open(&workspace), TestEditor::open(&workspace)];
    let questions = editors.each_mut().map(|editor| {
        editor.run_code_action(NEXT_ACTION_HEADING, "Approve");
        editor.wait_for_prompt()
    });
    editors
        .iter_mut()
        .zip(&questions)
        .for_each(|(editor, asked)| editor.answer_prompt(asked, json!({"title": "Approve"})));
    let outcomes = std::thread::scope(|scope| {
        editors.each_mut().map(|editor| scope.spawn(|| editor.wait_for_outcome())).map(|it| it.join().unwrap())
    });
    assert_eq!(outcomes.iter().filter(|outcome| outcome.starts_with("Done: Block")).count(), 1, "{outcomes:?}");
    assert_eq!(list_proposal_actions(&workspace, &id).len(), 1);
    assert!(web.run_script("nft list ruleset").unwrap().contains(ATTACKER));

    workspace.run_ok(&["extend", "INC-1-A1", "5m"]);
    for editor in &mut editors {
        editor.wait_for_text("- **INC-1-A1** Block");
        editor.wait_for_diagnostic("expiring");
    }
    let [editor, _] = &mut editors;
    editor.run_code_action("**INC-1-A1**", "Extend");
    editor.wait_until("the extension", |editor| {
        editor.diagnostics.iter().all(|found| found["code"] != "expiring").then_some(())
    });
}

#[test]
fn planning_shows_progress_and_can_be_cancelled() {
    let workspace = TestWorkspace::with_config(BLOCKING_HOST_CONFIG);
    workspace.open_incident(&build_brute_force_log());
    let mut editor = TestEditor::open(&workspace);
    editor.run_code_action(NEXT_ACTION_HEADING, "Start the response");
    let begin = editor.wait_until("progress", |editor| editor.list_received_params("$/progress").first().cloned());
    assert_eq!(begin["value"], json!({"kind": "begin", "title": "Planning INC-1", "cancellable": true}));
    wait_until("the host to be called", || workspace.path().join("called").exists().then_some(()));
    editor.connection.send_notification("window/workDoneProgress/cancel", json!({"token": begin["token"]}));
    editor.wait_until("a report", |editor| {
        editor.list_received_params("$/progress").into_iter().find(|it| it["value"]["kind"] == "report")
    });
    assert!(!editor.send_position_request("textDocument/hover", ATTACKER).is_null());
    workspace.write_file("go", "");
    editor.wait_for_outcome();
    assert_eq!(editor.list_received_params("$/progress").last().unwrap()["value"]["kind"], "end");
    assert!(list_incident_items(&workspace, "proposals").iter().all(|proposal| proposal["status"] != "waiting"));
    editor.wait_for_diagnostic("failed");
}

#[test]
fn an_abstention_shows_its_question_and_is_answered_from_the_menu() {
    let earlier =
        format!("2025-02-20T09:00:00+00:00 web-1 sshd[9]: Accepted password for anna from {ATTACKER} port 4 ssh2\n");
    let workspace = TestWorkspace::new();
    workspace.open_incident(&(earlier.clone() + &earlier.replace("02-20", "02-25") + &build_brute_force_log()));
    workspace.run_command(&["run", "INC-1", "--yes"]);
    let mut editor = TestEditor::open(&workspace);
    let question = list_incident_items(&workspace, "questions").remove(0);
    assert!(
        editor.wait_for_diagnostic("abstention")["message"]
            .as_str()
            .unwrap()
            .ends_with(question["text"].as_str().unwrap())
    );
    editor.run_code_action("## Open questions", &format!("Answer INC-1-Q1: {ATTACKER} is hostile"));
    assert!(editor.wait_for_outcome().contains(&format!("Block {ATTACKER}")));
    assert_eq!(list_incident_items(&workspace, "questions")[0]["open"], false);
}

#[test]
fn a_remote_engine_accepts_approvals_and_its_outage_is_diagnosed() {
    let mut server = TestServer::start("");
    let workspace = server.create_client_workspace("night-shift", stair_server::Role::Responder);
    workspace.open_incident(&build_brute_force_log());
    let mut editor = TestEditor::open(&workspace);
    editor.wait_for_diagnostic("proposal");
    editor.run_code_action(NEXT_ACTION_HEADING, "Approve");
    editor.confirm_prompt();
    editor.wait_for_text("Approved INC-1-P1 (night-shift)");
    assert!(read_line_at(&editor.send_position_request("textDocument/definition", ATTACKER)[0]).contains(ATTACKER));

    server.kill();
    editor.wait_for_diagnostic("unavailable");
    assert!(!editor.send_position_request("textDocument/hover", ATTACKER).is_null());
    server.restart();
    editor.wait_until("the server", |editor| {
        editor.diagnostics.iter().all(|it| it["code"] != "unavailable").then_some(())
    });
}
