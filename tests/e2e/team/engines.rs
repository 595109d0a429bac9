//! One suite for the engine in this process and for the team server's, and what the latter does offline.

use std::io::{BufRead, Read};
use std::time::Duration;

use stair_api::*;
use stair_config::Workspace;
use stair_server::Role;

use super::support::*;
use crate::support::*;

macro_rules! test_on_both_engines {
    ($($test:ident),+ $(,)?) => {
        mod local {
            $(#[test] fn $test() { super::run_on_local_engine(super::$test) })+
        }
        mod remote {
            $(#[test] fn $test() { super::run_on_remote_engine(super::$test) })+
        }
    };
}

test_on_both_engines!(
    evidence_round_trips_unchanged,
    a_repeated_request_is_idempotent,
    errors_keep_their_kind,
    events_resume_from_any_cursor_and_wake_a_waiting_reader,
);

fn run_on_local_engine(test: fn(&dyn Engine)) {
    let directory = TestWorkspace::with_config("");
    test(&*stair_server::connect_engine(&Workspace::discover(directory.path()).unwrap()).unwrap());
}

fn run_on_remote_engine(test: fn(&dyn Engine)) {
    let server = TestServer::start("");
    let (engine, _directory) = server.connect_remote_engine(RESPONDER, Role::Lead);
    test(&engine);
}

fn build_actor() -> Actor {
    Actor { name: RESPONDER.into(), via: Channel::Editor }
}

fn open_incident(engine: &dyn Engine) -> IncidentId {
    engine
        .ingest_sources(
            &build_actor(),
            IngestDestination::New,
            vec![EvidenceSource::from_bytes("auth.log", build_brute_force_log())],
        )
        .unwrap()[0]
        .id
}

fn request_proposal(engine: &dyn Engine, incident: IncidentId) -> ProposalId {
    let Outcome::Planned(plan) =
        engine.submit_request(Request::new(build_actor(), Command::Advance { incident })).unwrap()
    else {
        panic!()
    };
    plan.proposal.unwrap().id
}

fn evidence_round_trips_unchanged(engine: &dyn Engine) {
    let large: String = (0..5000)
        .map(|serial| build_alert(get_external_address(1), get_internal_address(1), "04T02:00", serial))
        .collect();
    let files = [("../é \"a\"\n.log", build_brute_force_log()), ("eve.json", large)];
    let sources = files.iter().map(|(name, content)| EvidenceSource::from_bytes(*name, content.clone())).collect();
    let ingested = engine.ingest_sources(&build_actor(), IngestDestination::New, sources).unwrap();
    assert_eq!((ingested.len(), ingested[0].records.read), (1, 5042));

    let incident = engine.get_incident(ingested[0].id).unwrap();
    for (name, content) in files {
        let stored = incident.evidence.iter().find(|evidence| evidence.name == name).unwrap();
        let mut read = String::new();
        engine.open_evidence(&stored.sha256, EvidenceForm::Original).unwrap().read_to_string(&mut read).unwrap();
        assert!(read == content && stored.by == build_actor(), "{name}");
    }
    assert_eq!(engine.list_incidents().unwrap()[0].id, incident.summary.id);
    assert!(engine.list_capabilities().unwrap().iter().any(|capability| capability.name == "block_address"));
    assert_eq!(engine.get_offline_notice(), None);
}

fn a_repeated_request_is_idempotent(engine: &dyn Engine) {
    let proposal = request_proposal(engine, open_incident(engine));
    let request = Request::new(build_actor(), Command::Approve { proposal });
    assert_eq!(engine.submit_request(request.clone()).unwrap(), engine.submit_request(request.clone()).unwrap());
    assert_eq!(engine.submit_request(Request::new(build_actor(), request.command)).unwrap_err().kind, ErrorKind::Stale);
    let incident = engine.get_incident(proposal.incident).unwrap();
    let decisions = &incident.proposals.iter().find(|known| known.id == proposal).unwrap().decisions;
    assert_eq!(decisions.iter().map(|decision| &decision.by).collect::<Vec<_>>(), [&build_actor()]);
}

fn errors_keep_their_kind(engine: &dyn Engine) {
    assert_eq!(engine.get_incident(IncidentId(7)).unwrap_err().kind, ErrorKind::NotFound);
    for hash in ["ab".repeat(32), "../incidents".into()] {
        assert_eq!(engine.open_evidence(&hash, EvidenceForm::Text).err().unwrap().kind, ErrorKind::NotFound);
    }
    let error = engine
        .ingest_sources(&build_actor(), IngestDestination::New, vec![EvidenceSource::from_bytes("empty.log", "")])
        .unwrap_err();
    assert!(error.kind == ErrorKind::Invalid && error.message.contains("empty.log"), "{error:?}");
    assert_eq!(engine.list_incidents().unwrap(), []);
}

fn events_resume_from_any_cursor_and_wake_a_waiting_reader(engine: &dyn Engine) {
    assert_eq!((engine.get_cursor(), engine.list_events(0, Duration::from_millis(50))), (Ok(0), Ok(Vec::new())));
    let (first, id) = std::thread::scope(|scope| {
        let reader = scope.spawn(|| engine.list_events(0, Duration::from_mins(2)).unwrap());
        let id = open_incident(engine);
        (reader.join().unwrap(), id)
    });
    assert_eq!((first[0].kind, first[0].incident), (EventKind::Opened, id));
    request_proposal(engine, id);
    let all = engine.list_events(0, Duration::ZERO).unwrap();
    for (position, event) in all.iter().enumerate() {
        assert!(engine.list_events(event.cursor, Duration::ZERO).unwrap().starts_with(&all[position + 1..]));
    }
    assert!(engine.get_cursor().unwrap() >= all.last().unwrap().cursor);
}

#[test]
fn offline_the_commands_are_read_only_and_say_so() {
    let mut server = TestServer::start("");
    let client = server.create_client_workspace("laptop", Role::Responder);
    let id = client.open_incident(&build_brute_force_log());
    let proposal = server.wait_for_proposal(id.parse().unwrap()).id.to_string();
    assert!(!client.run_ok(&["show", &id]).contains("Offline"));
    client.run_ok(&["list"]);

    server.kill();
    for command in [&["show", id.as_str()][..], &["list"]] {
        let output = client.run_command(command);
        let combined_output = decode_utf8(&output.stdout) + &decode_utf8(&output.stderr);
        assert!(
            output.status.success()
                && combined_output.contains(&id)
                && combined_output.contains("Offline and read-only"),
            "{combined_output}"
        );
    }
    assert!(client.run_failing(&["approve", &proposal, "--yes"]).contains("Offline and read-only"));

    server.restart();
    client.run_ok(&["approve", &proposal, "--yes"]);
    assert_eq!(server.count_events(EventKind::Approved, proposal.parse().unwrap()), 1);
    assert!(!client.path().join(".stair/stair.db").exists());
}

#[test]
fn the_event_stream_resumes_after_the_last_id() {
    let server = TestServer::start("");
    let id = server.post_alerts(build_brute_force_log())[0];
    let request = server.http.get(format!("{}/v1/events/stream", server.url)).header("Last-Event-ID", "1");
    let stream = request.bearer_auth(server.create_token("reader", Role::Responder)).send().unwrap();
    let mut events = std::io::BufReader::new(stream)
        .lines()
        .filter_map(|line| serde_json::from_str::<Event>(line.unwrap().strip_prefix("data: ")?).ok());
    assert_eq!(events.next().unwrap().cursor, 2);
    server.directory.run_ok(&["pause", &id.to_string()]);
    assert!(events.any(|event| event.kind == EventKind::StatusChanged && event.by.name == RESPONDER));
}
