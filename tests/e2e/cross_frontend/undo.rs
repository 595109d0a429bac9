//! Wrong blocks are lifted from every front end.

use stair_range::sandbox::{self, Sandbox, Service};

use crate::editors::client::TestEditor;
use crate::support::*;
use crate::team::support::*;

#[test]
fn the_terminal_slack_and_an_editor_each_undo_every_change_at_once() {
    let sandbox = Sandbox::start().unwrap();
    let host = sandbox.create_host("web-1", &["10.0.0.10"], &[Service::Ssh]).unwrap();
    let directory = TestWorkspace::with_config(&sandbox::build_config(&[&host]).to_string());
    let team = SlackFixture::start_in(directory, Transport::Socket, ROLE_SETTINGS);
    let (incident, directory) = (team.open_incident().0.incident, &team.server.directory);
    let id = incident.to_string();
    let count_blocks = || host.run_script("nft list ruleset").unwrap().matches("_in_force {").count();
    let block_two = |numbers: [u32; 2]| {
        for address in numbers.map(get_external_address) {
            let plan = directory.run_json(&[
                "propose",
                &id,
                "block_address",
                "--host",
                "web-1",
                &format!("addresses={address}"),
            ]);
            directory.run_ok(&["approve", plan["proposal"]["id"].as_str().unwrap(), "--yes"]);
        }
        assert_eq!(count_blocks(), 2);
    };
    let await_undo = || {
        team.server
            .wait_for_incident("the undo", incident, |view| view.list_active_changes().next().is_none().then_some(()));
        assert_eq!(count_blocks(), 0);
    };

    block_two([1, 2]);
    team.click_button(APPROVER, &team.wait_for_thread_parent(incident, "Undo all"), "Undo all");
    await_undo();

    block_two([3, 4]);
    let mut editor = TestEditor::open(directory);
    editor.wait_for_text(&get_external_address(4).to_string());
    editor.run_code_action("## Changes", "Undo every change");
    editor.confirm_prompt();
    await_undo();

    block_two([5, 6]);
    directory.run_ok(&["undo", &id, "--yes"]);
    await_undo();
}
