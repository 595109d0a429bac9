//! A program written in an access window is run by a new entry or a detached process.
//!
//! It outlives the session that wrote it.
//!
//! ATT&CK: T1053.

use stair_types::facts::survey::File;

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::data::{SCALE, parameters};
use crate::facts::files::is_program;
use crate::facts::score::EvidenceScore;
use crate::facts::signatures::extract_paths;
use crate::facts::temporal_attribution::HostChange;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "autostart-program",
    tactic: "persistence",
    technique: Some("T1053"),
    summary: "A program written in an access window is run by a new entry or a detached process",
    phase: Phase::Score(evaluate),
    order: 55,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let file = candidate.as_new_file()?.file;
    let score_timing =
        || context.findings.score_timing(context.host_evidence.host, HostChange::from_file(file, "was written"));
    if !(is_program(file) && score_timing().weight > SCALE.fair && is_autostarted(context, file)) {
        return None;
    }
    Signal::from_evidence(PARAMETERS.weight, "was set to run by itself")
}

/// A job or start-up line that is no older than the file runs it, or a process that is detached from any login does.
fn is_autostarted(context: &ScoringContext, file: &File) -> bool {
    let host_evidence = context.host_evidence;
    let runs_it = |command: &str, account: Option<&str>| {
        extract_paths(command, account.and_then(|name| host_evidence.get_home(name)), None).contains(&file.path)
    };
    let mut entries = host_evidence
        .entries
        .values()
        .map(|seen| seen.item)
        .filter(|entry| runs_it(&entry.value, entry.account.as_deref()));
    let mut detached = host_evidence.processes.values().map(|seen| seen.item).filter(|process| process.parent == 1);
    entries.any(|entry| host_evidence.get_file(&entry.path).is_some_and(|table| !context.predates(table.changed)))
        || detached.any(|process| process.program == file.path || runs_it(&process.command, None))
}
