//! After any failed transaction, the cached state equals a replay of the stored log.

use std::panic::{AssertUnwindSafe, catch_unwind};

use stair_config::Workspace;
use tempfile::TempDir;

use super::*;

const INCIDENT: IncidentId = IncidentId(1);

fn open_engine(directory: &TempDir) -> LocalEngine {
    LocalEngine::open(Workspace::discover(directory.path()).unwrap()).unwrap()
}

fn create_workspace() -> (TempDir, LocalEngine) {
    let directory = TempDir::new().unwrap();
    std::fs::write(directory.path().join("stair.toml"), "").unwrap();
    let engine = open_engine(&directory);
    let log = "2026-03-02T10:00:00Z web-1 sshd[1]: Failed password for root from 203.0.113.9 port 4000 ssh2";
    engine
        .ingest_sources(&Actor::new_system(), IngestDestination::New, vec![EvidenceSource::from_bytes("auth.log", log)])
        .unwrap();
    (directory, engine)
}

fn write_events(engine: &LocalEngine, change: impl FnOnce(&mut EventWriter) -> Result<()>) -> Result<()> {
    engine.run_transaction(&RequestId::random(), |transaction| transaction.with_incident(INCIDENT, change))
}

fn append_status(writer: &mut EventWriter, status: Status) -> Result<()> {
    writer.append(&Actor::new_system(), EventPayload::StatusSet { status, reason: String::new(), findings: None })
}

fn append_refused_record(writer: &mut EventWriter) -> Result<()> {
    writer
        .append(&Actor::new_system(), EventPayload::Settled { question: QuestionId { incident: INCIDENT, number: 9 } })
}

fn assert_rolled_back(fail: impl FnOnce(&LocalEngine)) {
    let (directory, engine) = create_workspace();
    let expected = format!("{:?}", engine.load_state(INCIDENT).unwrap());
    fail(&engine);
    assert_eq!(format!("{:?}", engine.load_state(INCIDENT).unwrap()), expected);
    write_events(&engine, |writer| append_status(writer, Status::Paused)).unwrap();
    assert_eq!(engine.get_incident(INCIDENT).unwrap(), open_engine(&directory).get_incident(INCIDENT).unwrap());
    assert_eq!(engine.verify_workspace().unwrap()[0].hashes.len(), 3);
}

#[test]
fn a_refused_record_leaves_the_cache_unchanged() {
    assert_rolled_back(|engine| drop(write_events(engine, append_refused_record).unwrap_err()));
}

#[test]
fn a_refused_record_is_not_committed_if_the_caller_ignores_the_error() {
    assert_rolled_back(|engine| {
        let error = write_events(engine, |writer| append_refused_record(writer).or(Ok(()))).unwrap_err();
        assert_eq!(error.kind, ErrorKind::NotFound);
    });
}

#[test]
fn a_rolled_back_record_leaves_the_cache() {
    assert_rolled_back(|engine| {
        let change =
            |writer: &mut EventWriter| append_status(writer, Status::Closed).and(append_refused_record(writer));
        write_events(engine, change).unwrap_err();
    });
}

#[test]
fn a_record_that_was_appended_before_a_panic_leaves_the_cache() {
    assert_rolled_back(|engine| {
        let change = |writer: &mut EventWriter| append_status(writer, Status::Closed).map(|()| panic!("injected"));
        catch_unwind(AssertUnwindSafe(|| write_events(engine, change))).unwrap_err();
    });
}

#[test]
fn a_failed_catch_up_leaves_no_partial_state() {
    assert_rolled_back(|engine| {
        let execute = |sql: &str| engine.store.connect().unwrap().execute_batch(sql).unwrap();
        for record in [r#"{"status_set":{"status":"closed","reason":""}}"#, r#"{"settled":{"question":"INC-1-Q9"}}"#] {
            execute(&format!(
                "INSERT INTO events (incident, request, at, actor, via, kind, text, hash, record)
                 SELECT incident, request, at, actor, via, kind, text, hash, '{record}' FROM events WHERE cursor = 1"
            ));
        }
        let error = engine.load_state(INCIDENT).unwrap_err();
        assert!(error.message.contains("INC-1 cannot be read: event 4"), "{error}");
        execute("DELETE FROM events WHERE cursor > 2; UPDATE sqlite_sequence SET seq = 2 WHERE name = 'events'");
    });
}
