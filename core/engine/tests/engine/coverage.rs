//! What was not looked at keeps an incident from an all-clear, until a lead accepts it.

use serde_json::json;
use stair_api::*;

use crate::scripted_host::*;
use crate::support::*;

fn list_gap_texts(fixture: &TestEngine) -> Vec<String> {
    fixture.get_view().list_unaccepted_gaps().map(|gap| gap.text.clone()).collect()
}

#[test]
fn a_gap_in_a_survey_prevents_quiet_until_a_lead_accepts_it() {
    let host = ScriptedHost::default();
    host.set_fact("gaps", json!(["/srv could not be listed"]));
    let fixture = host.open_engine("", AuthLog::default().with_login("ops", "192.0.2.1").into_source());
    fixture.complete_response();
    assert_eq!(list_gap_texts(&fixture), ["On web-1, /srv could not be listed."]);
    assert_eq!(fixture.get_view().summary.status, Status::Waiting);

    let build_accept =
        |gap: &str| Command::Accept { incident: fixture.id, gaps: vec![gap.into()], reason: "empty".into() };
    let accept = build_accept(&fixture.get_view().coverage_gaps[0].id);
    let by_responder = Request { is_lead: false, ..Request::new(build_actor("second"), accept.clone()) };
    assert_eq!(fixture.engine.submit_request(by_responder).unwrap_err().kind, ErrorKind::Forbidden);
    assert_eq!(fixture.submit_as("first", build_accept("G-0")).unwrap_err().kind, ErrorKind::NotFound);
    fixture.submit(accept);
    fixture.complete_response();
    let view = fixture.open_second_engine().get_incident(fixture.id).unwrap();
    assert_eq!((view.summary.status, &view.coverage_gaps[0].accepted_by), (Status::Quiet, &Some(build_actor("first"))));
}

#[test]
fn a_file_is_gone_only_if_a_survey_checked_it_by_name() {
    for (ignores_paths, expected) in [(false, Status::Recovered), (true, Status::Waiting)] {
        let host = ScriptedHost::with_implant();
        host.0.lock().ignores_paths = ignores_paths;
        let fixture = host.open_engine("", AuthLog::new_compromise().into_source());
        fixture.complete_response();
        assert_eq!((fixture.get_view().summary.status, host.count_operations("validate_clean")), (expected, 1));
        assert_eq!(list_gap_texts(&fixture).iter().any(|text| text.contains(IMPLANT)), ignores_paths);
    }
}

#[test]
fn a_process_is_not_gone_from_a_list_that_was_read_in_part() {
    let host = ScriptedHost::with_implant();
    host.set_fact("incomplete_sections", json!(["processes"]));
    let fixture = host.open_engine("", AuthLog::new_compromise().into_source());
    fixture.complete_response();
    assert_eq!((fixture.get_view().summary.status, list_gap_texts(&fixture).len()), (Status::Waiting, 1));
}

#[test]
fn an_unreachable_host_is_a_gap_whatever_was_done_by_hand() {
    let fixture = TestEngine::with_config(INVENTORY, AuthLog::default().with_failures(9, "root", "203.0.113.9"));
    fixture.complete_response();
    assert_eq!(list_gap_texts(&fixture), ["web-1 could not be reached, so it was not examined."]);
    assert_eq!(fixture.get_view().summary.status, Status::Waiting);
}

#[test]
fn the_hosts_of_a_large_inventory_that_were_not_surveyed_are_a_gap() {
    let hosts: String =
        (0..30).map(|index| format!("[hosts.db-{index}]\nvia = 'command'\ntarget = 'false'\n")).collect();
    let fixture = ScriptedHost::with_implant().open_engine(&hosts, AuthLog::new_compromise().into_source());
    fixture.complete_response();
    assert!(list_gap_texts(&fixture)[0].starts_with("No survey covers 30 hosts"));
    assert_eq!(fixture.get_view().summary.status, Status::Waiting);
}
