//! A new file is setuid, or an executable copy of a packaged program.
//!
//! A setuid copy of a system program is a backdoor to root.
//!
//! ATT&CK: T1548.001.

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::data::parameters;
use crate::facts::files::is_executable;
use crate::facts::score::EvidenceScore;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "setuid-file",
    tactic: "privilege-escalation",
    technique: Some("T1548.001"),
    summary: "A new file is setuid, or an executable copy of a packaged program",
    phase: Phase::Score(evaluate),
    order: 20,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    setuid_copy_weight: f64,
    setuid_weight: f64,
    copy_weight: f64,
});

const SETUID_OR_SETGID: u32 = 0o6000;

fn evaluate(_: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let file = candidate.as_new_file()?.file;
    match (&file.copy_of, file.mode & SETUID_OR_SETGID != 0) {
        (Some(original), true) => {
            Signal::from_evidence(PARAMETERS.setuid_copy_weight, format!("is a setuid copy of {original}"))
        }
        (None, true) => Signal::from_evidence(PARAMETERS.setuid_weight, "is setuid, and in no package"),
        (Some(original), false) if is_executable(file) => {
            Signal::from_evidence(PARAMETERS.copy_weight, format!("is a copy of {original}"))
        }
        _ => None,
    }
}
