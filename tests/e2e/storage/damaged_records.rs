//! An incident with a damaged event is named, and the others work.

use serde_json::{Value, json};
use stair_api::{Event, IncidentId};
use stair_server::Role;

use super::{build_compromise_log, execute_sql, post_request};
use crate::support::*;
use crate::team::support::{LEAD, ROLE_SETTINGS, SlackFixture, TestServer, Transport};

/// Three incidents, of which INC-1 is closed and INC-2 has changes in force.
fn create_damaged_workspace(assignment: &str) -> TestWorkspace {
    let workspace = TestWorkspace::with_config("");
    (1..=3).for_each(|number| drop(workspace.open_incident(&build_compromise_log(number))));
    workspace.run_ok(&["close", "INC-1"]);
    let plan = workspace.run_json(&["propose", "INC-2", "block_address", "addresses=203.0.113.2"]);
    workspace.run_ok(&["approve", plan["proposal"]["id"].as_str().unwrap(), "--yes"]);
    workspace.run_ok(&["done", "INC-2-A1"]);
    execute_sql(&workspace, &format!("UPDATE events SET {assignment} WHERE cursor = 2"));
    workspace
}

#[test]
fn commands_name_the_unreadable_incident_and_serve_the_others() {
    let impossible_record = r#"record = '{"settled":{"question":"INC-1-Q9"}}'"#;
    for assignment in ["record = '{'", "kind = 'unknown'", "text = CAST(x'ff' AS TEXT)", impossible_record] {
        let workspace = create_damaged_workspace(assignment);
        let incidents = workspace.run_json(&["list"]);
        assert_eq!((&incidents[2]["id"], &incidents[2]["status"]), (&json!("INC-1"), &json!("waiting")));
        assert!(incidents[2]["error"].is_string() && incidents[1]["error"].is_null(), "{incidents}");
        assert_eq!(workspace.run_json(&["changes"])[0]["id"], "INC-2-A1");
        for arguments in [&["list"][..], &["changes"], &["show", "INC-1"], &["calibrate", "--dry-run"]] {
            let stderr = decode_utf8(&workspace.run_command(arguments).stderr);
            assert!(stderr.contains("INC-1 cannot be read: event 2"), "{assignment}, {arguments:?}: {stderr}");
        }
        let calibration: Value =
            serde_json::from_slice(&workspace.run_command(&["--json", "calibrate"]).stdout).unwrap();
        assert!(calibration["examples"].is_array(), "{calibration}");

        let verification = workspace.run_command(&["verify"]);
        let (stdout, stderr) = (decode_utf8(&verification.stdout), decode_utf8(&verification.stderr));
        assert_eq!(verification.status.code(), Some(1));
        assert!(stderr.contains("entry 2 of INC-1") && !stdout.contains("INC-1"), "{stderr}");
        assert!(stdout.contains("INC-2 is intact") && stdout.contains("INC-3 is intact"), "{stdout}");
    }
}

#[test]
fn changes_gives_no_all_clear_while_an_incident_is_unreadable() {
    let workspace = TestWorkspace::new();
    workspace.open_incident(&build_brute_force_log());
    for sql in ["UPDATE events SET record = '{'", "DELETE FROM events"] {
        execute_sql(&workspace, sql);
        assert_eq!(workspace.run_ok(&["changes"]).trim(), "The changes of INC-1 are unknown.");
    }
}

#[test]
fn the_server_and_the_bot_name_the_unreadable_incident_and_serve_the_others() {
    let team = SlackFixture::start_in(create_damaged_workspace("at = 'yesterday'"), Transport::Socket, ROLE_SETTINGS);
    let server = &team.server;
    team.wait_for_proposal_message(server.wait_for_proposal(IncidentId(3)).id);
    assert!(team.run_slash_command(LEAD, "status").get_full_text().contains("cannot be read"));
    assert!(server.read_log().contains("INC-1 cannot be read"));

    let token = server.create_token("reader", Role::Responder);
    let events: Vec<Event> = server.send_get("/v1/events", &token).json().unwrap();
    assert!(events[1].text.contains("Event 2 is damaged") && events[2].incident == IncidentId(2), "{events:?}");
    assert!(server.send_get("/metrics", &token).text().unwrap().contains("stair_unreadable_incidents 1"));
    assert_eq!(server.send_get("/health", "").status(), 200);
}

#[test]
fn related_alerts_open_an_incident_with_a_gap_that_only_a_lead_accepts() {
    let server = TestServer::start_in(create_damaged_workspace("record = '{'"), Vec::new());
    let alert = |port| {
        format!("2025-03-04T02:50:00Z web-1 sshd[9]: Failed password for root from 203.0.113.1 port {port} ssh2")
    };
    assert_eq!([server.post_alerts(alert(1)), server.post_alerts(alert(2))], [[IncidentId(4)], [IncidentId(4)]]);
    let find_gap = || {
        let view = server.get_incident(IncidentId(4));
        view.coverage_gaps.iter().find(|gap| gap.text.contains("INC-1 cannot be read")).unwrap().clone()
    };

    // The fields `actor` and `is_lead` are the client's claims, which the server must ignore.
    let request = json!({
        "id": "accept-1", "actor": { "name": "Stair", "via": "stair" }, "is_lead": true,
        "command": { "command": "accept", "incident": "INC-4", "gaps": [find_gap().id], "reason": "restored elsewhere" },
    });
    for role in [Role::Source, Role::Responder] {
        assert_eq!(post_request(&server, &server.create_token("other", role), &request).0, 403, "{role}");
        assert_eq!(find_gap().accepted_by, None);
    }
    assert_eq!(post_request(&server, &server.create_token("lead-1", Role::Lead), &request).0, 200);
    assert_eq!(json!(find_gap().accepted_by), json!({ "name": "lead-1", "via": "api" }));
}

#[test]
fn a_damaged_token_file_affects_no_other_token() {
    let workspace = TestWorkspace::with_config("");
    workspace.write_file(".stair/tokens/damaged.json", "{");
    let server = TestServer::start_in(workspace, Vec::new());
    assert!(server.read_log().contains("damaged.json"));
    server.directory.run_ok(&["token", "revoke", "sensor"]);
    assert_eq!(server.try_post_alerts(build_brute_force_log()).unwrap().status(), 401);
}
