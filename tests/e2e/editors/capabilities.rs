//! A client that declares no optional capability gets only the protocol's basic forms.

use serde_json::json;

use super::client::{NOTEBOOK_PATH, TestEditor};
use super::plan_incident;

#[test]
fn a_minimal_client_gets_commands_flat_symbols_and_unversioned_edits() {
    let (workspace, proposal_id) = plan_incident();
    let capabilities = json!({"workspace": {"applyEdit": true}});
    let mut editor = TestEditor::open_with_capabilities(
        &workspace,
        NOTEBOOK_PATH,
        workspace.read_file(NOTEBOOK_PATH),
        false,
        capabilities,
    );
    let symbols = editor.send_document_request("textDocument/documentSymbol", json!({})).as_array().unwrap().clone();
    assert!(symbols.iter().all(|symbol| symbol["location"].is_object() && symbol["children"].is_null()));
    assert!(symbols.iter().any(|symbol| symbol["containerName"] == "Next action"));
    assert_eq!(editor.send_position_request("textDocument/hover", &proposal_id)["contents"]["kind"], "plaintext");

    let reject = editor.find_code_action("## Next action", "Reject");
    assert_eq!(reject["command"], "stair.reject");
    editor.send_request("workspace/executeCommand", reject);
    editor.wait_for_text(&format!("Rejected {proposal_id}"));

    let offset = editor.text.find("## Progress").unwrap();
    editor.replace_text(offset..offset, "typed text\n");
    editor.wait_for_diagnostic("damaged");
    let repair = editor.find_code_action("## Progress", "Repair");
    editor.send_request("workspace/executeCommand", repair);
    editor.wait_for_text("<!-- stair:begin progress -->\n## Progress");
    assert!(editor.text.contains("typed text"));
    let edits = editor.list_received_params("workspace/applyEdit");
    assert!(
        edits.iter().all(|params| params["edit"]["changes"].is_object() && params["edit"]["documentChanges"].is_null())
    );
}
