//! A proposal's reply: first the approval request, then the decision and its results.

use jiff::SignedDuration;
use stair_api::format::format_duration;
use stair_api::*;

use super::blocks::{BlockBuilder, Button, build_button};
use super::text::sanitize_line;
use super::{Message, MessageRenderer, format_actor, format_bullet, format_consistency, format_mentions, format_time};
use crate::action_payload::ActionPayload;

/// Characters for the commands of all steps together.
pub const MAX_PARENT_COMMAND_CHARS: usize = 1200;
const MAX_REPLY_COMMAND_CHARS: usize = 2800;
const MAX_STEPS: usize = 5;

/// Read-only steps appear in status updates, and a withdrawn or expired proposal gets no new message.
pub fn needs_message(proposal: &Proposal) -> bool {
    let only_reads = proposal.impact == Impact::None && proposal.approvals_needed == 0;
    !only_reads && !matches!(proposal.status, ProposalStatus::Withdrawn | ProposalStatus::Expired)
}

impl MessageRenderer<'_> {
    pub(super) fn render_proposal(self, incident: &Incident, proposal: &Proposal) -> Message {
        let mut blocks = self.create_block_builder();
        let title = sanitize_line(&proposal.title, 200);
        if proposal.status == ProposalStatus::Waiting {
            let mention_text = format_mentions(&self.slack.approvers);
            self.add_approval_request(&mut blocks, proposal, &mention_text, MAX_REPLY_COMMAND_CHARS);
            return Message::new(format!("{mention_text}{} needs a decision: {title}", proposal.id), blocks);
        }
        let verdict = add_outcome(&mut blocks, incident, proposal);
        Message::new(format!("{} {verdict}: {title}", proposal.id), blocks)
    }

    pub(super) fn add_approval_request(
        self,
        blocks: &mut BlockBuilder,
        proposal: &Proposal,
        mention_text: &str,
        char_budget: usize,
    ) {
        let Proposal { id, impact, .. } = *proposal;
        blocks.add_trusted_text(&format!(
            "{mention_text}*Decision needed* · {id} · {} · {impact} impact",
            proposal.deliberation.stage
        ));
        let is_complete = add_steps(blocks, proposal, MAX_STEPS, char_budget);
        if !is_complete {
            blocks.add_context("⚠️ Not all of the change fits here. Read Details before you approve.", 100);
        }
        blocks.add_lines("Evidence", proposal.grounds.iter().map(|ground| format_bullet(&ground.text)), 3, 200);
        let mut conditions = vec![format!("Open until {}", format_time(proposal.expires))];
        if proposal.approvals_needed > 1 {
            conditions.push("needs two approvers".into());
        }
        conditions
            .extend(proposal.decisions.iter().map(|decision| format!("approved by {}", format_actor(&decision.by))));
        conditions.push(format_consistency(&proposal.deliberation));
        conditions.extend(proposal.deliberation.notice.clone());
        blocks.add_context(&conditions.join(" · "), 400);
        if self.slack.approvers.is_empty() {
            blocks.add_context("⚠️ stair.toml names no approvers, so nobody can approve from Slack.", 100);
        }

        let manual_note = "Stair changes nothing, and records that you carried this out yourself.";
        let mut buttons = vec![
            build_button("Approve", ActionPayload::Approve(id))
                .with_primary_style()
                .with_confirmation("Make this change?", &format_confirmation(proposal)),
            build_button("Reject", ActionPayload::Reject(id))
                .with_danger_style()
                .with_confirmation("Reject this change?", "Stair plans again without it."),
            build_button("Feedback", ActionPayload::Feedback(id.incident)),
            build_button("Alternatives", ActionPayload::Alternatives(id)),
            build_button("Done by hand", ActionPayload::DoneByHand(id)).with_confirmation("Already done?", manual_note),
        ];
        buttons.extend((!is_complete).then(|| build_button("Details", ActionPayload::Details(id))));
        blocks.add_buttons(buttons);
    }
}

/// Adds up to `max_steps` commands with their expiry and undo. Returns whether all fitted within `char_budget`.
pub fn add_steps(blocks: &mut BlockBuilder, proposal: &Proposal, max_steps: usize, char_budget: usize) -> bool {
    let shown = &proposal.steps[..proposal.steps.len().min(max_steps)];
    let mut is_complete = shown.len() == proposal.steps.len();
    let (step_budget, command_limit) = (char_budget / shown.len().max(1), compute_command_limit(shown, char_budget));
    for step in shown {
        let manual_note = if step.manual { "By hand: " } else { "" };
        blocks.add_text(&format!("{manual_note}{}", step.title), (step_budget / 3).max(120));
        is_complete &= blocks.add_code(&step.command, command_limit);
        let expiry = step.lasts_minutes.map_or("No expiry".into(), |minutes| {
            format!("Expires after {}", format_duration(SignedDuration::from_mins(minutes.into())))
        });
        blocks.add_context(&format!("{expiry} · {}", format_undo(step)), (step_budget / 3).max(120));
    }
    if shown.len() < proposal.steps.len() {
        blocks.add_context(&format!("… and {} more steps", proposal.steps.len() - shown.len()), 100);
    }
    is_complete
}

/// The character limit of each command, after short commands yield their unused share of `char_budget`.
fn compute_command_limit(steps: &[Step], char_budget: usize) -> usize {
    let step_budget = char_budget / steps.len().max(1);
    let short: Vec<_> = steps.iter().map(|step| step.command.chars().count()).filter(|it| *it <= step_budget).collect();
    step_budget.max((char_budget - short.iter().sum::<usize>()) / (steps.len() - short.len()).max(1))
}

fn format_undo(step: &Step) -> String {
    match &step.undo {
        Some(undo) => format!("Undo: {undo}"),
        None if step.impact == Impact::None => "Changes nothing".into(),
        None => "Cannot be undone".into(),
    }
}

/// The dialog's text is truncated, so the warning precedes the titles.
fn format_confirmation(proposal: &Proposal) -> String {
    let is_irreversible = proposal.steps.iter().any(|step| step.undo.is_none() && step.impact != Impact::None);
    let warning = if is_irreversible { "This cannot be fully undone.\n" } else { "" };
    let titles: Vec<_> = proposal.steps.iter().map(|step| step.title.as_str()).collect();
    let undo: Vec<_> = proposal.steps.iter().filter(|step| step.undo.is_some()).map(format_undo).collect();
    format!("{warning}{}\n{}", titles.join("\n"), undo.join("\n"))
}

fn add_outcome(blocks: &mut BlockBuilder, incident: &Incident, proposal: &Proposal) -> &'static str {
    let id = proposal.id;
    let actions: Vec<_> = incident.actions.iter().filter(|action| action.proposal == id).collect();
    let any = |status| actions.iter().any(|action| action.status == status);
    let (icon, verdict) = match proposal.status {
        ProposalStatus::Rejected => ("🚫", "rejected"),
        ProposalStatus::Withdrawn => ("↩️", "withdrawn"),
        ProposalStatus::Expired => ("⌛", "expired"),
        _ if any(ActionStatus::Unknown) => ("❓", "has an unknown outcome"),
        _ if any(ActionStatus::Failed) || any(ActionStatus::Reverted) => ("❌", "did not succeed"),
        _ if actions.is_empty() || any(ActionStatus::Running) => ("⏳", "in progress"),
        _ if any(ActionStatus::Succeeded) => ("✅", "done"),
        _ => ("↩️", "undone"),
    };
    blocks.add_trusted_text(&format!("{icon} *{id} {verdict}* · {}", proposal.deliberation.stage));
    if actions.is_empty() {
        blocks.add_text(&proposal.title, 300);
    }
    let mut history: Vec<_> = proposal.decisions.iter().map(format_decision).collect();
    let subject = id.to_string();
    let withdrawal = |event: &&Event| event.kind == EventKind::Withdrawn && event.subject.as_ref() == Some(&subject);
    if proposal.status == ProposalStatus::Withdrawn {
        history.extend(incident.timeline.iter().rfind(withdrawal).map(|event| event.text.clone()));
    } else if proposal.status == ProposalStatus::Approved && history.is_empty() {
        history.push("Allowed by policy".into());
    }
    if !history.is_empty() {
        blocks.add_context(&history.join(" · "), 500);
    }
    let (pending, rest): (Vec<&Action>, Vec<&Action>) =
        actions.iter().partition(|action| action.is_pending_manual_step());
    blocks.add_lines("", rest.iter().map(|action| format_result(action)), 8, 340);
    for action in pending.iter().take(MAX_STEPS) {
        add_manual_step(blocks, action, MAX_REPLY_COMMAND_CHARS / pending.len().min(MAX_STEPS));
    }
    let undo =
        build_undo_button("Undo", ChangeScope::Proposal(id), actions.iter().copied().filter(|action| action.in_force));
    blocks.add_buttons(
        undo.into_iter().chain((!actions.is_empty()).then(|| build_button("Details", ActionPayload::Details(id)))),
    );
    verdict
}

fn format_decision(decision: &Decision) -> String {
    let verb = if decision.approved { "Approved" } else { "Rejected" };
    let reason = decision.reason.iter().filter(|reason| !reason.is_empty()).map(|reason| format!(": {reason}"));
    format!("{verb} by {}, {}{}", format_actor(&decision.by), format_time(decision.at), reason.collect::<String>())
}

fn format_result(action: &Action) -> String {
    let until = action.expires.filter(|_| action.in_force).map(|time| format!(" until {}", format_time(time)));
    let result = if action.result.is_empty() { String::new() } else { format!(". {}", action.result) };
    format_bullet(format!("{}: {}{}{result}", action.step.title, action.status, until.unwrap_or_default()))
}

pub fn add_manual_step(blocks: &mut BlockBuilder, action: &Action, char_budget: usize) {
    blocks.add_text(&format!("By hand: {}", action.step.title), 200);
    let is_complete = blocks.add_code(&action.step.command, char_budget);
    let details = (!is_complete).then(|| build_button("Details", ActionPayload::Details(action.proposal)));
    blocks.add_buttons(
        [build_button("Mark done", ActionPayload::MarkDone(action.id)).with_primary_style()].into_iter().chain(details),
    );
}

pub fn build_undo_button<'a>(
    label: &str,
    changes: ChangeScope,
    in_force: impl Iterator<Item = &'a Action>,
) -> Option<Button> {
    let titles: Vec<_> =
        in_force.filter(|action| action.step.undo.is_some()).map(|action| format_bullet(&action.step.title)).collect();
    let consequence = format!("This takes back {}:\n{}", titles.len(), titles.join("\n"));
    (!titles.is_empty()).then(|| {
        build_button(label, ActionPayload::Undo(changes))
            .with_danger_style()
            .with_confirmation("Undo these changes?", &consequence)
    })
}
