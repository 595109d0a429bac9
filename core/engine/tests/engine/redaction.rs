//! What the engine returns holds no secret, and what front ends send back still resolves.

use std::io::read_to_string;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use stair_api::*;

use crate::support::{AuthLog, TestEngine, build_actor};

const HOSTS: &str = "[hosts.web-1]\nvia = 'command'\ntarget = 'false'\n";

fn build_requests(session_ids: &[&str]) -> EvidenceSource {
    let format_request = |session_id: &&str| {
        let target = format!("/app;jsessionid={session_id}?q=../../../../etc/passwd");
        format!("203.0.113.9 - - [02/Mar/2026:10:05:00 +0000] \"GET {target} HTTP/1.1\" 200 512 \"-\" \"curl/8\"\n")
    };
    EvidenceSource::from_bytes("access.log", session_ids.iter().map(format_request).collect::<String>())
}

fn list_endpoints(fixture: &TestEngine) -> Vec<Node> {
    fixture.get_view().nodes.iter().filter(|node| node.class == NodeClass::Endpoint).cloned().collect()
}

fn export_log(fixture: &TestEngine) -> String {
    String::from_utf8(fixture.engine.export_log(fixture.id).unwrap()).unwrap()
}

fn get_proposal(outcome: Outcome) -> Proposal {
    let Outcome::Planned(plan) = outcome else { panic!("expected a plan") };
    plan.proposal.unwrap()
}

#[test]
fn no_method_returns_a_secret_except_the_original_evidence() {
    let fixture = TestEngine::new(AuthLog::new_compromise());
    let source = EvidenceSource { name: "token=S3cret0".into(), ..build_requests(&["S3cret1aaaa"]) };
    let ingested = fixture
        .engine
        .ingest_sources(&build_actor("first"), IngestDestination::Incident(fixture.id), vec![source])
        .unwrap();
    let note = fixture.submit_feedback("I rotated it: DB_PASSWORD=S3cret2");
    let unknown_node = AnalystAssertion::Benign { node: "token=S3cret3".into() };
    let error =
        fixture.submit_as("first", Command::State { incident: fixture.id, statement: unknown_node }).unwrap_err();
    let (plan, view) = (fixture.advance_response(), fixture.get_view());
    let read_evidence =
        |form| read_to_string(fixture.engine.open_evidence(&view.evidence[1].sha256, form).unwrap()).unwrap();
    let (summaries, events) =
        (fixture.engine.list_incidents().unwrap(), fixture.engine.list_events(0, Duration::ZERO).unwrap());
    let output = json!([ingested, note, error, plan, view, summaries, events, read_evidence(EvidenceForm::Text)]);
    assert!(!output.to_string().contains("S3cret"), "{output:#}");
    assert_eq!(note.text, "I rotated it: DB_PASSWORD=***");
    assert!(read_evidence(EvidenceForm::Original).contains("S3cret1aaaa") && export_log(&fixture).contains("S3cret2"));
}

#[test]
fn a_redacted_view_is_cached_and_its_graph_is_shared_with_the_next() {
    let fixture = TestEngine::with_source("", build_requests(&["S3cret1aaaa"]));
    let first = fixture.get_view();
    assert!(Arc::ptr_eq(&first, &fixture.get_view()));
    fixture.submit(Command::Pause { incident: fixture.id });
    assert!(first.summary != fixture.get_view().summary && Arc::ptr_eq(&first.nodes, &fixture.get_view().nodes));
}

#[test]
fn nodes_that_differ_only_in_a_secret_keep_distinct_ids_that_resolve() {
    let fixture = TestEngine::with_source("", build_requests(&["S3cret1aaaa", "S3cret2bbbb"]));
    let [first, second] = &list_endpoints(&fixture)[..] else { panic!("{:#?}", fixture.get_view().nodes) };
    assert!(first.name == second.name && first.id != second.id);
    let view = fixture.open_second_engine().get_incident(fixture.id).unwrap();
    assert!(
        view.edges.iter().flat_map(|edge| [&edge.from, &edge.to]).all(|id| view.nodes.iter().any(|it| it.id == *id))
    );
    assert!(view.nodes.iter().any(|node| node.id == second.id));

    fixture.submit(Command::State {
        incident: fixture.id,
        statement: AnalystAssertion::MustStayUp { node: second.id.clone() },
    });
    let protected = list_endpoints(&fixture).into_iter().filter(|node| node.must_stay_up).map(|node| node.id);
    assert_eq!(protected.collect::<Vec<_>>(), std::slice::from_ref(&second.id));
}

#[test]
fn feedback_can_name_a_node_as_it_is_shown() {
    let fixture = TestEngine::with_source("", build_requests(&["S3cret1aaaa"]));
    let name = list_endpoints(&fixture).remove(0).name;
    assert!(name.contains("***"));
    assert_eq!(fixture.submit_feedback(&format!("{name} must stay up")).understood.len(), 1);
    assert!(list_endpoints(&fixture)[0].must_stay_up);
}

#[test]
fn a_step_that_is_sent_back_keeps_the_stored_argument_and_never_the_redacted_one() {
    let fixture = TestEngine::with_config(HOSTS, AuthLog::new_compromise());
    let build_arguments = |text: &str| Arguments::from([("text".to_owned(), json!(text))]);
    let (line, shown_line) = ("mysql -pS3cret shop", "mysql -p*** shop");
    let call = CapabilityCall {
        capability: "search_logs".into(),
        host: Some("web-1".into()),
        arguments: build_arguments(line),
    };
    let proposal = get_proposal(fixture.submit(Command::Propose { incident: fixture.id, call }));
    assert!(!json!(proposal).to_string().contains("S3cret"), "{proposal:#?}");
    assert_eq!(proposal.steps[0].call.arguments, build_arguments(shown_line));

    let amend = |text| {
        fixture.submit_as("first", Command::Amend { proposal: proposal.id, step: 0, arguments: build_arguments(text) })
    };
    assert_eq!(amend("mysql -p*** other").unwrap_err().kind, ErrorKind::Invalid);
    amend(shown_line).unwrap();
    fixture.submit(Command::Propose { incident: fixture.id, call: proposal.steps[0].call.clone() });
    let log = export_log(&fixture);
    let stored_argument = format!(r#"text":"{line}"#);
    let unescaped_log = log.replace('\\', "");
    assert_eq!(unescaped_log.lines().filter(|record| record.contains(&stored_argument)).count(), 3, "{log}");
    assert!(!unescaped_log.contains(&format!(r#"text":"{shown_line}"#)), "{log}");
}
