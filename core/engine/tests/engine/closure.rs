//! Closing an incident stores its findings. A change of configuration stands in for a change of rules.

use rusqlite::Connection;
use stair_analysis::RULE_SET_VERSION;
use stair_api::*;

use crate::scripted_host::*;
use crate::support::*;

const SCANNER: &str = "203.0.113.9";
const TRUST_SCANNER: &str = "policy.trusted = ['203.0.113.9']";

fn build_brute_force_log() -> EvidenceSource {
    AuthLog::default().with_failures(9, "root", SCANNER).into_source()
}

/// [`SCANNER`] is confirmed and blocked.
fn open_closed_incident(host: &ScriptedHost) -> TestEngine {
    let fixture = host.open_engine("", build_brute_force_log());
    fixture.complete_response();
    fixture.submit(Command::Close { incident: fixture.id });
    fixture
}

fn open_database(fixture: &TestEngine) -> Connection {
    Connection::open(fixture.directory.path().join(".stair/stair.db")).unwrap()
}

fn get_node(fixture: &TestEngine, name: &str) -> Node {
    fixture.get_view().nodes.iter().find(|node| node.name == name).unwrap().clone()
}

#[test]
fn closing_changes_only_the_status_and_the_timeline() {
    let fixture = ScriptedHost::with_implant().open_engine("", AuthLog::new_compromise().into_source());
    fixture.complete_response();
    let before = fixture.get_view();
    fixture.submit(Command::Close { incident: fixture.id });
    let after = fixture.open_second_engine().get_incident(fixture.id).unwrap();
    let (updated, revision) = (after.summary.updated, after.summary.revision);
    let expected = Incident {
        summary: IncidentSummary { status: Status::Closed, updated, revision, ..before.summary.clone() },
        timeline: after.timeline.clone(),
        rule_set_version: Some(RULE_SET_VERSION),
        ..Incident::clone(&before)
    };
    assert_eq!(*after, expected);
}

#[test]
fn a_later_configuration_changes_the_findings_only_after_reopening() {
    let (host, incident) = (ScriptedHost::default(), IncidentId(1));
    let false_alarm = Command::FalseAlarm { incident, reason: "a test".into() };
    for command in [Command::Close { incident }, false_alarm.clone()] {
        let fixture = host.open_engine("", build_brute_force_log());
        fixture.submit(command);
        let expected = fixture.get_view();
        let fixture = host.reopen_engine(fixture, TRUST_SCANNER);
        assert_eq!(fixture.get_view(), expected);
        fixture.submit(false_alarm.clone());
        assert_eq!(fixture.get_disposition(SCANNER), Disposition::Confirmed);

        fixture.submit(Command::Resume { incident });
        assert_eq!(fixture.get_view().rule_set_version, None);
        assert_ne!(fixture.get_view().nodes, expected.nodes);
        let live_nodes = fixture.get_view().nodes.clone();
        fixture.submit(Command::Close { incident });
        assert_eq!(host.reopen_engine(fixture, "").get_view().nodes, live_nodes);
    }
}

#[test]
fn an_undo_after_closing_changes_how_a_node_was_handled() {
    let fixture = open_closed_incident(&ScriptedHost::default());
    assert!(get_node(&fixture, SCANNER).handled.is_some());
    fixture.submit(Command::Undo { changes: ChangeScope::All(fixture.id) });
    assert_eq!((get_node(&fixture, SCANNER).handled, fixture.get_disposition(SCANNER)), (None, Disposition::Confirmed));
    assert!(fixture.get_view().edges.iter().all(|edge| edge.kind != EdgeKind::Response));
}

#[test]
fn evidence_and_feedback_after_closing_are_shown_beside_the_stored_findings() {
    let host = ScriptedHost::default();
    let fixture = host.reopen_engine(open_closed_incident(&host), TRUST_SCANNER);
    let expected = get_node(&fixture, SCANNER);
    let source = AuthLog::default().with_login("ops", "192.0.2.1").into_source();
    fixture
        .engine
        .ingest_with_role(&build_actor("sensor"), false, IngestDestination::Incident(fixture.id), vec![source])
        .unwrap();
    let view = fixture.get_view();
    assert_eq!((view.summary.status, get_node(&fixture, SCANNER)), (Status::Closed, expected.clone()));
    assert!(view.edges.iter().any(|edge| edge.from == get_node(&fixture, "192.0.2.1").id));

    fixture.submit_feedback("192.0.2.1 is hostile");
    assert_eq!((fixture.get_disposition("192.0.2.1"), get_node(&fixture, SCANNER)), (Disposition::Confirmed, expected));
    assert_eq!(fixture.open_second_engine().get_incident(fixture.id).unwrap(), fixture.get_view());
}

#[test]
fn a_stored_coverage_gap_can_be_accepted_after_closing() {
    let host = ScriptedHost::default();
    host.set_fact("gaps", serde_json::json!(["/srv could not be listed"]));
    let fixture = open_closed_incident(&host);
    let gaps = vec![fixture.get_view().coverage_gaps[0].id.clone()];
    fixture.submit(Command::Accept { incident: fixture.id, gaps, reason: String::new() });
    assert_eq!(fixture.get_view().coverage_gaps[0].accepted_by, Some(build_actor("first")));
}

#[test]
fn stored_findings_are_redacted() {
    let log = r#"203.0.113.9 - - [02/Mar/2026:10:05:00 +0000] "GET /app;jsessionid=S3cret1aaaa?q=../../../../etc/passwd HTTP/1.1" 200 512 "-" "curl/8""#;
    let fixture = TestEngine::with_source("", EvidenceSource::from_bytes("access.log", log));
    let expected = fixture.get_view().nodes.clone();
    fixture.submit(Command::Close { incident: fixture.id });
    let view = fixture.open_second_engine().get_incident(fixture.id).unwrap();
    let json = serde_json::to_string(&view).unwrap();
    assert!(json.contains("jsessionid=***") && !json.contains("S3cret"), "{json}");
    assert_eq!(view.nodes, expected);
}

#[test]
fn altered_findings_fail_verification_and_are_not_shown() {
    let fixture = open_closed_incident(&ScriptedHost::default());
    let sha256 = &fixture.engine.verify_workspace().unwrap()[0].findings_hashes[0];
    let forged = zstd::encode_all(&b"{}"[..], 1).unwrap();
    open_database(&fixture).execute("UPDATE evidence SET data = ? WHERE sha256 = ?", (forged, sha256)).unwrap();
    assert!(fixture.engine.verify_workspace().unwrap_err().message.contains(sha256));
    let view = fixture.open_second_engine().get_incident(fixture.id).unwrap();
    assert_eq!((view.rule_set_version, &view.nodes), (None, &fixture.get_view().nodes));
    assert!(view.notices.iter().any(|notice| notice.contains("does not match its hash")), "{:?}", view.notices);
}

#[test]
fn an_incident_closed_by_format_1_has_derived_findings() {
    let host = ScriptedHost::default();
    let fixture = open_closed_incident(&host);
    let stored = get_node(&fixture, SCANNER);
    let sql =
        "UPDATE events SET record = json_remove(record, '$.status_set.findings') WHERE record -> 'status_set' NOT NULL";
    assert_eq!(open_database(&fixture).execute(sql, []).unwrap(), 1);
    let fixture = host.reopen_engine(fixture, TRUST_SCANNER);
    assert_eq!((fixture.get_view().summary.status, fixture.get_view().rule_set_version), (Status::Closed, None));
    assert_ne!(get_node(&fixture, SCANNER), stored);
}

#[test]
fn the_closing_event_does_not_grow_with_the_graph() {
    let log = (0..1000).fold(AuthLog::default(), |log, index| {
        log.with_failures(1, "root", &format!("198.18.{}.{}", index / 250, index % 250 + 1))
    });
    let fixture = TestEngine::new(log);
    let log_length = fixture.engine.export_log(fixture.id).unwrap().len();
    fixture.submit(Command::Close { incident: fixture.id });
    assert!(fixture.open_second_engine().get_incident(fixture.id).unwrap().nodes.len() > 1000);
    assert!(fixture.engine.export_log(fixture.id).unwrap().len() < log_length + 1000);
}
