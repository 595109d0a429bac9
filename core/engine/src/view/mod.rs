//! The incident as front ends show it.

pub mod findings;
mod graph;
pub mod merge;
mod response;
mod summary;

use itertools::Itertools;
use jiff::Timestamp;
use stair_api::format::format_timestamp;
use stair_api::*;
use strum::VariantArray;

use self::findings::FindingsView;
use stair_state::{InactiveReason, IncidentState};

/// The actions as of `now`: a change whose time has passed is no longer active.
pub fn list_actions(ledger: &IncidentState, now: Timestamp) -> Vec<Action> {
    let mut actions = ledger.actions.iter().map(|action_record| action_record.action.clone()).collect_vec();
    for action in &mut actions {
        action.in_force &= action.expires.is_none_or(|expires| expires > now);
    }
    actions
}

/// `actions` are those of [`list_actions`].
pub fn build_incident(
    ledger: &IncidentState,
    findings: FindingsView,
    actions: Vec<Action>,
    now: Timestamp,
) -> Incident {
    let FindingsView {
        headlines,
        graph: (nodes, edges),
        techniques,
        follow_ups,
        coverage_gaps,
        open_stages,
        rule_set_version,
    } = findings;
    let mut proposals = ledger.proposals.iter().map(|proposal_record| proposal_record.proposal.clone()).collect_vec();
    for proposal in
        proposals.iter_mut().filter(|proposal| proposal.status == ProposalStatus::Waiting && proposal.expires <= now)
    {
        proposal.status = ProposalStatus::Expired;
    }
    let waiting = proposals.iter().rfind(|proposal| proposal.status == ProposalStatus::Waiting);
    let running = actions.iter().find(|action| action.status == ActionStatus::Running && !action.step.manual);
    let next = open_stages.first().copied();
    let stage = running
        .map(|action| action.stage)
        .or(waiting.map(|proposal| proposal.deliberation.stage))
        .or(next)
        .unwrap_or(ledger.get_stage());
    let needs_user_input = waiting.is_some()
        || ledger.list_open_questions().next().is_some()
        || ledger.list_pending_manual_steps().next().is_some();
    let status = match (ledger.status_override, &ledger.conclusion) {
        (Some(held), _) => held,
        _ if running.is_some() => Status::Running,
        _ if needs_user_input => Status::Waiting,
        (None, Some((status, _))) => *status,
        (None, None) => Status::Open,
    };
    let summary::Headlines { title, severity, lines } = headlines;
    let (opened, updated) = (ledger.events[0].at, ledger.events.last().map_or(now, |event| event.at));
    Incident {
        summary: IncidentSummary {
            id: ledger.id,
            title,
            status,
            stage,
            severity,
            opened,
            updated,
            revision: ledger.get_revision(),
            error: None,
        },
        headlines: lines,
        conclusion: ledger.conclusion.as_ref().map(|(status, _)| *status),
        notices: list_notices(ledger, &actions),
        coverage_gaps,
        rule_set_version,
        stages: Stage::VARIANTS
            .iter()
            .map(|each| get_stage_progress(*each, stage, ledger, &open_stages, &actions))
            .collect(),
        techniques,
        questions: ledger.questions.iter().map(|(question, _)| question.clone()).collect(),
        notes: ledger.notes.clone(),
        evidence: ledger.evidence.clone(),
        timeline: ledger.events.iter().filter(|event| event.kind != EventKind::Other).cloned().collect(),
        follow_ups: follow_ups.into_iter().chain(list_action_follow_ups(&actions)).unique().collect(),
        records: ledger.record_counts,
        model_usage: ledger.model_usage,
        nodes,
        edges,
        proposals,
        actions,
    }
}

/// When the view goes out of date with no new event.
pub fn find_next_expiry(incident: &Incident) -> Timestamp {
    let changes = incident.list_active_changes().filter_map(|action| action.expires);
    changes.chain(incident.get_waiting_proposal().map(|proposal| proposal.expires)).min().unwrap_or(Timestamp::MAX)
}

fn get_stage_progress(
    stage: Stage,
    current: Stage,
    ledger: &IncidentState,
    open_stages: &[Stage],
    actions: &[Action],
) -> StageProgress {
    let own = || actions.iter().filter(|action| action.stage == stage);
    let open = open_stages.contains(&stage);
    let progress = if own().any(|action| action.status == ActionStatus::Running) || open && stage == current {
        Progress::Active
    } else if open {
        Progress::Pending
    } else if own().any(|action| action.status == ActionStatus::Succeeded) {
        Progress::Done
    } else if ledger.conclusion.is_some() || stage < current && ledger.get_stage() >= current {
        Progress::NotNeeded
    } else {
        Progress::Pending
    };
    let finished = own().filter_map(|action| action.finished).max().filter(|_| progress == Progress::Done);
    StageProgress { stage, progress, finished }
}

fn list_notices(ledger: &IncidentState, actions: &[Action]) -> Vec<String> {
    let unreachable = ledger
        .unreachable
        .iter()
        .map(|(host, cause)| format!("Steps for {host} are manual until it can be reached: {cause}"));
    let unknown = actions.iter().filter(|action| action.status == ActionStatus::Unknown);
    let unknown = unknown.map(|action| format!("It is not known whether {} took effect: {}", action.id, action.result));
    let reasoner =
        ledger.proposals.last().and_then(|proposal_record| proposal_record.proposal.deliberation.notice.clone());
    let lost =
        ledger.actions.iter().filter(|action_record| action_record.inactive_reason == Some(InactiveReason::Lost));
    let lost = lost
        .map(|action_record| &action_record.action)
        .filter(|lost| !actions.iter().any(|action| action.in_force && action.step.call == lost.step.call));
    let lost = lost.map(|action| format!("{} is no longer loaded on its host: {}", action.id, action.step.title));
    unreachable.chain(unknown).chain(lost).chain(reasoner).collect()
}

fn list_action_follow_ups(actions: &[Action]) -> Vec<String> {
    let expiring = actions.iter().filter(|action| action.in_force).filter_map(|action| {
        Some(format!(
            "{} ends on {}; extend it if it is still needed: {}.",
            action.id,
            format_timestamp(action.expires?),
            action.step.title
        ))
    });
    let lifts = actions.iter().filter(|action| action.step.manual && action.status == ActionStatus::Succeeded);
    let lifted = lifts
        .flat_map(|lift| lift.step.call.list_lifted_actions())
        .filter_map(|id| actions.iter().find(|it| it.id == id));
    let unverified = lifted.filter(|action| action.in_force).map(|Action { id, step, .. }| {
        format!(
            "{id} was marked as lifted by hand, which Stair has not verified; `stair undo {id}` does: {}.",
            step.title
        )
    });
    unverified.chain(expiring).collect()
}
