//! Phrases that the notebook, hovers and prompts share. Callers escape what they return.

pub use stair_api::format::{format_count, format_label, format_minute, truncate_chars};
use stair_api::*;

pub fn capitalise_word(word: impl std::fmt::Display) -> String {
    let mut word = format_label(word);
    if let Some(first) = word.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    word
}

pub fn format_status(incident: &Incident) -> String {
    match incident.summary.status {
        Status::Waiting if incident.get_waiting_proposal().is_some_and(|proposal| proposal.approvals_needed > 0) => {
            "Waiting for approval".into()
        }
        Status::Waiting if incident.list_open_questions().next().is_some() => "Waiting for an answer".into(),
        Status::Waiting if incident.list_pending_manual_steps().next().is_some() => "Waiting for a manual step".into(),
        Status::Waiting if is_blocked_by_gaps(incident) => "Waiting on coverage gaps".into(),
        status => capitalise_word(status),
    }
}

pub fn is_blocked_by_gaps(incident: &Incident) -> bool {
    let has_decision = incident.get_waiting_proposal().is_some() || incident.list_open_questions().next().is_some();
    !has_decision && incident.list_unaccepted_gaps().next().is_some()
}

pub fn format_impact(impact: Impact) -> String {
    if impact == Impact::None { "only reads".into() } else { format!("{impact} impact") }
}

pub fn describe_undo(step: &Step) -> &str {
    match &step.undo {
        Some(undo) => undo,
        None if step.impact == Impact::None => "nothing to undo",
        None => "none, this cannot be undone",
    }
}

pub fn format_consistency(deliberation: &PlanEvaluation) -> String {
    let PlanEvaluation { consistency, threshold, calibrated, .. } = deliberation;
    let comparison = if consistency > threshold { ">" } else { "≤" };
    let caveat = if *calibrated { "" } else { ", uncalibrated" };
    format!("consistency {consistency:.2} {comparison} {threshold:.2}{caveat}")
}

/// "confirmed, blocked".
pub fn format_disposition(node: &Node) -> String {
    let mut words = vec![node.state.to_string()];
    words.extend(node.handled.clone());
    words.extend(node.must_stay_up.then(|| "must stay up".to_owned()));
    words.join(", ")
}

/// "deploy on web-1".
pub fn format_qualified_name(node: &Node) -> String {
    let name = truncate_chars(&node.name, 60);
    node.host.as_ref().map_or_else(|| name.clone(), |host| format!("{name} on {host}"))
}

/// "web-1:auth.log:12".
pub fn format_citation(incident: &Incident, pointer: &EvidenceRef) -> Option<String> {
    let evidence = incident.evidence.iter().find(|evidence| evidence.sha256 == *pointer.sha256)?;
    let host = evidence.host.as_ref().map(|host| format!("{host}:")).unwrap_or_default();
    Some(format!("{host}{}:{}", get_file_name(evidence), pointer.line))
}

pub fn get_file_name(evidence: &Evidence) -> &str {
    evidence.name.rsplit('/').next().unwrap_or_default()
}

/// The candidates that a proposal could be replaced with, each with its index.
pub fn list_alternatives(proposal: &Proposal) -> impl Iterator<Item = (usize, &Candidate)> {
    let same = |(a, b): (&Step, &Step)| std::ptr::eq(a, b) || (&a.call, a.manual) == (&b.call, b.manual);
    let is_proposed =
        move |steps: &[Step]| steps.len() == proposal.steps.len() && steps.iter().zip(&*proposal.steps).all(same);
    let candidates = proposal.deliberation.candidates.iter().enumerate();
    candidates.filter(move |(_, candidate)| !candidate.steps.is_empty() && !is_proposed(&candidate.steps))
}

/// Failed, reverted or unknown actions whose call was not retried later.
pub fn list_failed_actions(incident: &Incident) -> impl Iterator<Item = &Action> {
    incident.actions.iter().enumerate().filter_map(|(index, action)| {
        let retried = || incident.actions[index + 1..].iter().any(|later| later.step.call == action.step.call);
        let has_failed = matches!(action.status, ActionStatus::Failed | ActionStatus::Reverted | ActionStatus::Unknown);
        (has_failed && !retried()).then_some(action)
    })
}
