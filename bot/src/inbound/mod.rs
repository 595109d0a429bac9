//! Inbound interactions. Each is stored, then acknowledged, then executed.

pub mod authorization;
mod dispatch;
mod slash_command;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use stair_api::Result;

use crate::Bot;
use crate::action_payload::ActionPayload;
use crate::interaction::{Interaction, Sender};
use crate::messages::modals::INPUT_ID;
use crate::messages::text::strip_markup;
use crate::slack::web::{ApiResult, call_with_retries};

impl Sender {
    fn from_payload(payload: &Value) -> Self {
        let (user, message) = (&payload["user"], &payload["message"]);
        let name = user["username"].as_str().or(user["name"].as_str()).map(String::from);
        let thread = message["thread_ts"].as_str().filter(|thread| message["ts"] != *thread).map(String::from);
        Self { user: as_text(&user["id"]).into(), name, thread }
    }
}

fn as_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Bot {
    /// Handles `payload` from either transport, and returns the body of its acknowledgement.
    pub(crate) async fn handle_payload(self: &Arc<Self>, payload: &Value) -> Result<Option<Value>> {
        let accepted = match as_text(&payload["type"]) {
            "block_actions" => self.handle_click(payload),
            "view_submission" => self.handle_submission(payload),
            "event_callback" if payload["event"]["type"] == "app_mention" => self.handle_mention(payload),
            _ if payload["command"].is_string() => return Ok(Some(self.handle_slash_command(payload).await)),
            _ => Ok(()),
        };
        accepted.map(|()| None).inspect_err(|error| tracing::error!(%error, "cannot store the Slack interaction"))
    }

    fn handle_click(self: &Arc<Self>, payload: &Value) -> Result<()> {
        let (from, action) = (Sender::from_payload(payload), &payload["actions"][0]);
        let trigger = as_text(&payload["trigger_id"]);
        let Some(action_payload) = ActionPayload::from_value(as_text(&action["value"]), &self.store.issuer) else {
            self.post_ephemeral(from, "This card belongs to another Stair workspace, so nothing was done.".into());
            return Ok(());
        };
        if action_payload.opens_modal() {
            self.spawn_open_modal(from, action_payload, trigger);
            return Ok(());
        }
        let id = format!("{}/{trigger}/{}/{}", from.user, as_text(&action["action_ts"]), as_text(&action["value"]));
        self.enqueue_interaction(id, from, action_payload, String::new())
    }

    fn handle_submission(self: &Arc<Self>, payload: &Value) -> Result<()> {
        let (from, view) = (Sender::from_payload(payload), &payload["view"]);
        let Some(action_payload) = ActionPayload::from_value(as_text(&view["private_metadata"]), &self.store.issuer)
        else {
            return Ok(());
        };
        let field = &view["state"]["values"][INPUT_ID][INPUT_ID];
        let input_value = field["value"].as_str().unwrap_or(as_text(&field["selected_option"]["value"]));
        self.enqueue_interaction(
            format!("{}/{}/{input_value}", from.user, as_text(&view["id"])),
            from,
            action_payload,
            input_value.into(),
        )
    }

    fn handle_mention(self: &Arc<Self>, payload: &Value) -> Result<()> {
        let event = &payload["event"];
        if event["bot_id"].is_string() || event["channel"] != self.slack.channel.0 {
            return Ok(());
        }
        let thread = event["thread_ts"].as_str();
        let from = Sender { user: as_text(&event["user"]).into(), name: None, thread: thread.map(String::from) };
        let (incident, feedback_text) =
            (self.store.find_incident_by_thread(thread.unwrap_or_default())?, strip_markup(as_text(&event["text"])));
        match incident.filter(|_| !feedback_text.is_empty()) {
            Some(incident) => self.enqueue_interaction(
                as_text(&payload["event_id"]).into(),
                from,
                ActionPayload::Reply(incident),
                feedback_text,
            )?,
            None => self.post_ephemeral(
                from,
                "Mention me in an incident's thread with what I should know, or try /stair.".into(),
            ),
        }
        Ok(())
    }

    fn enqueue_interaction(
        self: &Arc<Self>,
        identity: String,
        from: Sender,
        action_payload: ActionPayload,
        text: String,
    ) -> Result<()> {
        let id = format!("slack-{}", hex::encode(&Sha256::digest(identity)[..16]));
        let interaction = Interaction { id, received: Timestamp::now(), from, press: action_payload, text };
        if self.store.insert_interaction(&interaction)? {
            self.counters.count_interaction();
            self.spawn_task(self.clone().execute_interaction(interaction));
        }
        Ok(())
    }

    /// Anyone may open a modal, since it shows no more than the channel does. Its submission is authorized.
    fn spawn_open_modal(self: &Arc<Self>, from: Sender, action_payload: ActionPayload, trigger: &str) {
        let (bot, open_arguments) = (
            self.clone(),
            json!({ "trigger_id": trigger, "view": self.create_renderer().render_initial_modal(action_payload) }),
        );
        self.spawn_task(async move {
            if let Err(failure) = bot.open_modal(action_payload, &open_arguments).await {
                bot.log_failure("open a modal", &failure);
                bot.post_ephemeral(from, format!("The form did not open ({failure}). Please try again."));
            }
        });
    }

    async fn open_modal(&self, action_payload: ActionPayload, open_arguments: &Value) -> ApiResult<()> {
        let opened = self.web.post("views.open", open_arguments).await?;
        if let ActionPayload::Alternatives(id) | ActionPayload::Details(id) = action_payload {
            let view = match self.get_incident(id.incident).await {
                Ok(incident) => self.create_renderer().render_incident_modal(action_payload, &incident),
                Err(error) => self.create_renderer().render_notice_modal(&error.message),
            };
            let update_arguments = json!({ "view_id": opened["view"]["id"], "view": view });
            call_with_retries(|| self.web.post("views.update", &update_arguments)).await?;
        }
        Ok(())
    }

    /// Posts `notice` as an ephemeral message.
    fn post_ephemeral(self: &Arc<Self>, to: Sender, notice: String) {
        let mut message = self.create_renderer().render_notice(&notice);
        message["channel"] = self.slack.channel.0.as_str().into();
        message["user"] = to.user.into();
        if let Some(thread) = to.thread {
            message["thread_ts"] = thread.into();
        }
        let bot = self.clone();
        self.spawn_task(async move {
            if let Err(failure) = call_with_retries(|| bot.web.post("chat.postEphemeral", &message)).await {
                bot.log_failure("post an ephemeral message", &failure);
            }
        });
    }
}
