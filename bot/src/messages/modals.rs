//! Modals.

use serde_json::{Value, json};
use stair_api::*;

use super::blocks::{BlockBuilder, build_plain_text};
use super::text::sanitize_line;
use super::{MessageRenderer, format_bullet, format_candidate, proposal};
use crate::action_payload::ActionPayload;

/// The block id and action id of a modal's only input.
pub const INPUT_ID: &str = "field";
const MAX_STEPS: usize = 20;
const MAX_COMMAND_CHARS: usize = 40_000;
const MAX_ALTERNATIVES: usize = 10;

impl MessageRenderer<'_> {
    /// The initial modal. One that needs the incident is updated afterwards, since the trigger id expires in 3 seconds.
    pub fn render_initial_modal(self, payload: ActionPayload) -> Value {
        let example = "For example: 203.0.113.9 is hostile. Do not restart nginx.";
        match payload {
            ActionPayload::Feedback(id) => {
                self.render_text_input_modal(payload, &format!("Feedback on {id}"), "What should Stair know?", example)
            }
            ActionPayload::Answer(id) => {
                self.render_text_input_modal(payload, &format!("Answer {id}"), "Your answer", example)
            }
            ActionPayload::Open => self.render_text_input_modal(
                payload,
                "Open an incident",
                "Alerts or log lines",
                "Paste them as they are.",
            ),
            _ => self.render_notice_modal("Loading…"),
        }
    }

    pub fn render_incident_modal(self, payload: ActionPayload, incident: &Incident) -> Value {
        let proposal = |id| incident.get_proposal(id).ok();
        let modal = match payload {
            ActionPayload::Details(id) => proposal(id).map(|proposal| self.render_details_modal(proposal)),
            ActionPayload::Alternatives(id) => proposal(id).map(|proposal| self.render_alternatives_modal(proposal)),
            _ => None,
        };
        modal.unwrap_or_else(|| self.render_notice_modal("That proposal does not exist."))
    }

    pub fn render_notice_modal(self, text: &str) -> Value {
        let mut blocks = self.create_block_builder();
        blocks.add_text(text, 1000);
        build_modal("Stair", blocks)
    }

    fn render_text_input_modal(self, payload: ActionPayload, title: &str, label: &str, placeholder: &str) -> Value {
        let input = json!({ "type": "plain_text_input", "multiline": true, "placeholder": build_plain_text(placeholder.into()) });
        self.render_input_modal(payload, title, self.create_block_builder(), label, input)
    }

    fn render_input_modal(
        self,
        payload: ActionPayload,
        title: &str,
        mut blocks: BlockBuilder,
        label: &str,
        mut input: Value,
    ) -> Value {
        input["action_id"] = INPUT_ID.into();
        blocks.list.push(
            json!({ "type": "input", "block_id": INPUT_ID, "label": build_plain_text(label.into()), "element": input }),
        );
        let mut modal = build_modal(title, blocks);
        modal["submit"] = build_plain_text("Send".into());
        modal["private_metadata"] = payload.to_value(self.issuer).into();
        modal
    }

    fn render_details_modal(self, proposal: &Proposal) -> Value {
        let mut blocks = self.create_block_builder();
        if !proposal::add_steps(&mut blocks, proposal, MAX_STEPS, MAX_COMMAND_CHARS) {
            blocks.add_context(
                &format!("⚠️ Too long for Slack. `stair show {}` has all of it.", proposal.id.incident),
                100,
            );
        }
        blocks.add_lines("Why", proposal.steps.iter().map(|step| format_bullet(&step.reason)), 9, 300);
        blocks.add_lines("Evidence", proposal.grounds.iter().map(|ground| format_bullet(&ground.text)), 9, 300);
        blocks.add_lines("From experience", proposal.deliberation.experience.iter().map(format_bullet), 9, 300);
        build_modal(&proposal.id.to_string(), blocks)
    }

    fn render_alternatives_modal(self, proposal: &Proposal) -> Value {
        if proposal.status != ProposalStatus::Waiting {
            return self.render_notice_modal(&format!("{} is already {}.", proposal.id, proposal.status));
        }
        let calls = |steps: &[Step]| steps.iter().map(|step| step.call.clone()).collect::<Vec<_>>();
        let candidates = proposal.deliberation.candidates.iter().enumerate();
        let alternatives = candidates
            .filter(|(_, candidate)| !candidate.steps.is_empty() && calls(&candidate.steps) != calls(&proposal.steps));
        let option = |(index, candidate): (usize, &Candidate)| {
            json!({
                "text": build_plain_text(sanitize_line(&candidate.title, 75)),
                "description": build_plain_text(sanitize_line(&format_candidate(candidate), 75)),
                "value": index.to_string(),
            })
        };
        let options: Vec<_> = alternatives.take(MAX_ALTERNATIVES).map(option).collect();
        if options.is_empty() {
            return self.render_notice_modal("Stair sees no other way to do this. Feedback can rule this one out.");
        }
        let mut blocks = self.create_block_builder();
        blocks.add_text(&format!("Proposed: {}", proposal.title), 500);
        blocks.add_context("What you pick becomes a new proposal, which needs its own approval.", 100);
        let input = json!({ "type": "radio_buttons", "options": options });
        self.render_input_modal(
            ActionPayload::Alternatives(proposal.id),
            "Alternatives",
            blocks,
            "Propose instead",
            input,
        )
    }
}

fn build_modal(title: &str, blocks: BlockBuilder) -> Value {
    json!({ "type": "modal", "callback_id": "stair", "title": build_plain_text(sanitize_line(title, 24)), "close": build_plain_text("Close".into()), "blocks": blocks.list })
}
