//! Response times and model cost.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use stair_api::format::{format_count, format_duration};
use stair_api::*;

const NOT_NEEDED: &str = "not needed";
const NOT_REACHED: &str = "not reached";

pub fn compute_metrics(incident: &Incident) -> Vec<(&'static str, String)> {
    let opened = incident.summary.opened;
    let began = incident.list_attack_edges().filter_map(|edge| edge.first).min().filter(|first| *first <= opened);
    let recovery = match incident.conclusion {
        Some(Status::Recovered) => format_stage_duration(incident, Stage::Restoration),
        Some(Status::Quiet) => NOT_NEEDED.into(),
        _ => NOT_REACHED.into(),
    };
    vec![
        ("Attack to opening", began.map_or("unknown".into(), |began| format_duration(opened.duration_since(began)))),
        ("Time to contain", format_stage_duration(incident, Stage::Containment)),
        ("Time to recover", recovery),
        ("Waiting for people", format_duration(sum_merged_intervals(list_wait_intervals(incident)))),
        ("Model cost", format_model_cost(incident.model_usage)),
    ]
}

/// A rejected or failed stage is also skipped, but it was required.
fn format_stage_duration(incident: &Incident, stage: Stage) -> String {
    let was_proposed =
        |proposal: &Proposal| proposal.deliberation.stage == stage && proposal.status != ProposalStatus::Withdrawn;
    match incident.stages.iter().find(|progress| progress.stage == stage) {
        Some(StageProgress { finished: Some(time), .. }) => {
            format_duration(time.duration_since(incident.summary.opened))
        }
        Some(StageProgress { progress: Progress::NotNeeded, .. }) if !incident.proposals.iter().any(was_proposed) => {
            NOT_NEEDED.into()
        }
        _ => NOT_REACHED.into(),
    }
}

fn format_model_cost(usage: ModelUsage) -> String {
    let amount = format!(
        "{}, {}",
        format_count(usage.calls, "call"),
        format_count(usage.input_tokens + usage.output_tokens, "token")
    );
    match usage.cost {
        _ if usage.calls == 0 => "no model used".into(),
        Some(dollars) => format!("USD {dollars:.4} ({amount})"),
        None => format!("not priced ({amount})"),
    }
}

/// The waits for approvals, answers and manual steps. An open interval ends at the last event.
fn list_wait_intervals(incident: &Incident) -> Vec<(Timestamp, Timestamp)> {
    let withdrawals = incident.timeline.iter().filter(|event| event.kind == EventKind::Withdrawn);
    let withdrawn: HashMap<_, _> = withdrawals.filter_map(|event| Some((event.subject.as_ref()?, event.at))).collect();
    let approvals = incident.proposals.iter().filter(|proposal| proposal.approvals_needed > 0).map(|proposal| {
        let ended = match proposal.status {
            ProposalStatus::Approved | ProposalStatus::Rejected => {
                proposal.decisions.last().map(|decision| decision.at)
            }
            _ => withdrawn.get(&proposal.id.to_string()).copied(),
        };
        (proposal.created, ended)
    });
    let answers = incident.questions.iter().map(|question| (question.asked, question.settled));
    let manual =
        incident.actions.iter().filter(|action| action.step.manual).map(|action| (action.started, action.finished));
    approvals
        .chain(answers)
        .chain(manual)
        .map(|(start, end)| (start, end.unwrap_or(incident.summary.updated)))
        .collect()
}

/// Overlapping waits count once.
fn sum_merged_intervals(intervals: Vec<(Timestamp, Timestamp)>) -> SignedDuration {
    let merged =
        intervals.into_iter().sorted().coalesce(|a, b| if b.0 <= a.1 { Ok((a.0, a.1.max(b.1))) } else { Err((a, b)) });
    merged.map(|(start, end)| end.duration_since(start)).sum()
}
