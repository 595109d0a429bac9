//! Recorded event logs of range cases, and their snapshot assertions. The planning crate's tests include this file too.
//!
//! `STAIR_REPLAY_DIRECTORY` names another directory with a `cases.tar.zst`; its snapshots are then read from there.
//! `STAIR_REPLAY_FILTER` selects the cases whose name contains its value. `INSTA_UPDATE=always` rewrites the snapshots.

use std::collections::BTreeMap;
use std::io::read_to_string;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use stair_config::Config;
use stair_state::IncidentState;
use stair_types::schema::EventPayload;
use stair_types::{Event, IncidentId};

pub struct Recording {
    pub config: Config,
    events: Vec<(Event, EventPayload)>,
}

/// The files of one case, by file name.
type CaseFiles = BTreeMap<String, String>;

impl Recording {
    fn parse(files: &CaseFiles) -> Self {
        let events = files["events.jsonl"].lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        Self { config: toml::from_str(&files["stair.toml"]).unwrap(), events }
    }

    /// Applies the events to a new ledger and returns it. Calls `on_decision` before each proposal or question.
    pub fn replay(&self, mut on_decision: impl FnMut(&IncidentState)) -> IncidentState {
        let mut ledger = IncidentState::new(IncidentId(1));
        for (event, record) in self.events.iter().cloned() {
            if matches!(record, EventPayload::Proposed { .. } | EventPayload::Abstained { .. }) {
                on_decision(&ledger);
            }
            ledger.apply_event(event, record).unwrap();
        }
        ledger
    }
}

fn read_archive(path: &Path) -> BTreeMap<String, CaseFiles> {
    let file = std::fs::File::open(path).unwrap_or_else(|error| panic!("cannot open {}: {error}", path.display()));
    let mut cases = BTreeMap::<String, CaseFiles>::new();
    for entry in tar::Archive::new(zstd::Decoder::new(file).unwrap()).entries().unwrap() {
        let entry = entry.unwrap();
        if entry.header().entry_type().is_file() {
            let entry_path = entry.path().unwrap().to_str().unwrap().to_owned();
            let (case_name, file_name) = entry_path.trim_start_matches("./").split_once('/').unwrap();
            cases.entry(case_name.into()).or_default().insert(file_name.into(), read_to_string(entry).unwrap());
        }
    }
    cases
}

/// Compares the output of `render` for each case with `CASE.snap` in the directory `snapshot_set`.
pub fn assert_snapshots(snapshot_set: &str, render: impl Fn(&Recording) -> String + Sync) {
    let crate_directory = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (archive_directory, snapshot_directory) = match std::env::var_os("STAIR_REPLAY_DIRECTORY").map(PathBuf::from) {
        Some(directory) => (directory.clone(), directory),
        None => (crate_directory.join("../analysis/tests/recordings"), crate_directory.join("tests/replay")),
    };
    let filter = std::env::var("STAIR_REPLAY_FILTER").unwrap_or_default();
    let mut cases = read_archive(&archive_directory.join("cases.tar.zst"));
    cases.retain(|name, _| name.contains(&filter));
    assert!(!cases.is_empty(), "no case name in {} contains {filter:?}", archive_directory.display());

    let assert_case = |name: &str, files: &CaseFiles| {
        let output = render(&Recording::parse(files));
        insta::with_settings!(
            { snapshot_path => snapshot_directory.join(snapshot_set), prepend_module_to_snapshot => false, omit_expression => true },
            { insta::assert_snapshot!(name, output) }
        );
    };
    let failures =
        cases.par_iter().filter(|(name, files)| catch_unwind(AssertUnwindSafe(|| assert_case(name, files))).is_err());
    let failed_cases: Vec<_> = failures.map(|(name, _)| name).collect();
    assert!(failed_cases.is_empty(), "{snapshot_set} differ from the snapshots of {failed_cases:?}");
}
