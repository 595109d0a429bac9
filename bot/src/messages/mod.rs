//! An incident as Slack messages. Everything here is a function of the view.

mod blocks;
pub mod ephemeral;
mod gaps;
pub mod modals;
mod proposal;
mod question;
mod status_update;
#[cfg(test)]
mod tests;
pub mod text;
mod thread_parent;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use stair_api::format::format_duration;
use stair_api::*;
use stair_config::{Slack, SlackMember};

use self::blocks::BlockBuilder;
use self::text::sanitize_line;
use crate::store::PostedMessage;

pub const PARENT_KEY: &str = "root";
/// More would exceed the length limit of the text that contains them.
const MAX_MENTIONS: usize = 20;

/// The rendering inputs other than the incident.
#[derive(Clone, Copy)]
pub struct MessageRenderer<'a> {
    pub slack: &'a Slack,
    /// The workspace id that each button's value carries.
    pub issuer: &'a str,
}

pub struct Message {
    /// For notifications. Already escaped.
    pub text: String,
    pub blocks: Vec<Value>,
    /// A reply that shows in the channel too.
    pub broadcast: bool,
}

/// A message that the thread should hold.
pub struct MessageDraft {
    pub key: String,
    pub message: Message,
    /// The cursor of the last event that the message reports, or 0.
    pub last_cursor: u64,
}

impl Message {
    fn new(text: String, blocks: BlockBuilder) -> Self {
        Self { text, blocks: blocks.list, broadcast: false }
    }

    pub fn compute_hash(&self) -> String {
        hex::encode(&Sha256::digest(json!([self.text, self.blocks]).to_string())[..8])
    }

    /// Slack requires new block ids with each edit. They start with `marker`, which identifies an unconfirmed post.
    pub fn build_blocks_with_ids(&self, marker: &str) -> Vec<Value> {
        let (mut blocks, hash) = (self.blocks.clone(), self.compute_hash());
        for (position, block) in blocks.iter_mut().enumerate() {
            block["block_id"] = format!("{marker}{hash}.{position}").into();
        }
        blocks
    }
}

impl<'a> MessageRenderer<'a> {
    /// The parent message, followed by the replies in posting order.
    pub fn render_thread(
        self,
        incident: &Incident,
        posted: &BTreeMap<String, PostedMessage>,
        now: Timestamp,
    ) -> Vec<MessageDraft> {
        let draft = |key: String, message| MessageDraft { key, message, last_cursor: 0 };
        let mut replies = Vec::new();
        let reported_cursor = posted.values().map(|message| message.last_cursor).max().unwrap_or(0);
        replies.extend(self.render_status_update(incident, reported_cursor, now));
        for proposal in &incident.proposals {
            let key = proposal.id.to_string();
            if proposal::needs_message(proposal) || posted.contains_key(&key) {
                replies.push((proposal.created, draft(key, self.render_proposal(incident, proposal))));
            }
        }
        for question in &incident.questions {
            let key = question.id.to_string();
            if question.open || posted.contains_key(&key) {
                replies.push((question.asked, draft(key, self.render_question(question))));
            }
        }
        for (index, note) in incident.notes.iter().enumerate() {
            replies.push((note.at, draft(format!("note-{index}"), self.render_note(incident, index))));
        }
        if !incident.coverage_gaps.is_empty() || posted.contains_key(gaps::MESSAGE_KEY) {
            replies.push((incident.summary.updated, draft(gaps::MESSAGE_KEY.into(), self.build_gap_message(incident))));
        }
        for (id, title, due) in self.list_pending_decisions(incident) {
            let key = format!("{id}-escalated");
            if due <= now && !posted.contains_key(&key) {
                replies.push((due, draft(key, self.render_escalation(&id, title))));
            }
        }
        replies.sort_by_key(|(at, _)| *at);
        std::iter::once(draft(PARENT_KEY.into(), self.render_thread_parent(incident)))
            .chain(replies.into_iter().map(|(_, draft)| draft))
            .collect()
    }

    /// The next time after `now` at which the thread changes without an event.
    pub fn find_next_deadline(self, incident: &Incident, now: Timestamp) -> Option<Timestamp> {
        let escalations = self.list_pending_decisions(incident).into_iter().map(|(.., due)| due);
        let expiries = incident.list_active_changes().filter_map(|action| action.expires);
        let proposal_expiry = incident.get_waiting_proposal().map(|proposal| proposal.expires);
        let batch_deadline = status_update::is_working(incident).then(|| now + status_update::BATCH_WINDOW);
        escalations
            .chain(expiries)
            .chain(proposal_expiry)
            .chain(batch_deadline)
            .filter(|deadline| *deadline > now)
            .min()
    }

    /// The id, title and escalation time of the pending proposal or question.
    fn list_pending_decisions(self, incident: &Incident) -> Vec<(String, &str, Timestamp)> {
        if incident.summary.status == Status::Paused || incident.summary.status.is_terminal() {
            return Vec::new();
        }
        let timeout = self.get_escalation_timeout();
        let proposal =
            incident.get_waiting_proposal().map(|it| (it.id.to_string(), it.title.as_str(), it.created + timeout));
        let question =
            incident.list_open_questions().next().map(|it| (it.id.to_string(), it.text.as_str(), it.asked + timeout));
        proposal.or(question).into_iter().collect()
    }

    fn render_escalation(self, id: &str, title: &str) -> Message {
        let timeout_text = format_duration(self.get_escalation_timeout());
        let heading = format!("{}{id} is still unanswered after {timeout_text}.", format_mentions(self.get_leads()));
        let mut blocks = self.create_block_builder();
        blocks.add_trusted_text(&format!("⏰ {heading}"));
        blocks.add_text(title, 300);
        Message { broadcast: true, ..Message::new(format!("{heading} {}", sanitize_line(title, 200)), blocks) }
    }

    fn get_escalation_timeout(self) -> SignedDuration {
        SignedDuration::from_secs(self.slack.escalate_after_seconds.into())
    }

    pub fn get_leads(self) -> &'a [SlackMember] {
        if self.slack.leads.is_empty() { &self.slack.approvers } else { &self.slack.leads }
    }

    fn create_block_builder(self) -> BlockBuilder<'a> {
        BlockBuilder::new(self.issuer)
    }
}

/// Each is followed by a space.
fn format_mentions(members: &[SlackMember]) -> String {
    let mention = |member: &SlackMember| match member {
        SlackMember::User(id) => format!("<@{id}> "),
        SlackMember::Group(id) => format!("<!subteam^{id}> "),
    };
    members.iter().take(MAX_MENTIONS).map(mention).collect()
}

fn format_time(time: Timestamp) -> String {
    time.strftime("%-d %b %H:%M UTC").to_string()
}

fn format_bullet(text: impl std::fmt::Display) -> String {
    format!("• {text}")
}

fn format_actor(actor: &Actor) -> String {
    match actor.via {
        Channel::Stair => actor.name.clone(),
        Channel::Slack => format!("{} in Slack", actor.name),
        Channel::Editor => format!("{} in an editor", actor.name),
        Channel::Cli => format!("{} at the command line", actor.name),
        Channel::Api => format!("{} through the API", actor.name),
    }
}

fn format_status(status: Status) -> &'static str {
    match status {
        Status::Open => "🔵 Planning",
        Status::Running => "🔵 Working",
        Status::Waiting => "🟠 Needs a decision",
        Status::Paused => "⏸ Paused",
        Status::Recovered => "🟢 Recovered",
        Status::Quiet => "⚪ No change needed",
        Status::FalseAlarm => "⚪ False alarm",
        Status::Closed => "⚪ Closed",
    }
}

fn format_consistency(deliberation: &PlanEvaluation) -> String {
    let PlanEvaluation { consistency, threshold, reasoner, .. } = deliberation;
    let relation = if consistency <= threshold { "is not above" } else { "is above" };
    let calibration = if deliberation.calibrated { "calibrated" } else { "uncalibrated" };
    format!(
        "Consistency λ {consistency:.2} {relation} the threshold γ {threshold:.2} ({calibration}) · {reasoner} reasoner"
    )
}

fn format_candidate(candidate: &Candidate) -> String {
    let objections = candidate.objections.iter().map(|objection| format!("; {objection}")).collect::<String>();
    format!("lookahead {:.1}, chosen {}×{objections}", candidate.lookahead, candidate.votes)
}
