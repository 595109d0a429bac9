//! The real binary under load, on loopback and against the fake Slack. The senders share its processors.

#[allow(dead_code)]
#[path = "../e2e/support.rs"]
mod support;
#[allow(dead_code)]
#[path = "../e2e/team/support.rs"]
mod team;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use stair_api::*;
use stair_range::{Case, Drill};
use stair_server::Role;

use crate::support::*;
use crate::team::*;

const NOON: &str = "04T12:00";
const STORM_SOURCES: u32 = 1000;
const MAX_LOAD_DURATION: Duration = Duration::from_secs(30);
const INCIDENT_COUNT: u32 = 500;
const CLICK_COUNT: u32 = 300;
const DRILL_COUNT: u64 = 5;

/// `cargo bench --bench server -- NAME...` runs only those.
fn main() {
    let parts: [(&str, fn()); 5] = [
        ("batches", measure_batches),
        ("singles", measure_single_alerts),
        ("overload", measure_overload),
        ("incidents", measure_open_incidents),
        ("block", measure_click_to_block),
    ];
    let requested: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!("| Measure | Result | Target |\n|---|---|---|");
    parts
        .iter()
        .filter(|(name, _)| requested.is_empty() || requested.iter().any(|it| it == name))
        .for_each(|(_, part)| part());
}

fn print_row(measure: &str, result: String, target: &str) {
    println!("| {measure} | {result} | {target} |");
}

/// One connection. A full HTTP client would take more processor time than the server does.
struct AlertSender(BufReader<TcpStream>, String);

impl AlertSender {
    fn new(server: &TestServer) -> Self {
        let stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        let head =
            format!("POST /v1/alerts HTTP/1.1\r\nHost: stair\r\nAuthorization: Bearer {}\r\n", server.source_token);
        Self(BufReader::new(stream), head)
    }

    fn post(&mut self, body: &str) -> u16 {
        let request = format!("{}Content-Length: {}\r\n\r\n{body}", self.1, body.len());
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        let head: Vec<_> =
            self.0.by_ref().lines().map(|line| line.unwrap()).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        self.0.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
        head[0][9..12].parse().unwrap()
    }
}

fn build_alert_bodies(requests: u32, alerts_each: u32) -> Vec<String> {
    let one = |serial| build_alert(get_external_address(serial % STORM_SOURCES), get_internal_address(0), NOON, serial);
    (0..requests).map(|request| (request * alerts_each..(request + 1) * alerts_each).map(one).collect()).collect()
}

struct LoadResult {
    accepted: u32,
    refused: u32,
    elapsed: Duration,
}

/// Sends each of `bodies` once, until the time limit passes or `should_continue` returns false.
fn send_bodies(
    server: &TestServer,
    senders: u32,
    bodies: &[String],
    should_continue: impl Fn() -> bool + Sync,
) -> LoadResult {
    let ([next, accepted, refused], started) = (<[AtomicU32; 3]>::default(), Instant::now());
    std::thread::scope(|scope| {
        for _ in 0..senders {
            scope.spawn(|| {
                let mut sender = AlertSender::new(server);
                while started.elapsed() < MAX_LOAD_DURATION && should_continue() {
                    let Some(body) = bodies.get(next.fetch_add(1, Ordering::Relaxed) as usize) else { break };
                    let status = sender.post(body);
                    assert!(status == 200 || status == 429, "{status}");
                    if status == 200 { &accepted } else { &refused }.fetch_add(1, Ordering::Relaxed);
                }
            });
        }
    });
    LoadResult { accepted: accepted.into_inner(), refused: refused.into_inner(), elapsed: started.elapsed() }
}

/// Kills the server, and counts what is on disk.
fn count_stored_records(server: &mut TestServer) -> u64 {
    server.kill();
    assert_eq!(server.open_local_engine().list_incidents().unwrap().len(), 1);
    server.get_incident(IncidentId(1)).records.read
}

fn measure_throughput(measure: &str, senders: u32, requests: u32, alerts_each: u32, target: &str) {
    let mut team = SlackFixture::start(ROLE_SETTINGS);
    let sent = send_bodies(&team.server, senders, &build_alert_bodies(requests, alerts_each), || true);
    let alerts = sent.accepted * alerts_each;
    assert_eq!(count_stored_records(&mut team.server), u64::from(alerts));
    print_row(
        measure,
        format!("{:.0} a second ({alerts} alerts)", f64::from(alerts) / sent.elapsed.as_secs_f64()),
        target,
    );
}

fn measure_batches() {
    measure_throughput("Alerts stored, 1,000 a request on 4 connections", 4, 300, 1000, "20,000 a second");
}

fn measure_single_alerts() {
    measure_throughput("Alerts stored, one a request on 32 connections", 32, 40_000, 1, "2,000 a second");
    measure_throughput("Alerts stored, one a request on 1 connection", 1, 4000, 1, "");
}

fn measure_overload() {
    let mut server = TestServer::start("[server]\nmax_waiting_deliveries = 16");
    let sent = send_bodies(&server, 128, &build_alert_bodies(3000, 100), || true);
    let lost = i64::from(sent.accepted * 100) - count_stored_records(&mut server) as i64;
    let result = format!("{} accepted, {} got 429, {lost} alerts lost", sent.accepted, sent.refused);
    print_row("Overload: 128 senders for 16 places, then `kill -9`", result, "429, no loss");
}

fn measure_resident_memory(server: &mut TestServer) -> String {
    std::thread::sleep(Duration::from_secs(3));
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.get_process().id())).unwrap();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap().trim().trim_end_matches(" kB");
    format!("{:.0} MB", kilobytes.parse::<f64>().unwrap() * 1024.0 / 1e6)
}

fn format_milliseconds(duration: Duration) -> String {
    format!("{:.1} ms", duration.as_secs_f64() * 1000.0)
}

fn measure_open_incidents() {
    let mut team = SlackFixture::start(ROLE_SETTINGS);
    print_row("Memory, idle with Slack connected", measure_resident_memory(&mut team.server), "under 50 MB");

    let (engine, _directory) = team.server.connect_remote_engine("benchmark", Role::Responder);
    let unrelated: Vec<_> = (1..=INCIDENT_COUNT)
        .map(|number| {
            build_alert(get_external_address(STORM_SOURCES + number), get_internal_address(number), NOON, number)
        })
        .collect();
    let started = Instant::now();
    send_bodies(&team.server, 8, &unrelated, || true);
    let waiting =
        || engine.list_incidents().unwrap().iter().filter(|incident| incident.status == Status::Waiting).count();
    wait_until("all proposals", || (waiting() == INCIDENT_COUNT as usize).then_some(()));
    print_row(
        "500 unrelated alerts, until each incident has a proposal",
        format_milliseconds(started.elapsed()),
        "500 open",
    );
    let started = Instant::now();
    waiting();
    print_row("Listing those 500 through the API", format_milliseconds(started.elapsed()), "");
    print_row("Memory, idle with 500 open incidents", measure_resident_memory(&mut team.server), "under 50 MB");
    measure_clicks_under_load(&team);
}

/// Slack accepts one message a second, so each click reuses the first message with another incident's id.
fn measure_clicks_under_load(team: &SlackFixture) {
    let card = team.wait_for_message("", "Decision needed");
    let shown = card.get_notification_text().split(' ').next().unwrap().to_owned();
    let (bodies, clicked) = (build_alert_bodies(100_000, 1), AtomicU32::new(0));
    let (mut delays, sent) = std::thread::scope(|scope| {
        let storm =
            scope.spawn(|| send_bodies(&team.server, 32, &bodies, || clicked.load(Ordering::Relaxed) < CLICK_COUNT));
        let click = |number| {
            std::thread::sleep(Duration::from_millis(10));
            let mut payload = team.slack.build_click_payload(APPROVER, &card, "Approve");
            let value = &mut payload["actions"][0]["value"];
            *value = value.as_str().unwrap().replace(&shown, &IncidentId(number).to_string()).into();
            let started = Instant::now();
            team.send_payload(&payload);
            clicked.fetch_add(1, Ordering::Relaxed);
            assert!(!storm.is_finished() || number == CLICK_COUNT, "the storm ended before the clicks");
            started.elapsed()
        };
        ((1..=CLICK_COUNT).map(click).collect::<Vec<_>>(), storm.join().unwrap())
    });
    let engine = team.server.open_local_engine();
    let is_approved =
        |number| engine.get_incident(IncidentId(number)).unwrap().proposals[0].status == ProposalStatus::Approved;
    wait_until("every approval", || (1..=CLICK_COUNT).all(is_approved).then_some(()));
    delays.sort();
    let at = |percent: usize| format_milliseconds(delays[(delays.len() * percent).div_ceil(100) - 1]);
    let rate = f64::from(sent.accepted) / sent.elapsed.as_secs_f64();
    let result = format!("p50 {}, p99 {}, most {} (storm: {rate:.0} a second)", at(50), at(99), at(100));
    print_row("300 approvals acknowledged during a storm", result, "p99 under 50 ms");
}

/// Until the block is verified on the host. That the attacker is shut out is checked afterwards.
fn measure_click_to_block() {
    let time = |seed| {
        let (drill, directory) =
            (Drill::stage(&Case::find("guessed-password-1").unwrap(), seed).unwrap(), TestWorkspace::new());
        let alerts = drill.write_workspace(directory.path()).unwrap();
        let team = SlackFixture::start_in(directory, Transport::Socket, ROLE_SETTINGS);
        let id = team.server.post_alerts(std::fs::read(&alerts[0]).unwrap())[0];
        let card = team.wait_for_proposal_message(team.server.wait_for_proposal(id).id);
        let (attacker, port_probe) =
            (drill.get_host("intruder").unwrap(), format!("nc -z -w 1 {} 22", drill.list_servers()[0].get_address()));
        assert!(attacker.is_script_successful(&port_probe).unwrap());
        let clicked = jiff::Timestamp::now();
        team.click_button(APPROVER, &card, "Approve");
        let is_block = |action: &&Action| {
            action.step.call.capability == "block_address" && action.status == ActionStatus::Succeeded
        };
        let blocked =
            team.server.wait_for_incident("the block", id, |view| view.actions.iter().find(is_block)?.finished);
        assert!(!attacker.is_script_successful(&port_probe).unwrap());
        blocked.duration_since(clicked).unsigned_abs()
    };
    let mut times: Vec<_> = (1..=DRILL_COUNT).map(time).collect();
    times.sort();
    let result = format!(
        "median {}, most {} of {DRILL_COUNT}",
        format_milliseconds(times[times.len() / 2]),
        format_milliseconds(times[times.len() - 1])
    );
    print_row("From a click to a verified block on a range host, over SSH", result, "under 1 s");
}
