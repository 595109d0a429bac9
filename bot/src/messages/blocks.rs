//! Block Kit builders. Untrusted text goes only into plain text or a code block; `mrkdwn` is for trusted text and ids.

use serde_json::{Value, json};

use super::text::{sanitize_line, sanitize_lines, split_escaped, truncate_escaped};
use crate::action_payload::ActionPayload;

const MAX_SECTION_LENGTH: usize = 2900;
const MAX_BUTTON_LABEL_LENGTH: usize = 75;
const MAX_CONFIRMATION_LENGTH: usize = 300;

pub fn build_plain_text(escaped: String) -> Value {
    json!({ "type": "plain_text", "text": if escaped.trim().is_empty() { "-".into() } else { escaped }, "emoji": false })
}

fn build_mrkdwn(trusted_text: &str) -> Value {
    json!({ "type": "mrkdwn", "text": trusted_text, "verbatim": true })
}

pub struct Button {
    label: String,
    payload: ActionPayload,
    style: Option<&'static str>,
    confirmation: Option<(&'static str, String)>,
}

pub fn build_button(label: &str, payload: ActionPayload) -> Button {
    Button { label: sanitize_line(label, MAX_BUTTON_LABEL_LENGTH), payload, style: None, confirmation: None }
}

impl Button {
    pub fn with_primary_style(self) -> Self {
        Self { style: Some("primary"), ..self }
    }

    pub fn with_danger_style(self) -> Self {
        Self { style: Some("danger"), ..self }
    }

    /// Slack asks `question` before it sends the click.
    pub fn with_confirmation(self, question: &'static str, consequence: &str) -> Self {
        Self {
            confirmation: Some((question, truncate_escaped(&sanitize_lines(consequence), MAX_CONFIRMATION_LENGTH))),
            ..self
        }
    }

    fn render(self, position: usize, issuer: &str) -> Value {
        let name: &str = self.payload.into();
        let mut button = json!({
            "type": "button",
            "action_id": format!("{name}_{position}"),
            "text": build_plain_text(self.label.clone()),
            "value": self.payload.to_value(issuer),
        });
        if let Some(style) = self.style {
            button["style"] = style.into();
        }
        if let Some((question, consequence)) = self.confirmation {
            button["confirm"] = json!({
                "title": build_plain_text(question.into()),
                "text": build_plain_text(consequence),
                "confirm": build_plain_text(truncate_escaped(&self.label, 30)),
                "deny": build_plain_text("Cancel".into()),
            });
        }
        button
    }
}

pub struct BlockBuilder<'a> {
    issuer: &'a str,
    pub list: Vec<Value>,
}

impl<'a> BlockBuilder<'a> {
    pub fn new(issuer: &'a str) -> Self {
        Self { issuer, list: Vec::new() }
    }

    pub fn add_header(&mut self, text: &str) {
        self.list.push(json!({ "type": "header", "text": build_plain_text(sanitize_line(text, 150)) }));
    }

    pub fn add_divider(&mut self) {
        self.list.push(json!({ "type": "divider" }));
    }

    pub fn add_trusted_text(&mut self, trusted_text: &str) {
        self.add_section(build_mrkdwn(trusted_text));
    }

    pub fn add_text(&mut self, text: &str, limit: usize) {
        self.add_section(build_plain_text(sanitize_line(text, limit.min(MAX_SECTION_LENGTH))));
    }

    /// Adds a context block of at most `limit` characters.
    pub fn add_context(&mut self, text: &str, limit: usize) {
        self.list
            .push(json!({ "type": "context", "elements": [build_plain_text(sanitize_line(text, limit.min(2000)))] }));
    }

    /// Adds the first `max_count` of `lines`, each truncated to `width`, and a count of the rest. Adds nothing if
    /// empty.
    pub fn add_lines(
        &mut self,
        heading: &str,
        lines: impl IntoIterator<Item = impl AsRef<str>>,
        max_count: usize,
        width: usize,
    ) {
        let mut lines = lines.into_iter();
        let mut shown: Vec<_> =
            lines.by_ref().take(max_count).map(|line| sanitize_line(line.as_ref(), width)).collect();
        if shown.is_empty() {
            return;
        }
        shown.extend(Some(lines.count()).filter(|rest| *rest > 0).map(|rest| format!("… and {rest} more")));
        if !heading.is_empty() {
            self.list.push(json!({ "type": "context", "elements": [build_mrkdwn(&format!("*{heading}*"))] }));
        }
        self.add_section(build_plain_text(truncate_escaped(&shown.join("\n"), MAX_SECTION_LENGTH)));
    }

    /// Returns whether `code` fitted within `limit`.
    pub fn add_code(&mut self, code: &str, limit: usize) -> bool {
        let escaped = sanitize_lines(code.trim());
        let shown = truncate_escaped(&escaped, limit);
        let mut rest = shown.as_str();
        while !rest.is_empty() {
            let part;
            (part, rest) = split_escaped(rest, MAX_SECTION_LENGTH);
            self.add_trusted_text(&format!("```\n{part}\n```"));
        }
        shown == escaped
    }

    pub fn add_buttons(&mut self, buttons: impl IntoIterator<Item = Button>) {
        let elements: Vec<_> =
            buttons.into_iter().enumerate().map(|(index, button)| button.render(index, self.issuer)).collect();
        if !elements.is_empty() {
            self.list.push(json!({ "type": "actions", "elements": elements }));
        }
    }

    fn add_section(&mut self, text: Value) {
        self.list.push(json!({ "type": "section", "text": text }));
    }
}
