use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use stair_api::Result;
use stair_intake::{Clock, Intake};
use stair_types::facts::{Activity, AggregatedEvent, Machine, ParsedInput};

pub fn create_clock() -> Clock {
    Clock { now: "2026-06-01T00:00:00Z".parse().unwrap(), zone: TimeZone::UTC, is_zone_known: false }
}

pub fn try_parse_input(input: impl AsRef<[u8]>) -> Result<ParsedInput> {
    Intake::new(Path::new("absent")).unwrap().read(&mut input.as_ref(), &create_clock())
}

#[track_caller]
pub fn parse_input(input: impl AsRef<[u8]>) -> ParsedInput {
    try_parse_input(input).unwrap()
}

#[track_caller]
pub fn parse_single_behaviour(input: &str) -> AggregatedEvent {
    let mut parsed = parse_input(input);
    assert_eq!(parsed.behaviours.len(), 1, "{parsed:#?}");
    parsed.behaviours.remove(0)
}

pub fn resolve_crate_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// The name of each format, and its sample.
pub fn list_samples() -> Vec<(String, String)> {
    let files = ["mappings", "tests/samples"].into_iter().flat_map(|name| resolve_crate_path(name).read_dir().unwrap());
    let files = files
        .map(|entry| entry.unwrap().path())
        .filter(|file| file.extension().is_some_and(|extension| extension == "sample"));
    let named =
        |file: PathBuf| (file.file_stem().unwrap().display().to_string(), std::fs::read_to_string(&file).unwrap());
    let mut samples: Vec<_> = files.map(named).collect();
    samples.sort();
    samples
}

pub fn read_sample(name: &str) -> String {
    list_samples().into_iter().find(|(format, _)| format == name).unwrap().1
}

pub fn format_machine(machine: &Option<Machine>) -> String {
    let Some(Machine { name, address }) = machine else { return "-".into() };
    name.iter().cloned().chain(address.map(|address| address.to_string())).collect::<Vec<_>>().join("=")
}

/// Formats every behaviour without line numbers, which depend on how a file was saved.
pub fn format_behaviours(parsed: &ParsedInput) -> String {
    let describe = |behaviour: &AggregatedEvent| {
        let observation = &behaviour.what;
        let activity = match &observation.activity {
            Activity::Alert { title, threat, blocked } => {
                format!("{threat}{}: {title}", if *blocked { " (blocked)" } else { "" })
            }
            other => serde_json::to_string(other).unwrap().replace('"', ""),
        };
        let (remote, host, account) = (
            format_machine(&observation.remote),
            format_machine(&observation.host),
            observation.account.as_deref().unwrap_or("-"),
        );
        let time = behaviour.get_first_time().map_or("-".into(), |time| time.to_string());
        let technique = observation.technique.as_deref().unwrap_or("-");
        format!(
            "{}x {} {activity}\n    {remote} > {host} as {account}, {}, {technique}, {time}, via {:?}, {:?}\n",
            behaviour.count, observation.severity, observation.platform, observation.relays, observation.mentions
        )
    };
    parsed.behaviours.iter().map(describe).collect()
}
