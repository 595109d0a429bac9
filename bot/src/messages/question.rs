//! An abstention, and the feedback that answers it.

use stair_api::*;

use super::blocks::{BlockBuilder, Button, build_button};
use super::text::sanitize_line;
use super::{
    Message, MessageRenderer, format_actor, format_bullet, format_candidate, format_consistency, format_mentions,
    format_time,
};
use crate::action_payload::ActionPayload;

const MAX_CHOICES: usize = 4;

impl MessageRenderer<'_> {
    pub(super) fn render_question(self, question: &Question) -> Message {
        let mut blocks = self.create_block_builder();
        let (id, text) = (question.id, sanitize_line(&question.text, 200));
        if question.open {
            let mention_text = format_mentions(self.get_leads());
            add_question(&mut blocks, question, &mention_text);
            return Message::new(format!("{mention_text}Stair abstains and asks {id}: {text}"), blocks);
        }
        blocks.add_trusted_text(&format!(
            "☑️ *{id} settled* · {}",
            question.settled.map(format_time).unwrap_or_default()
        ));
        blocks.add_text(&question.text, 600);
        blocks.add_context(&format_consistency(&question.deliberation), 200);
        Message::new(format!("{id} settled: {text}"), blocks)
    }

    pub(super) fn render_note(self, incident: &Incident, index: usize) -> Message {
        let note = &incident.notes[index];
        let mut blocks = self.create_block_builder();
        blocks.add_context(&format!("💬 Feedback from {}", format_actor(&note.by)), 200);
        blocks.add_text(&note.text, 1000);
        blocks.add_lines("Understood", note.understood.iter().map(format_bullet), 6, 200);
        blocks.add_lines("What it changed", note.consequences.iter().map(format_bullet), 6, 250);
        blocks.add_lines("Not understood, and kept as a note", note.not_understood.iter().map(format_bullet), 4, 200);
        if index + 1 == incident.notes.len() {
            blocks.add_buttons(build_choice_buttons(&note.choices, |choice| {
                ActionPayload::Clarify(incident.summary.id, index, choice)
            }));
        }
        Message::new(format!("Feedback from {}", sanitize_line(&format_actor(&note.by), 200)), blocks)
    }
}

pub fn add_question(blocks: &mut BlockBuilder, question: &Question, mention_text: &str) {
    let Question { id, deliberation, .. } = question;
    blocks.add_trusted_text(&format!(
        "{mention_text}*Stair abstains and needs an answer* · {id} · {}",
        deliberation.stage
    ));
    blocks.add_text(&question.text, 600);
    blocks.add_lines("Evidence", question.grounds.iter().map(|ground| format_bullet(&ground.text)), 4, 200);
    let candidates =
        deliberation.candidates.iter().map(|it| format_bullet(format!("{} ({})", it.title, format_candidate(it))));
    blocks.add_lines("Competing candidates", candidates, 4, 240);
    blocks.add_context(&format_consistency(deliberation), 200);
    blocks.add_lines("What would settle it", &question.check, 1, 400);
    let free_text_button = build_button("Answer in words", ActionPayload::Answer(*id));
    blocks.add_buttons(
        build_choice_buttons(&question.choices, |choice| ActionPayload::Choice(*id, choice)).chain([free_text_button]),
    );
}

fn build_choice_buttons(choices: &[Choice], payload: impl Fn(usize) -> ActionPayload) -> impl Iterator<Item = Button> {
    let shown = choices.iter().take(MAX_CHOICES).enumerate();
    shown.map(move |(index, choice)| {
        build_button(&choice.label, payload(index)).with_confirmation("Tell Stair this?", &choice.say)
    })
}
