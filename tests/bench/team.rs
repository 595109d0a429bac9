//! Each feature of the team server over HTTP and in the fake Slack, on a usual incident and on one ten times its size.

#[allow(dead_code)]
#[path = "../e2e/support.rs"]
mod support;
#[allow(dead_code)]
#[path = "../e2e/team/support.rs"]
mod team;

use std::time::{Duration, Instant};

use itertools::Itertools;
use stair_api::*;
use stair_fake_slack::Message;
use stair_server::{RemoteEngine, Role};

use crate::support::*;
use crate::team::*;

const RUN_COUNT: usize = 3;
const INCIDENT: IncidentId = IncidentId(1);
/// Slack takes one message a second, and the server plans after each change. Neither belongs to the next measure.
const COOLDOWN: Duration = Duration::from_secs(3);
const WAIT_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Default)]
struct Stopwatch(Vec<(&'static str, Duration)>);

impl Stopwatch {
    fn measure_call<T>(&mut self, label: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0.push((label, start.elapsed()));
        result
    }

    /// Measures from the start of `cause` until `effect` returns a value.
    fn measure_until<T>(&mut self, label: &'static str, cause: impl FnOnce(), effect: impl Fn() -> Option<T>) -> T {
        std::thread::sleep(COOLDOWN);
        self.measure_call(label, || {
            let start = Instant::now();
            cause();
            loop {
                if let Some(found) = effect() {
                    return found;
                }
                assert!(start.elapsed() < WAIT_TIMEOUT, "timed out waiting: {label}");
                std::thread::sleep(Duration::from_millis(1));
            }
        })
    }
}

fn read_source(logs: &TestWorkspace, name: &str) -> EvidenceSource {
    EvidenceSource::from_bytes(name, logs.read_file(name))
}

fn build_actor() -> Actor {
    Actor { name: RESPONDER.into(), via: Channel::Cli }
}

fn measure_http(stopwatch: &mut Stopwatch, logs: &TestWorkspace) {
    let server = TestServer::start("");
    let (engine, _directory) = server.connect_remote_engine(RESPONDER, Role::Lead);
    let submit = |command| engine.submit_request(Request::new(build_actor(), command)).unwrap();
    let settled = || {
        let proposal = server.wait_for_proposal(INCIDENT).id;
        std::thread::sleep(COOLDOWN);
        proposal
    };
    let (alerts, evidence) = (logs.read_file("auth.log"), vec![read_source(logs, "access.log")]);
    stopwatch.measure_call("HTTP: a third of the lines as alerts", || server.post_alerts(alerts));
    settled();
    stopwatch.measure_call("HTTP: the rest as evidence", || add_evidence(&engine, evidence));
    let proposal = settled();
    stopwatch.measure_call("HTTP: list", || engine.list_incidents().unwrap());
    let incident = stopwatch.measure_call("HTTP: the incident", || engine.get_incident(INCIDENT).unwrap());
    stopwatch.measure_call("HTTP: its events", || engine.list_events(0, Duration::ZERO).unwrap());
    stopwatch.measure_call("HTTP: the larger log back", || {
        let mut log = engine.open_evidence(&incident.evidence[1].sha256, EvidenceForm::Text).unwrap();
        std::io::copy(&mut log, &mut std::io::sink()).unwrap()
    });
    let waiting = engine.get_incident(INCIDENT).unwrap().get_waiting_proposal().map_or(proposal, |waiting| waiting.id);
    let Outcome::Acted { actions } =
        stopwatch.measure_call("HTTP: approve", || submit(Command::Approve { proposal: waiting }))
    else {
        panic!("the approval did nothing")
    };
    let commands = [
        ("HTTP: mark done", Command::MarkDone { action: actions[0].id }),
        ("HTTP: feedback", Command::Feedback { incident: INCIDENT, text: "198.18.0.2 is our scanner".into() }),
        ("HTTP: plan again", Command::Replan { incident: INCIDENT }),
        ("HTTP: undo", Command::Undo { changes: ChangeScope::All(INCIDENT) }),
        ("HTTP: close", Command::Close { incident: INCIDENT }),
    ];
    for (label, command) in commands {
        std::thread::sleep(COOLDOWN / 3);
        stopwatch.measure_call(label, || submit(command));
    }
}

fn add_evidence(engine: &RemoteEngine, sources: Vec<EvidenceSource>) {
    engine.ingest_sources(&build_actor(), IngestDestination::Incident(INCIDENT), sources).unwrap();
}

fn measure_slack(stopwatch: &mut Stopwatch, logs: &TestWorkspace) {
    let team = SlackFixture::start(ROLE_SETTINGS);
    let (engine, _directory) = team.server.connect_remote_engine(RESPONDER, Role::Lead);
    let find = |predicate: &dyn Fn(&Message) -> bool| {
        team.slack.list_messages().into_iter().rfind(|message| predicate(message))
    };
    let sources = vec![read_source(logs, "auth.log"), read_source(logs, "access.log")];
    let open = || drop(engine.ingest_sources(&build_actor(), IngestDestination::New, sources).unwrap());
    let root = stopwatch.measure_until("Slack: all the lines, to the first card", open, || find(&|_| true));
    let proposal = team.server.wait_for_proposal(INCIDENT).id;
    let card = team.wait_for_proposal_message(proposal);
    std::thread::sleep(COOLDOWN);
    stopwatch.measure_call("Slack: `/stair list`", || team.run_slash_command(LEAD, "list"));
    stopwatch.measure_call("Slack: `/stair status INC-1`", || team.run_slash_command(LEAD, "status INC-1"));
    let alternatives = || team.click_button(APPROVER, &card, "Alternatives");
    let is_filled =
        |view: &serde_json::Value| ["Proposed:", "no other way"].iter().any(|it| view.to_string().contains(it));
    stopwatch.measure_until("Slack: Alternatives, to the dialog", alternatives, || {
        team.slack.list_views().into_iter().find(is_filled)
    });
    let approve = || team.click_button(APPROVER, &card, "Approve");
    let is_decided = |message: &Message| message.get_ts() == card.get_ts() && message.find_button("Approve").is_none();
    stopwatch.measure_until("Slack: Approve, to the changed card", approve, || find(&is_decided));
    let mention =
        || drop(team.send_payload(&team.slack.build_mention_payload(LEAD, &root, "198.18.0.2 is our scanner")));
    stopwatch.measure_until("Slack: feedback, to its echo", mention, || {
        find(&|it| it.get_notification_text().contains("Feedback from"))
    });
    let report = || drop(team.run_slash_command(LEAD, "report INC-1"));
    stopwatch.measure_until("Slack: `/stair report`, to the file", report, || find(&|it| it.0["files"].is_array()));
}

fn measure_medians(scale: u32) -> Vec<(&'static str, Duration)> {
    let (logs, mut stopwatch) = (TestWorkspace::new(), Stopwatch::default());
    let mut awk = std::process::Command::new("awk");
    awk.args(["-v", &format!("scale={scale}"), include_str!("day.awk")]).current_dir(logs.path());
    assert!(awk.status().unwrap().success());
    for _ in 0..RUN_COUNT {
        measure_http(&mut stopwatch, &logs);
        measure_slack(&mut stopwatch, &logs);
    }
    let times = |label| stopwatch.0.iter().filter(move |(other, _)| *other == label).map(|(_, time)| *time);
    let measures = stopwatch.0.iter().map(|(label, _)| *label).unique();
    measures.map(|label| (label, times(label).sorted().nth(RUN_COUNT / 2).unwrap())).collect()
}

fn main() {
    let (typical, large) = (measure_medians(1), measure_medians(10));
    println!("| Milliseconds | 30,000 lines, 600 addresses | 300,000 lines, 6,000 addresses |\n|---|---|---|");
    for ((label, typical), (_, large)) in typical.into_iter().zip(large) {
        println!("| {label} | {:.0} | {:.0} |", typical.as_secs_f64() * 1000.0, large.as_secs_f64() * 1000.0);
    }
}
