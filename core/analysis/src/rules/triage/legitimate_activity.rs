//! An unlinked script is in legitimate use, or a process belongs to a service or a legitimate user.
//!
//! Normal work continues during an intrusion.
//!
//! ATT&CK: no single technique.

use stair_types::facts::survey::{PackageStatus, Process};

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::candidates::files::is_implicated;
use crate::candidates::processes::find_parent;
use crate::data::{SCALE, parameters};
use crate::facts::score::EvidenceScore;
use crate::findings::artifacts::Artifact;
use crate::findings::host_evidence::SurveyedItem;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "legitimate-activity",
    tactic: "triage",
    technique: None,
    summary: "An unlinked script is in legitimate use, or a process belongs to a service or a legitimate user",
    phase: Phase::Score(evaluate),
    order: 41,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    service_child_weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, score: &EvidenceScore) -> Option<Signal> {
    if let Some(seen) = candidate.as_process().filter(|_| !score.is_linked) {
        return score_process(context, seen, &candidate.trace, score);
    }
    let facts = candidate.as_file()?;
    let is_in_use = facts.usage.legitimately && !facts.usage.changed_since;
    if !is_in_use
        || facts.signature.weight >= SCALE.strong
        || !candidate.trace.paths.is_empty()
        || is_implicated(context, facts, score)
    {
        return None;
    }
    Signal::from_clearance("is part of the site, and in legitimate use")
}

fn score_process(
    context: &ScoringContext,
    seen: &SurveyedItem<Process>,
    trace: &Artifact,
    score: &EvidenceScore,
) -> Option<Signal> {
    let (process, parent, findings, host) =
        (seen.item, find_parent(seen), context.findings, context.host_evidence.host);
    let runs_old_program = trace
        .paths
        .iter()
        .filter_map(|path| context.host_evidence.get_file(path))
        .any(|file| file.packaged == PackageStatus::No && file.mode & 0o111 != 0 && context.predates(file.changed));
    let is_service_child = parent.is_some_and(|parent| {
        parent.pid > 1 && (context.predates(parent.started) || parent.program.ends_with("/cron"))
    });
    let login = process.client.and_then(|client| findings.find_client_login(host, client, process.started));
    let is_by_legitimate_user =
        process.client.is_some() && login.is_none_or(|index| findings.sessions[index].is_legitimate());

    if score.weight <= 0.0 && (runs_old_program || is_by_legitimate_user) {
        Signal::from_clearance("is ordinary work that began during the intrusion")
    } else if is_service_child {
        Signal::from_adjustment(PARAMETERS.service_child_weight, "was started by a service")
    } else {
        None
    }
}
