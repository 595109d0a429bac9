//! A key is in legitimate use, or an entry predates the attacker's first entry.
//!
//! That clears it, unless it looks like a backdoor or the log was edited.
//!
//! ATT&CK: no single technique.

use itertools::Itertools;
use jiff::Timestamp;
use stair_types::facts::Activity;
use stair_types::facts::survey::{PersistenceEntry, PersistenceKind};

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::facts::score::EvidenceScore;
use crate::findings::host_evidence::SurveyedItem;
use crate::findings::sessions::Session;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "established-entry",
    tactic: "triage",
    technique: None,
    summary: "A key is in legitimate use, or an entry predates the attacker's first entry",
    phase: Phase::Score(evaluate),
    order: 63,
};
inventory::submit!(RULE);

fn evaluate(context: &ScoringContext, candidate: &Candidate, score: &EvidenceScore) -> Option<Signal> {
    let (seen, file) = candidate.as_entry()?;
    if let Some(proof) = find_key_use(context, seen) {
        return Signal::from_clearance(proof);
    } else if score.is_linked {
        return None;
    }
    if let Some(time) = find_earlier_run(context, seen.item) {
        return Signal::from_score(context.score_age(score.weight, time, true, "ran before the attacker got in"));
    }
    let file = file.filter(|file| context.predates(file.changed))?;
    let proof = format!("is in {}, which last changed before the attacker got in", seen.item.path);
    Signal::from_score(context.score_age(score.weight, file.changed, true, &proof))
}

/// The proof that a key is legitimate.
fn find_key_use(context: &ScoringContext, seen: &SurveyedItem<PersistenceEntry>) -> Option<String> {
    let (findings, entry, host) = (context.findings, seen.item, context.host_evidence.host);
    if entry.kind != PersistenceKind::SshKey {
        return None;
    } else if seen.first.survey.access.key.as_ref() == Some(&entry.value) {
        return Some("is Stair's own key".into());
    }
    let uses = findings.get_sessions_with_key(&entry.value).filter(|session| session.is_legitimate());
    let source = uses.map(|session| session.source).unique().find(|source| {
        let is_earlier = |session: &Session| session.is_legitimate() && findings.is_before_entry(host, session);
        source.is_some_and(|source| findings.graph[source].is_allowlisted())
            || findings.get_sessions_from(*source).any(is_earlier)
    })?;
    Some(format!("is in legitimate use, from {}", findings.graph.get_source_name(source)))
}

/// When a job first ran, if that was before the attacker gained access.
fn find_earlier_run(context: &ScoringContext, entry: &PersistenceEntry) -> Option<Timestamp> {
    if entry.kind != PersistenceKind::Job {
        return None;
    }
    let runs = context.findings.graph.events.iter().filter(|event| {
        event.host == Some(context.host_evidence.host)
            && matches!(&event.observation.activity, Activity::JobRan { command } if command.trim() == entry.value.trim())
    });
    runs.filter_map(|event| event.get_first_time()).min().filter(|time| context.predates(*time))
}
