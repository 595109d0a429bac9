//! The real engine and database, with simulated hosts, stopped at every boundary of a transaction and at every event.
//!
//! `STAIR_SEEDS=1000` sets how many seeds run, and `STAIR_FIRST_SEED` where they start.

mod hosts;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rusqlite::Connection;
use stair_api::*;
use stair_config::Workspace;
use stair_engine::LocalEngine;
use strum::VariantArray;
use tempfile::TempDir;

use crate::support::{AuthLog, build_actor};
use hosts::{Boundary, Crash, Fault, SimulatedHosts, list_effects};

const INCIDENT: IncidentId = IncidentId(1);
const DATABASE: &str = ".stair/stair.db";
const MAX_FAULTS: u32 = 4;

#[derive(Debug, Clone, Copy)]
enum InjectedFault {
    /// After this many boundaries.
    OnHost(u32, Fault),
    /// The database takes this many more events and then nothing, as when the process dies or the disk fills.
    InStore(u64),
}

struct SimulationRun {
    /// Makes writes fail. While it is open the write-ahead log outlives each engine, as it does after a crash.
    tamperer: Connection,
    directory: TempDir,
    hosts: SimulatedHosts,
    /// Every event that a finished command left visible.
    acknowledged: Vec<Event>,
}

/// In memory, since a thousand runs would otherwise wait for the disk.
fn new_workspace() -> TempDir {
    let directory = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
    std::fs::write(directory.path().join("stair.toml"), "[hosts.web-1]\nvia = 'command'\ntarget = 'false'").unwrap();
    std::fs::create_dir(directory.path().join(".stair")).unwrap();
    directory
}

/// The database with the incident opened, which every run starts from.
static INITIAL_DATABASE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let directory = new_workspace();
    let engine = LocalEngine::open(Workspace::discover(directory.path()).unwrap()).unwrap();
    engine
        .ingest_sources(&build_actor("first"), IngestDestination::New, vec![AuthLog::new_compromise().into_source()])
        .unwrap();
    drop(engine);
    std::fs::read(directory.path().join(DATABASE)).unwrap()
});

impl SimulationRun {
    fn new() -> Self {
        let directory = new_workspace();
        std::fs::write(directory.path().join(DATABASE), &*INITIAL_DATABASE).unwrap();
        let tamperer = Connection::open(directory.path().join(DATABASE)).unwrap();
        tamperer.execute_batch("SELECT 1 FROM events WHERE false").unwrap();
        Self { tamperer, directory, hosts: SimulatedHosts::default(), acknowledged: Vec::new() }
    }

    fn start_engine(&self) -> LocalEngine {
        LocalEngine::open(Workspace::discover(self.directory.path()).unwrap())
            .unwrap()
            .with_executor(Arc::new(self.hosts.clone()))
    }

    /// The lifetime of one process: what `stair run --yes` does.
    fn run_response(&mut self, injected_fault: Option<InjectedFault>) {
        let sql = |text: &str| self.tamperer.execute_batch(text).unwrap();
        let engine = self.start_engine();
        match injected_fault {
            Some(InjectedFault::OnHost(after, fault)) => self.hosts.0.lock().fault = Some((after, fault)),
            Some(InjectedFault::InStore(more)) => {
                let last = engine.get_cursor().unwrap() + more;
                sql(&format!(
                    "CREATE TRIGGER stop AFTER INSERT ON events WHEN new.cursor > {last} BEGIN SELECT raise(ABORT, 'stopped'); END"
                ));
            }
            None => {}
        }
        let ending = catch_unwind(AssertUnwindSafe(|| -> Result<()> {
            for _ in 0..50 {
                let submit = |command| engine.submit_request(Request::new(build_actor("first"), command));
                let Outcome::Planned(plan) = submit(Command::Advance { incident: INCIDENT })? else {
                    panic!("not a plan")
                };
                let Some(proposal) = plan.proposal else { return Ok(()) };
                submit(Command::Approve { proposal: proposal.id })?;
            }
            panic!("the response does not end")
        }));
        match ending {
            Ok(Err(error)) => {
                assert!(
                    matches!(injected_fault, Some(InjectedFault::InStore(_))) && error.message.contains("stopped"),
                    "{error}"
                )
            }
            Err(panic) if !panic.is::<Crash>() => resume_unwind(panic),
            _ => {}
        }
        let events = engine.list_events(0, Duration::ZERO).unwrap();
        assert!(events.starts_with(&self.acknowledged), "an event was lost");
        self.acknowledged = events;
        if matches!(injected_fault, Some(InjectedFault::InStore(_))) {
            sql("DROP TRIGGER stop");
        }
        let mut world = self.hosts.0.lock();
        (world.fault, world.cut) = (None, false);
    }

    /// Responds once more without faults, and returns what is then in effect on the host.
    fn finish_response(&mut self) -> BTreeSet<String> {
        self.run_response(None);
        let engine = self.start_engine();
        let (incident, world) = (engine.get_incident(INCIDENT).unwrap(), self.hosts.0.lock());
        let story = || incident.timeline.iter().map(|event| format!("\n{}", event.text)).collect::<String>();
        assert_eq!(world.repeated, [""; 0], "an effect was repeated:{}", story());
        assert_eq!(incident.summary.status, Status::Recovered, "{}", story());
        let is_stuck = |action: &&Action| matches!(action.status, ActionStatus::Running | ActionStatus::Unknown);
        assert_eq!(incident.actions.iter().find(is_stuck), None, "{}", story());
        let stands = |action: &&Action| {
            let is_permanent = action.step.undo.is_none() && !action.step.call.is_containment_lift();
            action.in_force
                || action.status == ActionStatus::Succeeded && action.step.impact != Impact::None && is_permanent
        };
        let recorded: BTreeSet<String> =
            incident.actions.iter().filter(stands).flat_map(|action| list_effects(&action.step.call)).collect();
        assert_eq!(recorded, world.list_active_effects(), "the record and the host differ:{}", story());
        assert_eq!(engine.verify_workspace().unwrap()[0].hashes.len(), self.acknowledged.len());
        recorded
    }
}

fn read_setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn after_any_crashes_and_disconnects_the_response_ends_as_if_there_had_been_none() {
    let mut fault_free = SimulationRun::new();
    let expected = fault_free.finish_response();
    for capability in ["block_address", "kill_process", "remove_job", "quarantine_file", "rotate_password"] {
        assert!(expected.iter().any(|effect| effect.starts_with(capability)), "{expected:?}");
    }
    let events = fault_free.acknowledged.len() as u64;

    let run_seed = |seed: u64| {
        let (mut random, mut run) = (StdRng::seed_from_u64(seed), SimulationRun::new());
        let injected_faults = (0..random.random_range(1..=MAX_FAULTS)).map(|earlier| {
            // Consecutive seeds walk the first fault through the whole response. Later ones often hit recovery.
            let reach = if random.random() { 2 } else { 20 };
            let place = if earlier == 0 { seed / 3 } else { random.random_range(0..reach) };
            match if earlier == 0 { seed % 3 } else { random.random_range(0..3) } {
                0 => InjectedFault::InStore(place % events),
                kind => {
                    InjectedFault::OnHost((place % events) as u32, if kind == 1 { Fault::Crash } else { Fault::Cut })
                }
            }
        });
        let injected_faults: Vec<InjectedFault> = injected_faults.collect();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            injected_faults.iter().for_each(|injected_fault| run.run_response(Some(*injected_fault)));
            assert_eq!(run.finish_response(), expected);
        }));
        assert!(outcome.is_ok(), "seed {seed} failed, with {injected_faults:?}");
        std::mem::take(&mut run.hosts.0.lock().struck)
    };
    let (first, seeds, start) =
        (read_setting("STAIR_FIRST_SEED", 0), read_setting("STAIR_SEEDS", 3 * events), Instant::now());
    let threads = std::thread::available_parallelism().unwrap().get();
    let seen: BTreeSet<_> = std::thread::scope(|scope| {
        let share = |offset| {
            scope.spawn(move || Vec::from_iter((first..first + seeds).skip(offset).step_by(threads).flat_map(run_seed)))
        };
        Vec::from_iter((0..threads).map(share)).into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    println!("{seeds} runs of {events} events in {:.1?}, on {threads} threads", start.elapsed());
    if seeds >= 3 * events {
        assert_eq!(Vec::from_iter(seen), Boundary::VARIANTS, "some boundary was never struck");
    }
}
