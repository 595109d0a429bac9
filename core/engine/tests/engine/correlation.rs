//! Which incident a delivery joins, when it reopens one, and the gaps that it brings.

use std::sync::Arc;

use jiff::Timestamp;
use stair_api::*;
use stair_config::Workspace;
use stair_engine::LocalEngine;
use stair_intake::limits::Limits;
use tempfile::TempDir;

use crate::support::*;

pub const ATTACKER: &str = "203.0.113.9";
const SCANNER: &str = "198.51.100.7";
const FIRST_INCIDENT: IncidentId = IncidentId(1);

pub fn format_timestamp(second: usize) -> Timestamp {
    Timestamp::from_second(1_772_400_000 + second as i64).unwrap()
}

pub fn format_attempt(second: usize, host: &str, outcome: &str, account: &str, source: &str) -> String {
    let timestamp = format_timestamp(second);
    format!("{timestamp} {host} sshd[{second}]: {outcome} password for {account} from {source} port 4000 ssh2\n")
}

fn format_failures(second: usize, count: usize, host: &str, source: &str) -> String {
    (second..second + count).map(|second| format_attempt(second, host, "Failed", "deploy", source)).collect()
}

fn format_login(second: usize) -> String {
    format_attempt(second, "web-1", "Accepted", "deploy", ATTACKER)
}

/// An engine that receives deliveries as a server's does.
pub struct Receiver {
    pub engine: LocalEngine,
    _directory: TempDir,
}

impl Receiver {
    pub fn new(limits: Limits) -> Self {
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("stair.toml"), "").unwrap();
        let engine = LocalEngine::open(Workspace::discover(directory.path()).unwrap()).unwrap();
        Self { engine: engine.with_intake_limits(limits), _directory: directory }
    }

    pub fn post_alerts(&self, body: String) -> Vec<IncidentId> {
        let outcome = self
            .engine
            .ingest_deliveries(vec![(build_actor("sensor"), EvidenceSource::from_bytes("alerts", body))])
            .remove(0);
        outcome.unwrap().iter().map(|ingested| ingested.id).collect()
    }

    pub fn close_incidents(&self, is_false_alarm: bool) {
        for IncidentSummary { id: incident, .. } in self.engine.list_incidents().unwrap() {
            let false_alarm = Command::FalseAlarm { incident, reason: String::new() };
            let command = if is_false_alarm { false_alarm } else { Command::Close { incident } };
            self.engine.submit_request(Request::new(build_actor("lead"), command)).unwrap();
        }
    }

    /// The open incident in which the attacker and the account that it entered are both confirmed.
    pub fn find_compromise(&self) -> Option<Arc<Incident>> {
        let open = self.engine.list_incidents().unwrap().into_iter().filter(|summary| !summary.status.is_terminal());
        open.map(|summary| self.engine.get_incident(summary.id).unwrap()).find(|incident| {
            let is_confirmed =
                |name| incident.nodes.iter().any(|node| node.name == name && node.state == Disposition::Confirmed);
            incident.summary.severity == Severity::Critical && is_confirmed(ATTACKER) && is_confirmed("deploy")
        })
    }

    fn get_status(&self) -> Status {
        self.engine.get_incident(FIRST_INCIDENT).unwrap().summary.status
    }
}

fn create_closed_compromise() -> Receiver {
    let receiver = Receiver::new(Limits::default());
    receiver.post_alerts(format_failures(0, 12, "web-1", ATTACKER) + &format_login(20));
    receiver.close_incidents(false);
    receiver
}

#[test]
fn a_brute_force_sources_login_reopens_a_closed_incident_and_a_false_alarm() {
    for is_false_alarm in [false, true] {
        let receiver = Receiver::new(Limits::default());
        receiver.post_alerts(format_failures(0, 12, "web-1", ATTACKER));
        receiver.close_incidents(is_false_alarm);
        receiver.post_alerts(format_login(20 * 3600));
        assert_eq!(receiver.find_compromise().unwrap().summary.id, FIRST_INCIDENT);
    }
}

#[test]
fn failures_login_and_commands_join_one_incident_in_either_order_despite_a_newer_one() {
    let (failures, login) = (format_failures(0, 12, "web-1", ATTACKER), format_login(20));
    for (first, second) in [(&failures, &login), (&login, &failures)] {
        let receiver = Receiver::new(Limits::default());
        receiver.post_alerts(first.clone());
        receiver.post_alerts(format_failures(14, 2, "web-2", SCANNER));
        assert_eq!(receiver.post_alerts(format_failures(16, 2, "web-1", SCANNER)), [IncidentId(2)]);
        assert_eq!(receiver.post_alerts(second.clone()), [FIRST_INCIDENT]);
        assert_eq!(receiver.find_compromise().unwrap().summary.id, FIRST_INCIDENT);
        let command = "web-1 sudo: deploy : TTY=pts/0 ; PWD=/ ; USER=root ; COMMAND=/bin/sh";
        assert_eq!(receiver.post_alerts(format!("{} {command}\n", format_timestamp(30))), [FIRST_INCIDENT]);
    }
}

#[test]
fn an_attackers_login_a_week_later_reopens_the_incident() {
    let receiver = create_closed_compromise();
    receiver.post_alerts(format_login(7 * 86_400));
    assert_eq!(receiver.find_compromise().unwrap().summary.id, FIRST_INCIDENT);
}

#[test]
fn a_stray_failure_or_an_ordinary_login_does_not_reopen_but_brute_force_does() {
    let receiver = create_closed_compromise();
    assert_eq!(receiver.post_alerts(format_attempt(900, "web-1", "Failed", "root", SCANNER)), [FIRST_INCIDENT]);
    assert_eq!(receiver.post_alerts(format_attempt(901, "web-1", "Accepted", "ops", "192.0.2.1")), [FIRST_INCIDENT]);
    assert_eq!(receiver.get_status(), Status::Closed);
    receiver.post_alerts(format_failures(1000, 6, "web-1", SCANNER));
    assert!(!receiver.get_status().is_terminal());
}

#[test]
fn an_upload_reopens_only_if_it_is_a_leads_or_shows_an_attack() {
    let routine = format!("{} web-1 sshd[1]: Server listening on :: port 22.\n", format_timestamp(900));
    for (is_lead, body, expected) in
        [(false, routine.clone(), false), (true, routine, true), (false, format_login(900), true)]
    {
        let receiver = create_closed_compromise();
        let (destination, sources) =
            (IngestDestination::Incident(FIRST_INCIDENT), vec![EvidenceSource::from_bytes("log", body)]);
        receiver.engine.ingest_with_role(&build_actor("sender"), is_lead, destination, sources).unwrap();
        assert_eq!(receiver.get_status() != Status::Closed, expected, "is_lead = {is_lead}");
    }
}

#[test]
fn a_refused_source_is_a_gap_that_prevents_an_all_clear_and_an_empty_one_is_not() {
    for (bytes, expected_status, expected_gap_count) in
        [(&b"ElfFile\x00\x01"[..], Status::Waiting, 1), (&b"\n"[..], Status::Quiet, 0)]
    {
        let fixture = TestEngine::new(AuthLog::default().with_login("ops", "192.0.2.1"));
        let readable = AuthLog::default().with_login("git", "192.0.2.2").into_source();
        let sources = vec![EvidenceSource::from_bytes("security.evtx", bytes.to_vec()), readable];
        fixture.engine.ingest_sources(&build_actor("first"), IngestDestination::Incident(fixture.id), sources).unwrap();
        fixture.advance_response();
        let view = fixture.get_view();
        assert_eq!((view.summary.status, view.coverage_gaps.len()), (expected_status, expected_gap_count));
        assert!(view.coverage_gaps.iter().all(|gap| gap.text.contains("security.evtx")));
    }
}

#[test]
fn every_incident_of_a_delivery_gets_its_gap() {
    let receiver = Receiver::new(Limits::default());
    let body = format_failures(0, 6, "web-1", ATTACKER) + &format_failures(0, 6, "web-2", SCANNER) + "{\"broken\n";
    let count_gaps = |id| receiver.engine.get_incident(id).unwrap().coverage_gaps.len();
    assert_eq!(receiver.post_alerts(body).into_iter().map(count_gaps).collect::<Vec<_>>(), [1, 1]);
}
