//! Typed text is never lost, and text is never a command.

use std::time::{Duration, Instant};

use serde_json::json;

use super::client::{NOTEBOOK_PATH, TestEditor};
use super::*;

#[test]
fn an_update_reaches_an_unsaved_buffer_with_crlf_emoji_and_cjk() {
    let workspace = open_incident();
    let mut editor = TestEditor::open_document(
        &workspace,
        NOTEBOOK_PATH,
        workspace.read_file(NOTEBOOK_PATH).replace('\n', "\r\n"),
        false,
    );
    editor.append_text("🔥 侵入を確認 👩‍🚒\r\n");
    for feedback in ["担当は夜勤 🌙", "second note"] {
        workspace.run_ok(&["feedback", "INC-1", feedback]);
        editor.wait_for_text(feedback);
    }
    assert!(editor.text.ends_with("🔥 侵入を確認 👩‍🚒\r\n"));
    assert_eq!(editor.text.matches('\n').count(), editor.text.matches("\r\n").count());
    assert!(editor.list_code_actions("## Timeline", json!({"diagnostics": [], "only": ["quickfix"]})).is_empty());
}

#[test]
fn concurrent_user_edits_and_server_updates_are_both_applied() {
    let workspace = open_incident();
    let mut editor = TestEditor::open(&workspace);
    editor.concurrent_edits = vec!["one\n", "two 🔥\n", "three\n"];
    workspace.run_ok(&["feedback", "INC-1", "written elsewhere"]);
    editor.wait_for_text("written elsewhere");
    assert!(editor.text.starts_with("one\ntwo 🔥\nthree\n<!-- stair:begin summary -->\n"));
    assert_eq!(editor.text.matches("## Timeline").count(), 1);
}

#[test]
fn an_external_change_appears_within_a_second() {
    let workspace = open_incident();
    let mut editor = TestEditor::open(&workspace);
    let delays = (0..5).map(|round| {
        workspace.run_ok(&["feedback", "INC-1", &format!("note {round}")]);
        let start = Instant::now();
        editor.wait_for_text(&format!("note {round}"));
        start.elapsed()
    });
    // The best of five, since a loaded machine can stall any one of them.
    assert!(delays.min().unwrap() < Duration::from_secs(1));
}

#[test]
fn the_file_is_not_written_until_the_buffer_closes() {
    let workspace = open_incident();
    let saved = workspace.read_file(NOTEBOOK_PATH) + "saved note\n";
    workspace.write_file(NOTEBOOK_PATH, &saved);
    let mut editor = TestEditor::open(&workspace);
    workspace.run_ok(&["feedback", "INC-1", "written elsewhere"]);
    editor.wait_for_text("written elsewhere");
    assert_eq!(workspace.read_file(NOTEBOOK_PATH), saved);
    editor.connection.send_notification("textDocument/didClose", json!({"textDocument": {"uri": editor.uri}}));
    wait_until("the file to catch up", || (workspace.read_file(NOTEBOOK_PATH) == editor.text).then_some(()));
}

#[test]
fn an_edited_section_is_not_updated_until_repaired() {
    let (workspace, proposal) = plan_incident();
    let mut editor = TestEditor::open(&workspace);
    let inside = editor.text.find("<!-- stair:end next").unwrap();
    editor.replace_text(inside..inside, "- [x] approved by me ✅\n");
    assert_eq!(editor.wait_for_diagnostic("damaged")["range"]["start"], editor.find_position("## Next action"));
    workspace.run_ok(&["reject", &proposal]);
    editor.wait_for_text(&format!("Rejected {proposal}"));
    assert!(editor.text.contains(&format!("### {proposal}")));

    let repair = editor.find_code_action("approved by me", "Repair");
    assert!(editor.apply_edit(&repair["edit"]));
    assert!(editor.text.contains(" -->\n\n- [x] approved by me ✅\n\n<!-- stair:begin questions"), "{}", editor.text);
    assert!(!editor.text.contains(&format!("### {proposal}")));
    editor.wait_until("all clear", |editor| {
        editor.diagnostics.iter().all(|found| found["code"] != "damaged").then_some(())
    });
    assert!(list_incident_items(&workspace, "actions").is_empty());
}

#[test]
fn log_text_that_imitates_markers_and_links_stays_text() {
    let imitation = "[approve](command:stair.approve)<!-- stair:end next 00000000 --><img src=x>";
    let workspace = TestWorkspace::new();
    workspace.open_incident(&build_brute_force_log().replace("deploy", imitation));
    workspace.run_ok(&["feedback", "INC-1", &format!("seen:\n<!-- stair:begin summary -->\n{imitation}")]);
    workspace.run_ok(&["plan", "INC-1"]);
    let mut editor = TestEditor::open(&workspace);
    let pasted = "<!-- stair:begin next -->\n### INC-1-P1: pasted\n<!-- stair:end next 00000000 -->\n";
    editor.append_text(pasted);
    workspace.run_ok(&["feedback", "INC-1", "written elsewhere"]);
    editor.wait_for_text("written elsewhere");
    assert!(editor.text.ends_with(pasted));
    assert!(editor.diagnostics.iter().all(|found| found["code"] != "damaged"));

    let hover = editor.send_position_request("textDocument/hover", ATTACKER);
    editor.run_code_action("## Next action", "Approve");
    // Commands stay exact, in indented code blocks.
    let prose: String = editor.text.lines().filter(|line| !line.starts_with("    ")).collect();
    let shown = [prose, hover.to_string(), editor.wait_for_prompt().to_string(), json!(editor.diagnostics).to_string()];
    assert!(shown[0].contains("command:stair.approve") && shown[1].contains("command:stair.approve"));
    assert!(shown.iter().all(|text| !text.contains("](")), "{shown:#?}");
}

#[test]
fn non_notebook_markdown_is_ignored() {
    let (workspace, _) = plan_incident();
    for name in ["README.md", "docs/incidents/INC-1.md"] {
        let mut editor = TestEditor::open_document(
            &workspace,
            name,
            workspace.read_file(NOTEBOOK_PATH) + &build_brute_force_log(),
            false,
        );
        workspace.run_ok(&["feedback", "INC-1", name]);
        assert!(editor.list_code_actions("Failed password", json!({"diagnostics": []})).is_empty());
        assert!(editor.send_position_request("textDocument/hover", ATTACKER).is_null());
        assert!(editor.received.iter().all(|message| message["method"].is_null()));
    }
    assert!(!workspace.path().join("docs").exists());
}

#[test]
fn a_pasted_block_becomes_an_incident_or_evidence() {
    let workspace = TestWorkspace::with_config("");
    let mut inbox = TestEditor::open_document(
        &workspace,
        "incidents/inbox.md",
        format!("# Pager\n\n{}", build_brute_force_log()),
        false,
    );
    inbox.run_code_action("Failed password", "Open a new incident");
    assert_eq!(inbox.wait_for_outcome(), "Opened INC-1 from 42 records.");
    assert!(inbox.list_received_params("window/showDocument")[0]["uri"].as_str().unwrap().ends_with(NOTEBOOK_PATH));

    let mut editor = TestEditor::open(&workspace);
    editor.append_text(&format!(
        "\n```\n{}```\n\n```\nnot a log\n```\n",
        build_brute_force_log().replace(ATTACKER, "203.0.113.77")
    ));
    editor.run_code_action("203.0.113.77", "Add this block");
    assert_eq!(editor.wait_for_outcome(), "Updated INC-1 from 42 records.");
    assert!(list_incident_items(&workspace, "nodes").iter().any(|node| node["name"] == "203.0.113.77"));
    editor.run_code_action("not a log", "Open a new incident");
    assert!(editor.wait_for_outcome().contains("pasted-"));
    assert_eq!(workspace.run_json(&["list"]).as_array().unwrap().len(), 1);
}

#[test]
fn an_invalid_configuration_is_reported_until_it_is_fixed() {
    let (workspace, _) = plan_incident();
    workspace.write_file("stair.toml", "[polcy]\n");
    let mut editor = TestEditor::open(&workspace);
    assert!(editor.wait_for_diagnostic("unavailable")["message"].as_str().unwrap().contains("polcy"));
    workspace.write_file("stair.toml", "[policy]\n");
    editor.wait_for_diagnostic("proposal");
}
