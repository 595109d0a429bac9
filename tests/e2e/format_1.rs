//! A workspace that release 219d0ac recorded opens whole. See `tests/fixtures/format-1/README.md`.

use std::process::Command;

use jiff::Timestamp;
use serde_json::{Value, json};
use stair_api::{Channel, Engine, EventKind, IncidentId, Status};
use stair_fake_slack::{APP_TOKEN, BOT_TOKEN, CHANNEL, FakeSlack, Message};
use stair_types::schema::EventPayload;

use crate::support::*;
use crate::team::support::{APPROVER, ROLE_SETTINGS, SlackFixture, TestServer, UNAUTHORIZED_USER};

const ARCHIVE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/workspace.tar.gz");
/// The incident that has the Slack thread and the waiting proposal.
const OPEN_INCIDENT: IncidentId = IncidentId(5);

/// A copy of the workspace, and what the release printed for it.
pub fn extract_fixture() -> (TestWorkspace, Value) {
    let workspace = TestWorkspace::new();
    let status = Command::new("tar").args(["--no-same-owner", "-xzf", ARCHIVE]).current_dir(workspace.path()).status();
    assert!(status.unwrap().success());
    let expected = serde_json::from_str(&workspace.read_file("expected.json")).unwrap();
    (workspace, expected)
}

fn get_items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn select_fields(list: &Value, fields: &[&str]) -> Vec<Vec<Value>> {
    get_items(list).iter().map(|item| fields.iter().map(|field| item[field].clone()).collect()).collect()
}

fn is_unexpired(item: &Value) -> bool {
    item["expires"].as_str().is_none_or(|expires| expires.parse::<Timestamp>().unwrap() > Timestamp::now())
}

/// `actual` may have more fields than `expected`, but must have each of its fields and values.
fn assert_contains(actual: &Value, expected: &Value, path: &str) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            for (name, value) in expected {
                let kept = actual.get(name).unwrap_or_else(|| panic!("{path}.{name} was lost"));
                assert_contains(kept, value, &format!("{path}.{name}"));
            }
        }
        (Value::Array(actual), Value::Array(expected)) => {
            assert_eq!(actual.len(), expected.len(), "the length of {path}");
            for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_contains(actual, expected, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(actual, expected, "{path}"),
    }
}

#[test]
fn the_chain_verifies_and_every_event_is_found() {
    let (workspace, expected) = extract_fixture();
    assert_contains(&workspace.run_json(&["verify"]), &expected["verify"], "verify");
    let events = json!(workspace.open_engine().list_events(0, Default::default()).unwrap());
    let fields = ["cursor", "incident", "at", "by", "kind", "subject"];
    assert_eq!(select_fields(&events, &fields), select_fields(&expected["events"], &fields));
}

#[test]
fn every_stored_field_survives_deserialization() {
    let (workspace, expected) = extract_fixture();
    let (engine, mut record_count) = (workspace.open_engine(), 0);
    for summary in engine.list_incidents().unwrap() {
        for line in decode_utf8(&engine.export_log(summary.id).unwrap()).lines() {
            let entry: Value = serde_json::from_str(line).unwrap();
            let stored = entry["record"].as_str().unwrap();
            let record: EventPayload = serde_json::from_str(stored).unwrap();
            assert_contains(
                &json!(record),
                &serde_json::from_str(stored).unwrap(),
                &format!("event {}", entry["cursor"]),
            );
            record_count += 1;
        }
    }
    assert_eq!(record_count, get_items(&expected["events"]).len());
}

#[test]
fn every_action_proposal_piece_of_evidence_and_change_is_found() {
    let (workspace, expected) = extract_fixture();
    for incident in get_items(&expected["incidents"]) {
        let id = incident["id"].as_str().unwrap();
        let actual = workspace.run_json(&["show", id]);
        assert_eq!(actual["status"] == "closed", incident["status"] == "closed", "{id}");
        assert_contains(&actual["model_usage"], &incident["model_usage"], id);
        for (list, fields) in [
            ("actions", &["id", "proposal", "capability", "host", "manual", "status", "started", "expires"][..]),
            ("proposals", &["id", "capability", "decisions", "reasoner", "created", "expires"]),
            ("questions", &["id", "open", "asked", "settled"]),
            ("notes", &["by", "at"]),
            ("evidence", &["sha256", "name", "kind", "host", "bytes", "collected"]),
        ] {
            assert_eq!(select_fields(&actual[list], fields), select_fields(&incident[list], fields), "{id} {list}");
        }
        for (actual, proposal) in get_items(&actual["proposals"]).iter().zip(get_items(&incident["proposals"])) {
            let has_expired = proposal["status"] == "waiting" && !is_unexpired(proposal);
            assert_eq!(actual["status"], if has_expired { json!("expired") } else { proposal["status"].clone() });
        }
    }
    let in_force: Value = get_items(&expected["changes"]).iter().filter(|it| is_unexpired(it)).cloned().collect();
    assert_eq!(select_fields(&workspace.run_json(&["changes"]), &["id"]), select_fields(&in_force, &["id"]));
}

#[test]
fn the_experience_and_the_calibration_are_preserved() {
    let (workspace, expected) = extract_fixture();
    let engine = workspace.open_engine();
    let lessons: Value =
        engine.list_experience().unwrap().iter().map(|stored_record| json!(stored_record.lesson)).collect();
    assert_contains(&lessons, &expected["lessons"], "lessons");

    let calibration = &expected["model_calibration"];
    let examples = engine.list_examples(calibration["reasoner"].as_str().unwrap()).unwrap();
    let of_drills: Vec<_> = examples.iter().filter(|example| !example.origin.starts_with("INC-")).collect();
    assert_contains(&json!(of_drills), &calibration["examples"], "examples");

    let plan = workspace.run_json(&["plan", &workspace.open_incident(&build_brute_force_log())]);
    assert_eq!((&plan["threshold"], &plan["calibrated"]), (&expected["calibration"]["threshold"], &json!(true)));
    workspace.run_ok(&["verify"]);
}

#[test]
fn the_tokens_work_and_a_stored_request_is_not_run_again() {
    let (workspace, expected) = extract_fixture();
    let server = TestServer::start_in(workspace, Vec::new());
    for (role, token) in expected["tokens"].as_object().unwrap() {
        let principal: Value = server.send_get("/v1/token", token.as_str().unwrap()).json().unwrap();
        assert_eq!((&principal["name"], &principal["role"]), (&json!(format!("{role}-1")), &json!(role)));
    }
    let submit = |request: &Value| {
        let post = server.http.post(format!("{}/v1/requests", server.url));
        post.bearer_auth(expected["tokens"]["lead"].as_str().unwrap()).json(request).send().unwrap()
    };
    assert_contains(&submit(&expected["request"]).json().unwrap(), &expected["outcome"], "outcome");
    assert_eq!(server.get_incident(OPEN_INCIDENT).notes.len(), 1);
}

#[test]
fn the_slack_thread_is_continued_and_its_buttons_are_understood() {
    let (workspace, expected) = extract_fixture();
    let messages: Vec<_> = get_items(&expected["slack_messages"]).iter().cloned().map(Message).collect();
    let slack = FakeSlack::start();
    slack.restore_messages(&messages);
    workspace.write_file(
        "stair.toml",
        format!("[slack]\nchannel = '{CHANNEL}'\napi_url = '{}'\n{ROLE_SETTINGS}", slack.get_api_url()),
    );
    let environment = [("NO_PROXY", "127.0.0.1"), ("SLACK_BOT_TOKEN", BOT_TOKEN), ("SLACK_APP_TOKEN", APP_TOKEN)];
    let server = TestServer::start_in(workspace, environment.map(|(name, value)| (name, value.into())).into());
    let (team, root) = (SlackFixture { server, slack }, &messages[0]);

    // A recognized button opens its modal or is authorized. Any other is reported as another workspace's.
    let mut click_count = 0;
    for message in &messages {
        for button in message.iter_buttons() {
            team.click_button(UNAUTHORIZED_USER, message, button["text"]["text"].as_str().unwrap());
            click_count += 1;
        }
    }
    let count_refusals = || {
        team.slack
            .list_ephemeral_messages(UNAUTHORIZED_USER)
            .iter()
            .filter(|it| it.get_full_text().contains("you are not one"))
            .count()
    };
    wait_until("a response to each click", || {
        (count_refusals() + team.slack.list_views().len() == click_count).then_some(())
    });
    assert!(click_count >= 10);

    team.click_button(APPROVER, root, "Pause");
    let paused_by = team.server.wait_for_incident("the pause", OPEN_INCIDENT, |view| {
        let event = view.timeline.iter().rfind(|it| it.kind == EventKind::StatusChanged && it.by.via == Channel::Slack);
        event.filter(|_| view.summary.status == Status::Paused).map(|event| event.by.name.clone())
    });
    assert_eq!(paused_by, "u0approver (U0APPROVER)");
    team.send_payload(&team.slack.build_mention_payload(APPROVER, root, "The zebra is striped."));
    assert_eq!(team.wait_for_message("", "zebra").get_thread_ts(), Some(root.get_ts()));
    wait_until("the edit of the first card", || team.slack.list_messages()[0].find_button("Resume").map(drop));
    let roots: Vec<_> =
        team.slack.list_messages().into_iter().filter(|message| message.get_thread_ts().is_none()).collect();
    assert_eq!(roots.iter().map(Message::get_ts).collect::<Vec<_>>(), [root.get_ts()]);
    team.assert_nothing_posted_twice();
}
