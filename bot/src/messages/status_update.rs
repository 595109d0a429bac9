//! Stage changes and results since the last such reply, as one reply.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use stair_api::*;

use super::text::sanitize_line;
use super::{Message, MessageDraft, MessageRenderer, format_actor};

const MAX_LINES: usize = 12;
/// While no decision is pending, updates are batched for up to this long.
pub const BATCH_WINDOW: SignedDuration = SignedDuration::from_secs(10);

pub fn is_working(incident: &Incident) -> bool {
    let needs_no_approval = incident.get_waiting_proposal().is_some_and(|proposal| proposal.approvals_needed == 0);
    matches!(incident.summary.status, Status::Open | Status::Running) || needs_no_approval
}

impl MessageRenderer<'_> {
    /// Reports the events after `reported_cursor`. New alerts are omitted, since the parent message counts them.
    pub(super) fn render_status_update(
        self,
        incident: &Incident,
        reported_cursor: u64,
        now: Timestamp,
    ) -> Option<(Timestamp, MessageDraft)> {
        let actions: HashMap<_, _> = incident.actions.iter().map(|action| (action.id.to_string(), action)).collect();
        let stages: HashMap<_, _> =
            incident.proposals.iter().map(|it| (it.id.to_string(), it.deliberation.stage)).collect();
        let mut stage = None;
        let mut items = Vec::new();
        for event in &incident.timeline {
            let action = event.subject.as_ref().and_then(|subject| actions.get(subject));
            let line = match (event.kind, action) {
                (EventKind::Proposed, _) => match event.subject.as_ref().and_then(|subject| stages.get(subject)) {
                    Some(next) if stage.replace(next) != Some(next) => format!("▸ Stage: {next}"),
                    _ => continue,
                },
                // The proposal's own reply reports a successful change.
                (EventKind::ActionFinished, Some(action)) if is_plain_success(action, event) => continue,
                (EventKind::ActionFinished, _) => format!("• {}", event.text),
                (EventKind::Undone | EventKind::StatusChanged, _) if event.by.via == Channel::Stair => {
                    format!("• {}", event.text)
                }
                (EventKind::Undone | EventKind::StatusChanged, _) => {
                    format!("• {} ({})", event.text, format_actor(&event.by))
                }
                _ => continue,
            };
            if event.cursor > reported_cursor {
                items.push((event, line));
            }
        }
        let (first, (last, newest)) = (items.first()?.0, items.last()?);
        let only_first_stage = reported_cursor == 0 && items.len() == 1 && first.kind == EventKind::Proposed;
        if only_first_stage || is_working(incident) && now < first.at + BATCH_WINDOW {
            return None;
        }
        let omitted_count = items.len().saturating_sub(MAX_LINES);
        let mut blocks = self.create_block_builder();
        if omitted_count > 0 {
            blocks.add_context(&format!("{omitted_count} earlier updates are in the report"), 100);
        }
        blocks.add_lines("", items[omitted_count..].iter().map(|(_, line)| line), MAX_LINES, 235);
        let message = Message::new(format!("{} {}", incident.summary.id, sanitize_line(newest, 200)), blocks);
        // Sorts before a proposal that was created just before its event.
        Some((
            first.at - SignedDuration::from_secs(1),
            MessageDraft { key: format!("news-{}", last.cursor), message, last_cursor: last.cursor },
        ))
    }
}

/// A later event about a finished action, such as an undo that failed, is not its success.
fn is_plain_success(action: &Action, event: &Event) -> bool {
    action.step.impact != Impact::None
        && matches!(action.status, ActionStatus::Succeeded | ActionStatus::Undone)
        && event.text.starts_with(&action.step.title)
}
