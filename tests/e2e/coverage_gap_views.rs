//! A coverage gap in the notebook, in Slack and in the report, and its acceptance from each front end.

use stair_api::IncidentId;
use stair_intake::gaps::UNREADABLE_RECORDS;

use crate::editors::client::TestEditor;
use crate::support::*;
use crate::team::support::*;

/// Opens INC-1 from a log with an unparsable line that names an address, and returns the id of the resulting gap.
fn open_incident_with_gap(directory: &TestWorkspace) -> String {
    directory.open_incident(&format!("{}<<{ATTACKER}>> 7 9\n", build_brute_force_log()));
    directory.run_json(&["show", "INC-1"])["coverage_gaps"][0]["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_gap_is_accepted_from_the_editor_and_the_report_names_who_did() {
    let directory = TestWorkspace::new();
    let gap_id = open_incident_with_gap(&directory);
    let report = directory.run_ok(&["report", "INC-1"]);
    assert!(
        report.contains("1 not accepted") && report.contains(&format!("{UNREADABLE_RECORDS}. | **nobody**")),
        "{report}"
    );

    let mut editor = TestEditor::open(&directory);
    editor.wait_for_text(&format!("- **{gap_id}** (not accepted)"));
    assert!(editor.wait_for_diagnostic("coverage-gap")["message"].as_str().unwrap().contains(UNREADABLE_RECORDS));
    editor.run_code_action(&gap_id, "Accept coverage gap");
    assert!(editor.confirm_prompt().contains(UNREADABLE_RECORDS));
    editor.wait_for_text(&format!("- **{gap_id}** (accepted by "));

    let view = directory.run_json(&["show", "INC-1"]);
    let name = view["coverage_gaps"][0]["accepted_by"]["name"].as_str().unwrap();
    let report = directory.run_ok(&["report", "INC-1"]);
    assert!(report.lines().any(|line| line.starts_with(&format!("| `{gap_id}`")) && line.contains(name)), "{report}");
}

#[test]
fn only_a_lead_accepts_a_gap_in_slack() {
    let directory = TestWorkspace::with_config("");
    let gap_id = open_incident_with_gap(&directory);
    let team = SlackFixture::start_in(directory, Transport::Socket, ROLE_SETTINGS);
    team.wait_for_thread_parent(IncidentId(1), &format!("{gap_id} (not accepted)"));
    let (message, label) = (team.wait_for_message("no all-clear", UNREADABLE_RECORDS), format!("Accept {gap_id}"));
    team.click_button(APPROVER, &message, &label);
    team.wait_for_ephemeral(APPROVER, "only the leads", 1);
    team.click_button(LEAD, &message, &label);
    team.wait_for_thread_parent(IncidentId(1), &format!("{gap_id} (accepted by u0lead"));
    team.click_button(LEAD, &message, &label);
    team.wait_for_ephemeral(LEAD, "already accepted", 1);
}
