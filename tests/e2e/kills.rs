//! The real binary, killed again and again during a staged incident. `STAIR_KILL_SEEDS=20` sets how many seeds run.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::{Pid, Signal, kill_process_group};
use stair_api::{Engine, Status};
use stair_engine::LocalEngine;
use stair_range::{Case, Drill};

use crate::support::{TestWorkspace, list_failed_checks};

const KILL_COUNT: usize = 25;
const CASES: [&str; 4] = ["guessed-password-1", "web-shell-1", "stolen-key-1", "open-redis-1"];
const EVENT_TIMEOUT: Duration = Duration::from_secs(60);

/// Kills `stair run --yes` a random time after a random number of its events, so that the kills spread over the whole
/// response on a machine of any speed. Returns whether it was still running.
fn run_and_kill(directory: &TestWorkspace, engine: &LocalEngine, random: &mut StdRng) -> bool {
    let target_cursor = engine.get_cursor().unwrap() + random.random_range(0..=7);
    let mut command = directory.build_command(&["run", "1", "--yes"]);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().unwrap();
    let start = Instant::now();
    while engine.get_cursor().unwrap() < target_cursor && child.try_wait().unwrap().is_none() {
        assert!(start.elapsed() < EVENT_TIMEOUT, "no event up to cursor {target_cursor}");
        std::thread::sleep(Duration::from_millis(1));
    }
    std::thread::sleep(Duration::from_micros(random.random_range(0..30_000)));
    let is_running = child.try_wait().unwrap().is_none();
    if is_running && random.random() {
        // As when the machine dies: its ssh clients go too.
        kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
    }
    child.kill().unwrap();
    child.wait().unwrap();
    is_running
}

#[test]
fn an_incident_is_recovered_after_25_kills_at_random_moments() {
    let seed_count = std::env::var("STAIR_KILL_SEEDS").map_or(2, |count| count.parse().unwrap());
    for (seed, case) in (1..=seed_count).zip(CASES.iter().cycle()) {
        let (drill, directory) = (Drill::stage(&Case::find(case).unwrap(), seed).unwrap(), TestWorkspace::new());
        drill.write_workspace(directory.path()).unwrap();
        let id = directory.run_json(&["open", "alerts"])["id"].as_str().unwrap().parse().unwrap();
        let engine = directory.open_engine();
        let mut random = StdRng::seed_from_u64(seed);
        let kills = std::iter::repeat_with(|| run_and_kill(&directory, &engine, &mut random));
        let kill_count = kills.take(20 * KILL_COUNT).filter(|was_running| *was_running).take(KILL_COUNT).count();
        let stage = engine.get_incident(id).unwrap().summary.stage;
        let output = directory.run_ok(&["run", "1", "--yes"]);

        let failed = list_failed_checks(&drill, &engine, id);
        let (status, timeline) =
            (engine.get_incident(id).unwrap().summary.status, directory.run_ok(&["timeline", "1"]));
        assert!(
            failed.is_empty() && status == Status::Recovered,
            "{case}, seed {seed}: {failed:?}\n{timeline}\n{output}"
        );
        assert_eq!(kill_count, KILL_COUNT);
        directory.run_ok(&["verify"]);
        println!("{case}, seed {seed}: recovered after {kill_count} kills, the last during {stage}");
    }
}
