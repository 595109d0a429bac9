//! A persistence entry runs a planted, preexisting or hidden program.
//!
//! An entry is as malicious as the programs that it runs.
//!
//! ATT&CK: T1053.003.

use stair_types::facts::survey::PackageStatus;

use crate::candidates::Candidate;
use crate::candidates::context::{ScoringContext, existed_before};
use crate::data::{SCALE, parameters};
use crate::facts::files::is_program;
use crate::facts::score::EvidenceScore;
use crate::facts::signatures::classify_suspicious_path;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "entry-program",
    tactic: "persistence",
    technique: Some("T1053.003"),
    summary: "A persistence entry runs a planted, preexisting or hidden program",
    phase: Phase::Score(evaluate),
    order: 25,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    planted_weight: f64,
    preexisting_weight: f64,
    location_weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, score: &EvidenceScore) -> Option<Signal> {
    candidate.as_entry()?;
    let paths = &candidate.trace.paths;
    if let Some(name) = context.find_planted_name(paths) {
        return Signal::from_linked_evidence(PARAMETERS.planted_weight, format!("runs the attacker's {name}"));
    }
    let mut files = paths.iter().filter_map(|path| context.host_evidence.get_file(path));
    let program = files.find(|file| file.packaged == PackageStatus::No && is_program(file));
    match program.filter(|file| context.predates(file.changed) || existed_before(context, file)) {
        Some(_) if score.weight >= SCALE.strong => None,
        Some(file) => Signal::from_evidence(
            PARAMETERS.preexisting_weight,
            format!("runs {}, which was there before the attacker", file.path),
        ),
        None => Signal::from_evidence(
            PARAMETERS.location_weight,
            format!("uses {}", paths.iter().find_map(|path| classify_suspicious_path(path))?),
        ),
    }
}
