//! Hover, navigation, hints, symbols and completion.

use serde_json::json;

use super::client::{TestEditor, read_line_at};
use super::*;

fn open_editor_with_note(workspace: &TestWorkspace, note: &str) -> TestEditor {
    let mut editor = TestEditor::open(workspace);
    editor.append_text(note);
    editor
}

fn collect_strings<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

#[test]
fn hover_resolves_names_in_user_notes() {
    let workspace = open_incident();
    let mut editor = open_editor_with_note(
        &workspace,
        &format!("\n🔥攻撃元{ATTACKER}から deploy on web-1, T1486? Not 192.0.2.200. block_address\n"),
    );
    let range = &editor.send_position_request("textDocument/hover", ATTACKER)["range"];
    assert_eq!([&range["start"]["character"], &range["end"]["character"]], [5, 17]);
    let expected = [
        (ATTACKER, "**confirmed**"),
        ("deploy", "account on web-1"),
        ("web-1", "· host"),
        ("T1486", "Data Encrypted for Impact"),
        ("192.0.2.200", "not in the evidence"),
        ("block_address", "addresses = "),
    ];
    for (name, expected_text) in expected {
        let hover = editor.send_position_request("textDocument/hover", name);
        assert!(
            hover["contents"]["value"].as_str().is_some_and(|text| text.contains(expected_text)),
            "{name}: {hover}"
        );
    }
    assert!(editor.send_position_request("textDocument/hover", "Not").is_null());
}

#[test]
fn definition_and_references_open_the_supporting_log_lines() {
    let workspace = open_incident();
    let mut editor = open_editor_with_note(&workspace, &format!("\nWho is {ADMINISTRATOR}? And {ATTACKER}?\n"));
    let definition = editor.send_position_request("textDocument/definition", ADMINISTRATOR);
    assert!(read_line_at(&definition[0]).contains(&format!("Accepted publickey for admin from {ADMINISTRATOR}")));

    let references = editor.send_position_request("textDocument/references", ATTACKER);
    let (mentions, logs): (Vec<_>, Vec<_>) =
        references.as_array().unwrap().iter().partition(|location| location["uri"] == *editor.uri);
    assert_eq!(mentions.len(), editor.text.matches(ATTACKER).count());
    assert!(!logs.is_empty() && logs.iter().all(|location| read_line_at(location).contains(ATTACKER)));
}

#[test]
fn inlay_hints_show_state_and_consistency() {
    let (workspace, proposal) = plan_incident();
    let mut editor = open_editor_with_note(&workspace, &format!("\n日本 {ATTACKER} again {ATTACKER}\n"));
    let whole = json!({"start": editor.to_position(0), "end": editor.to_position(editor.text.len())});
    let hints = editor.send_document_request("textDocument/inlayHint", json!({"range": whole}));
    let on_line_of = |needle: &str| -> Vec<_> {
        let line = editor.find_position(needle)["line"].clone();
        hints.as_array().unwrap().iter().filter(|hint| hint["position"]["line"] == line).cloned().collect()
    };
    assert_eq!(collect_strings(&json!(on_line_of("日本")), "label"), ["confirmed"]);
    assert_eq!(on_line_of("日本")[0]["position"], editor.find_position(" again"));
    assert!(
        on_line_of(&format!("### {proposal}"))[0]["label"].as_str().unwrap().starts_with("consistency 1.00 > 0.90")
    );
}

#[test]
fn symbols_and_folds_follow_the_sections() {
    let (workspace, proposal) = plan_incident();
    let mut editor = open_editor_with_note(&workspace, "\n### Calls\n\nRang the owner.\n");
    let symbols = editor.send_document_request("textDocument/documentSymbol", json!({}));
    let sections = ["Summary", "Progress", "Next action", "Open questions", "Changes in force", "Graph", "Timeline"];
    assert_eq!(collect_strings(&symbols, "name"), [&sections[..], &["Notes", "Calls"]].concat());
    assert!(collect_strings(&symbols[2]["children"], "name")[0].starts_with(&proposal));

    let [start, end] = ["## Graph", "<!-- stair:end graph"].map(|needle| editor.find_position(needle)["line"].clone());
    let folds = editor.send_document_request("textDocument/foldingRange", json!({}));
    assert!(folds.as_array().unwrap().contains(&json!({"startLine": start, "endLine": end})));

    assert!(
        collect_strings(&editor.send_request("workspace/symbol", json!({"query": "inc-1"})), "name")[0]
            .starts_with("INC-1: ")
    );
    assert!(
        collect_strings(&editor.send_request("workspace/symbol", json!({"query": "113.66"})), "name")
            .contains(&ATTACKER)
    );
}

#[test]
fn completion_lists_entities_and_capabilities() {
    let workspace = open_incident();
    let mut editor = open_editor_with_note(&workspace, "\n🔥 203.0¶ and block_a§\n");
    let entities = editor.send_position_request("textDocument/completion", "¶");
    assert_eq!(collect_strings(&entities["items"], "label"), [ATTACKER]);
    assert_eq!(entities["items"][0]["textEdit"]["range"]["start"], editor.find_position("203.0¶"));
    assert!(
        collect_strings(&editor.send_position_request("textDocument/completion", "§")["items"], "label")
            .contains(&"block_address")
    );
}
