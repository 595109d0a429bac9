//! Times the engine and the harness on range hosts, over SSH, with the database on disk.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;
use stair_api::*;
use stair_config::Workspace;
use stair_engine::LocalEngine;
use stair_sandbox::{Host, Sandbox, Service};

const INCIDENT: IncidentId = IncidentId(1);
const ATTACKER: &str = "203.0.113.9";
const ROUND_COUNT: usize = 41;
const FLEET_SIZE: usize = 50;

/// The commands that any block must run on the host, as a baseline.
const BARE_BLOCK: &str = r#"
    start=$(date +%s%N)
    nft list tables >/dev/null
    echo "table inet t$$ { set s { type ipv4_addr; flags interval; elements = { 192.0.2.1 }; }
        chain i { type filter hook input priority -10; ip saddr @s drop; }
        chain f { type filter hook forward priority -10; ip saddr @s drop; }
        chain o { type filter hook output priority -10; ip daddr @s drop; }
    }" | nft -f -
    nft list set inet t$$ s >/dev/null
    echo $(($(date +%s%N) - start))
    nft delete table inet t$$"#;

const LARGE_SERVER: &str = r#"
    for directory in $(seq 200); do mkdir -p /srv/data/$directory; (cd /srv/data/$directory; seq 1000 | xargs touch); done
    mkdir /var/www/html/app; cd /var/www/html/app
    yes '<?php function example() { return 1; } ?>' | head -c 40000000 | split -b 8000 -a 4 --additional-suffix=.php
    awk 'BEGIN { for (i = 0; i < 400000; i++) printf "198.51.100.%d - - [02/Mar/2026:10:00:00 +0000] \"GET /item.php?id=%d HTTP/1.1\" 200 512 \"-\" \"Mozilla/5.0\"\n", i % 200, i }' >/var/log/nginx/access.log.1
    for _ in $(seq 500); do sleep 900 & done"#;

fn open_engine(directory: &Path) -> LocalEngine {
    LocalEngine::open(Workspace::discover(directory).unwrap()).unwrap()
}

fn submit_command(engine: &LocalEngine, command: Command) -> Outcome {
    engine.submit_request(Request::new(Actor { name: "bench".into(), via: Channel::Cli }, command)).unwrap()
}

fn request_proposal(engine: &LocalEngine, command: Command) -> Proposal {
    let Outcome::Planned(plan) = submit_command(engine, command) else { panic!("not a plan") };
    plan.proposal.expect("a proposal")
}

/// From the approval until every step is verified and stored.
fn time_approval(engine: &LocalEngine, proposal: &Proposal) -> Duration {
    let start = Instant::now();
    let Outcome::Acted { actions } = submit_command(engine, Command::Approve { proposal: proposal.id }) else {
        panic!("nothing ran")
    };
    let time = start.elapsed();
    assert!(
        actions.len() == proposal.steps.len() && actions.iter().all(|action| action.status == ActionStatus::Succeeded),
        "{actions:?}"
    );
    time
}

fn time_call(engine: &LocalEngine, capability: &str, arguments: serde_json::Value) -> Duration {
    let call = CapabilityCall {
        capability: capability.into(),
        host: Some("web-1".into()),
        arguments: serde_json::from_value(arguments).unwrap(),
    };
    time_approval(engine, &request_proposal(engine, Command::Propose { incident: INCIDENT, call }))
}

/// The block is undone afterwards, so that every round starts from the same state.
fn time_block(engine: &LocalEngine, round: usize) -> Duration {
    let time = time_call(engine, "block_address", json!({"addresses": [format!("192.0.2.{}", round + 1)]}));
    submit_command(engine, Command::Undo { changes: ChangeScope::All(INCIDENT) });
    time
}

/// An incident in which one address guesses passwords on every host.
fn create_incident(sandbox: &Sandbox, hosts: &[Host], with_services: bool) -> std::path::PathBuf {
    let mut hosts = hosts.to_vec();
    hosts.iter_mut().filter(|_| !with_services).for_each(|host| host.services.clear());
    let directory = sandbox.create_workspace(&Vec::from_iter(&hosts)).unwrap();
    let line = |host: &Host, second| {
        format!(
            "2026-03-02T10:00:{second:02}+00:00 {} sshd[7]: Failed password for root from {ATTACKER} port 4000 ssh2\n",
            host.name
        )
    };
    let log: String = hosts.iter().flat_map(|host| (0..40).map(move |second| line(host, second))).collect();
    open_engine(&directory)
        .ingest_sources(&Actor::new_system(), IngestDestination::New, vec![EvidenceSource::from_bytes("auth.log", log)])
        .unwrap();
    directory
}

fn measure_median(rounds: usize, measure: impl FnMut(usize) -> Duration) -> Duration {
    let mut times: Vec<Duration> = (0..rounds).map(measure).collect();
    times.sort();
    times[rounds / 2]
}

fn print_row(label: &str, time: Duration) {
    println!("| {label} | {:.1} ms |", time.as_secs_f64() * 1000.0);
}

fn start_web_server() -> (Sandbox, [Host; 1]) {
    let sandbox = Sandbox::start().unwrap();
    let host = sandbox.create_host("web-1", &["10.0.0.10"], &[Service::Ssh, Service::Nginx]).unwrap();
    (sandbox, [host])
}

fn measure_block() {
    let (sandbox, web) = start_web_server();
    let engine = open_engine(&create_incident(&sandbox, &web, false));
    let (mut total, mut bare) = (Vec::new(), Vec::new());
    for round in 0..ROUND_COUNT {
        total.push(time_block(&engine, round));
        bare.push(Duration::from_nanos(web[0].run_script(BARE_BLOCK).unwrap().trim().parse().unwrap()));
    }
    let [total, bare] = [total, bare].map(|times| measure_median(ROUND_COUNT, |round| times[round]));
    print_row("One block, from approval to stored result", total);
    print_row("Its three nft commands, run on the host by themselves", bare);
    print_row("Stair's own overhead: the difference", total.saturating_sub(bare));

    let engine = open_engine(&create_incident(&sandbox, &web, true));
    let probed = measure_median(ROUND_COUNT, |round| time_block(&engine, round));
    print_row("One block on a host with two listed services, each probed before and after", probed);
}

fn measure_surveys() {
    let (sandbox, web) = start_web_server();
    let engine = open_engine(&create_incident(&sandbox, &web, true));
    print_row(
        "Survey of a small web server, stored",
        measure_median(3, |_| time_call(&engine, "survey_host", json!({}))),
    );
    web[0].run_script(LARGE_SERVER).unwrap();
    let large = "Survey with 200,000 new files, 5,000 scripts, 400,000 log lines and 500 processes";
    print_row(large, measure_median(3, |_| time_call(&engine, "survey_host", json!({}))));
}

fn measure_fleet() {
    let sandbox = Sandbox::start().unwrap();
    let host =
        |number| sandbox.create_host(&format!("web-{number}"), &[format!("10.0.1.{number}")], &[Service::Ssh]).unwrap();
    let directory = create_incident(&sandbox, &Vec::from_iter((1..=FLEET_SIZE).map(host)), true);
    let block = request_proposal(&open_engine(&directory), Command::Advance { incident: INCIDENT });
    assert_eq!((block.capability.as_str(), block.steps.len()), ("block_address", FLEET_SIZE));
    print_row(
        &format!("One approved block on {FLEET_SIZE} hosts, with their logins"),
        time_approval(&open_engine(&directory), &block),
    );
}

/// Arguments name the parts to run. With none, all do.
fn main() {
    let requested_names: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    println!("| What | Time |\n|---|---|");
    for (name, part) in [("block", measure_block as fn()), ("surveys", measure_surveys), ("fleet", measure_fleet)] {
        if requested_names.is_empty() || requested_names.iter().any(|requested| requested == name) {
            part();
        }
    }
}
