//! Ephemeral replies, which only the requesting user sees.

use serde_json::{Value, json};
use stair_api::*;

use super::text::sanitize_line;
use super::{Message, MessageRenderer, format_status};

const MAX_LISTED_INCIDENTS: usize = 20;

impl MessageRenderer<'_> {
    pub fn render_status(self, incident: &Incident) -> Value {
        build_ephemeral_body(self.render_thread_parent(incident))
    }

    pub fn render_notice(self, text: &str) -> Value {
        let mut blocks = self.create_block_builder();
        blocks.add_text(text, 2900);
        build_ephemeral_body(Message::new(sanitize_line(text, 300), blocks))
    }

    /// Sorts waiting incidents first and ended ones last.
    pub fn render_incident_list(self, mut incidents: Vec<IncidentSummary>) -> Value {
        incidents
            .sort_by_key(|it| (it.status.is_terminal(), it.status != Status::Waiting, std::cmp::Reverse(it.severity)));
        let count = |predicate: &dyn Fn(Status) -> bool| incidents.iter().filter(|it| predicate(it.status)).count();
        let (open, waiting) = (count(&|status| !status.is_terminal()), count(&|status| status == Status::Waiting));
        let summary = format!("{open} open, of which {waiting} waiting for a decision");
        let line =
            |it: &IncidentSummary| format!("{} · {} · {} · {}", it.id, format_status(it.status), it.severity, it.title);
        let mut blocks = self.create_block_builder();
        blocks.add_trusted_text(&format!("*{summary}*"));
        blocks.add_lines("", incidents.iter().map(line), MAX_LISTED_INCIDENTS, 135);
        build_ephemeral_body(Message::new(summary, blocks))
    }

    pub fn render_help(self) -> Value {
        let mut blocks = self.create_block_builder();
        blocks.add_trusted_text(
            "`/stair status` or `/stair status INC-1`: the open incidents, or one incident's card\n\
             `/stair list`: all incidents\n\
             `/stair open`: open an incident from alerts or log lines that you paste\n\
             `/stair report INC-1`: upload the report to the incident's thread",
        );
        build_ephemeral_body(Message::new("/stair status, list, open or report".into(), blocks))
    }
}

fn build_ephemeral_body(message: Message) -> Value {
    json!({ "text": message.text, "blocks": message.blocks })
}
