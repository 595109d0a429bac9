//! Times whole planning steps through the engine, from the request to the stored proposal.

use std::time::{Duration, Instant};

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;
use stair_api::*;
use stair_config::Workspace;
use stair_engine::LocalEngine;
use stair_fake_model::FakeModel;
use stair_planning::experience::{ExperienceRecord, StateFeatures};
use tempfile::TempDir;

const NODE_COUNT: usize = 10_000;
const RECORD_COUNT: usize = 100_000;
const LATENCY: Duration = Duration::from_millis(300);
/// The router, a candidate, and its lookahead.
const SEQUENTIAL_CALLS: u32 = 3;

/// A log with `addresses` sources: `attackers` of them guess passwords, one successfully, and the rest log in.
fn build_log(addresses: usize, attackers: usize) -> String {
    let line = |text: String| format!("2026-03-02T10:00:00+00:00 web-1 sshd[7]: {text} port 4000 ssh2\n");
    let visits = (0..addresses).map(|number| {
        let address = format!("198.18.{}.{}", number / 250, number % 250 + 1);
        match number < attackers {
            true => line(format!("Failed password for deploy from {address}")).repeat(12),
            false => line(format!("Accepted publickey for ops from {address}")),
        }
    });
    visits.chain([line("Accepted password for deploy from 198.18.0.1".into())]).collect()
}

/// Spread evenly over the stages' changes, in situations that overlap with the incident's and with each other.
fn build_experience_records(capabilities: &[Capability]) -> Vec<ExperienceRecord> {
    let mut random = StdRng::seed_from_u64(1);
    let changes = capabilities.iter().filter(|capability| capability.impact != Impact::None).take(25).collect_vec();
    let lessons = changes.iter().cycle().take(RECORD_COUNT).enumerate().map(|(number, capability)| {
        let target = ["target:address", "target:account", "target:file"].choose(&mut random).unwrap_or(&"").to_string();
        let others = (0..random.random_range(0..5)).map(|_| format!("technique:T{}", random.random_range(1000..1040)));
        let features = [target, format!("impact:{}", capability.impact), format!("serves:{number}")];
        ExperienceRecord {
            situation: StateFeatures(features.into_iter().chain(others.collect_vec()).collect()),
            stage: capability.stages[0],
            capability: capability.name.clone(),
            effect: if number % 101 == 0 { Effect::HighRisk } else { Effect::Effective },
            feedback: "The change is in effect, and every service still answers".into(),
            origin: format!("INC-{number}"),
            count: 1,
        }
    });
    lessons.collect()
}

fn build_actor() -> Actor {
    Actor { name: "benchmark".into(), via: Channel::Cli }
}

/// The median duration of `steps` planning steps, after one that builds the graph.
fn measure_median_step(directory: &TempDir, config: &str, log: String, steps: usize) -> Result<(Duration, usize)> {
    std::fs::write(directory.path().join("stair.toml"), config)?;
    let engine = LocalEngine::open(Workspace::discover(directory.path())?)?;
    let incident = engine.ingest_sources(
        &build_actor(),
        IngestDestination::New,
        vec![EvidenceSource::from_bytes("auth.log", log)],
    )?[0]
        .id;
    let step = || {
        let start = Instant::now();
        let outcome = engine.submit_request(Request::new(build_actor(), Command::Replan { incident }))?;
        assert!(
            matches!(outcome, Outcome::Planned(plan) if plan.proposal.is_some() && plan.deliberation.notice.is_none())
        );
        Ok(start.elapsed())
    };
    step()?;
    let times: Vec<_> = (0..steps).map(|_| step()).collect::<Result<_>>()?;
    Ok((times.into_iter().sorted().nth(steps / 2).unwrap_or_default(), engine.get_incident(incident)?.nodes.len()))
}

fn main() -> Result<()> {
    let directory = TempDir::new()?;
    let engine = LocalEngine::open(Workspace::discover(directory.path())?)?;
    let records = engine.import_experience(&build_experience_records(&engine.list_capabilities()?))?;
    println!("| Built-in step | Nodes | Records | Median | Target |\n|---|---|---|---|---|");
    for attackers in [100, 1000, NODE_COUNT] {
        let (time, nodes) = measure_median_step(&directory, "", build_log(NODE_COUNT, attackers), 15)?;
        println!("| {attackers} sources to block | {nodes} | {records} | {time:.1?} | 50 ms |");
    }

    let model = FakeModel::start(|request| {
        std::thread::sleep(LATENCY);
        json!({ "focus": "contain", "steps": request.list_first_tool_calls().first().map(|it| [it]), "steps_left": 1 })
            .into()
    });
    println!("\n| N | Model step | Over {SEQUENTIAL_CALLS} calls of {LATENCY:?} | Target |\n|---|---|---|---|");
    for candidates in 1..=9 {
        let (time, _) = measure_median_step(
            &directory,
            &model.format_config(&format!("candidates = {candidates}")),
            build_log(NODE_COUNT, 100),
            3,
        )?;
        println!("| {candidates} | {time:.2?} | {:.2} | 1.2 |", time.div_duration_f64(LATENCY * SEQUENTIAL_CALLS));
    }
    Ok(())
}
