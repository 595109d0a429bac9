//! The parent message of an incident's thread.

use stair_api::format::{format_count, format_label};
use stair_api::*;

use super::blocks::{BlockBuilder, build_button};
use super::text::sanitize_line;
use super::{Message, MessageRenderer, format_bullet, format_status, format_time, gaps, proposal, question};
use crate::action_payload::ActionPayload;

impl MessageRenderer<'_> {
    pub(super) fn render_thread_parent(self, incident: &Incident) -> Message {
        let IncidentSummary { id, title, status, severity, opened, .. } = &incident.summary;
        let mut blocks = self.create_block_builder();
        blocks.add_header(&format!("{id} · {title}"));
        let records = format_count(incident.records.read, "record");
        blocks.add_context(
            &format!("{} · {severity} severity · {records} · opened {}", format_status(*status), format_time(*opened)),
            200,
        );
        blocks.add_lines("What happened", incident.headlines.iter().map(format_bullet), 4, 220);
        gaps::add_summary(&mut blocks, incident);
        blocks.add_lines("Affected", format_affected_nodes(incident), 6, 100);
        blocks.add_context(&incident.stages.iter().map(format_stage).collect::<Vec<_>>().join("  "), 300);
        blocks.add_lines("", incident.notices.iter().map(|notice| format!("⚠️ {notice}")), 2, 200);
        if status.is_terminal() {
            blocks.add_lines("Left for people", incident.follow_ups.iter().map(format_bullet), 6, 250);
        } else {
            self.add_pending_decision(&mut blocks, incident);
        }
        add_controls(&mut blocks, incident);
        Message::new(format!("{id} ({severity}): {}. {}", sanitize_line(title, 200), format_status(*status)), blocks)
    }

    /// Adds the highest-priority pending decision.
    fn add_pending_decision(self, blocks: &mut BlockBuilder, incident: &Incident) {
        let (waiting, manual, open_question) = (
            incident.get_waiting_proposal(),
            incident.list_pending_manual_steps().next(),
            incident.list_open_questions().next(),
        );
        let count = waiting.iter().count()
            + incident.list_pending_manual_steps().count()
            + incident.list_open_questions().count();
        let count = count + incident.list_unaccepted_gaps().count();
        if count == 0 {
            return;
        }
        blocks.add_divider();
        if let Some(waiting) = waiting {
            self.add_approval_request(blocks, waiting, "", proposal::MAX_PARENT_COMMAND_CHARS);
        } else if let Some(manual) = manual {
            blocks.add_trusted_text(&format!("*To do by hand* · {}", manual.id));
            proposal::add_manual_step(blocks, manual, proposal::MAX_PARENT_COMMAND_CHARS);
        } else if let Some(open_question) = open_question {
            question::add_question(blocks, open_question, "");
        } else if let Some(gap) = incident.list_unaccepted_gaps().next() {
            gaps::add_acceptance(blocks, incident.summary.id, gap);
        }
        if count > 1 {
            blocks.add_context(&format!("{} more in the thread", count - 1), 100);
        }
        blocks.add_divider();
    }
}

fn format_affected_nodes(incident: &Incident) -> impl Iterator<Item = String> {
    let involved = |node: &&Node| node.kind != NodeKind::Defender && node.state >= Disposition::Suspected;
    incident.nodes.iter().filter(involved).map(|node| {
        let host_suffix = node.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        let state = node.handled.clone().unwrap_or_else(|| node.state.to_string());
        format_bullet(format!("{} {}{host_suffix} ({state})", format_label(node.class), node.name))
    })
}

fn format_stage(stage: &StageProgress) -> String {
    let icon = match stage.progress {
        Progress::Done => "✓",
        Progress::Active => "▸",
        Progress::Pending => "○",
        Progress::NotNeeded => "–",
    };
    format!("{icon}\u{a0}{}", stage.stage)
}

fn add_controls(blocks: &mut BlockBuilder, incident: &Incident) {
    let IncidentSummary { id, status, .. } = incident.summary;
    let mut buttons = Vec::new();
    if !status.is_terminal() {
        buttons.push(if status == Status::Paused {
            build_button("Resume", ActionPayload::Resume(id)).with_primary_style()
        } else {
            build_button("Pause", ActionPayload::Pause(id))
        });
        let consequence = "The incident is closed. Changes in force stay until they are undone.";
        buttons.push(
            build_button("False alarm", ActionPayload::FalseAlarm(id))
                .with_confirmation("Close as a false alarm?", consequence),
        );
    }
    buttons.extend(proposal::build_undo_button("Undo all", ChangeScope::All(id), incident.list_active_changes()));
    blocks.add_buttons(buttons);
}
