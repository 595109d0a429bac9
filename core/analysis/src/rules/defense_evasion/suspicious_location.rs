//! A new file or a process's executable is in a temporary, hidden or web-writable location, or was deleted.
//!
//! Plain data files count against, since ordinary programs write them all the time.
//!
//! ATT&CK: T1564.001.

use stair_types::facts::survey::{File, Process};

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::data::parameters;
use crate::facts::files::{get_file_text, is_executable};
use crate::facts::score::EvidenceScore;
use crate::facts::signatures::{classify_suspicious_path, may_run_requests};
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "suspicious-location",
    tactic: "defense-evasion",
    technique: Some("T1564.001"),
    summary: "A new file or a process's executable is in a temporary, hidden or web-writable location, or was deleted",
    phase: Phase::Score(evaluate),
    order: 21,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    deleted_program_weight: f64,
    program_weight: f64,
    web_script_weight: f64,
    archive_weight: f64,
    hidden_data_weight: f64,
    data_weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    match candidate.as_process() {
        Some(seen) => score_process(seen.item),
        None => score_file(context, candidate.as_new_file()?.file),
    }
}

fn score_process(process: &Process) -> Option<Signal> {
    if process.program_deleted && !process.program.starts_with("/usr/") && !process.program.starts_with("/bin/") {
        return Signal::from_evidence(PARAMETERS.deleted_program_weight, "runs a program that was deleted");
    }
    Signal::from_evidence(
        PARAMETERS.program_weight,
        format!("runs from {}", classify_suspicious_path(&process.program)?),
    )
}

fn score_file(context: &ScoringContext, file: &File) -> Option<Signal> {
    let is_executable = is_executable(file);
    if let Some(location) = classify_suspicious_path(&file.path).filter(|_| is_executable) {
        return Signal::from_evidence(PARAMETERS.program_weight, format!("is a program in {location}"));
    } else if context.host_evidence.is_owned_by_its_site(file) && may_run_requests(get_file_text(file)) {
        return Signal::from_evidence(
            PARAMETERS.web_script_weight,
            "belongs to the web server's own account, reads requests and runs code",
        );
    } else if is_executable || context.named.contains_key(&file.path) || file.path.starts_with("/etc/") {
        return None;
    }
    let is_owner_compromised = context
        .findings
        .list_host_windows(context.host_evidence.host)
        .any(|window| window.account.as_ref() == Some(&file.owner));
    let is_archive = [".tar", ".tgz", ".gz", ".xz", ".zip", ".7z"].iter().any(|ending| file.path.ends_with(ending));

    if is_owner_compromised && is_archive {
        Signal::from_evidence(PARAMETERS.archive_weight, "is an archive in a temporary directory")
    } else if is_owner_compromised && file.path.contains("/.") {
        Signal::from_evidence(PARAMETERS.hidden_data_weight, "is hidden in a temporary directory")
    } else {
        Signal::from_adjustment(PARAMETERS.data_weight, "is a plain data file")
    }
}
