//! A request id stands for one command.

use serde_json::json;
use stair_api::{IncidentId, Status};
use stair_server::Role;

use super::post_request;
use crate::format_1::extract_fixture;
use crate::support::*;
use crate::team::support::TestServer;

#[test]
fn an_id_that_is_reused_for_another_command_is_a_conflict() {
    let server = TestServer::start("");
    let (incident, token) = (server.post_alerts(build_brute_force_log())[0], server.create_token("lead", Role::Lead));
    let submit = |command| post_request(&server, &token, &json!({ "id": "ticket-1", "command": command }));
    let build_feedback = |text| json!({ "command": "feedback", "incident": incident, "text": text });
    let first = submit(build_feedback("The first note."));
    assert_eq!(first.0, 200);
    for command in [build_feedback("The second note."), json!({ "command": "close", "incident": incident })] {
        let (status, error) = submit(command);
        assert!(status == 409 && error["message"].as_str().unwrap().contains("another command"), "{status} {error}");
    }
    assert_eq!(submit(build_feedback("The first note.")), first);
    let view = server.get_incident(incident);
    assert!(view.notes.len() == 1 && view.summary.status != Status::Closed);
}

#[test]
fn an_id_of_format_1_that_is_reused_for_another_command_is_a_conflict() {
    let (workspace, expected) = extract_fixture();
    let server = TestServer::start_in(workspace, Vec::new());
    for command in [
        json!({ "command": "feedback", "incident": "INC-5", "text": "Another note." }),
        json!({ "command": "feedback", "incident": "INC-4", "text": expected["request"]["command"]["text"] }),
        json!({ "command": "approve", "proposal": "INC-5-P2" }),
        json!({ "command": "advance", "incident": "INC-5" }),
        json!({ "command": "close", "incident": "INC-5" }),
    ] {
        let request = json!({ "id": expected["request"]["id"], "command": command });
        let (status, error) = post_request(&server, expected["tokens"]["lead"].as_str().unwrap(), &request);
        assert!(status == 409 && error["message"].as_str().unwrap().contains("another command"), "{command}: {error}");
    }
    assert_eq!(server.get_incident(IncidentId(5)).notes.len(), 1);
}
