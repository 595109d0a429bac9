//! The payloads that Slack sends for user interactions.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use crate::limits::as_array;
use crate::{BOT_USER, CHANNEL, FakeSlack, Message, TEAM};

fn build_user(user: &str) -> Value {
    json!({ "id": user, "username": user.to_lowercase(), "team_id": TEAM })
}

impl FakeSlack {
    /// A click on the button `label` of `message`, which may be an outdated version.
    pub fn build_click_payload(&self, user: &str, message: &Message, label: &str) -> Value {
        let mut action = message
            .find_button(label)
            .unwrap_or_else(|| panic!("no button {label:?} in\n{}", message.get_full_text()))
            .clone();
        let row =
            as_array(&message.0["blocks"]).iter().find(|block| as_array(&block["elements"]).contains(&action)).unwrap();
        let mut workspace = self.shared.lock();
        (action["block_id"], action["action_ts"]) = (row["block_id"].clone(), workspace.generate_ts().into());
        json!({
            "type": "block_actions", "api_app_id": "A0APP", "team": { "id": TEAM }, "user": build_user(user),
            "container": { "type": "message", "message_ts": message.get_ts(), "channel_id": CHANNEL },
            "channel": { "id": CHANNEL }, "message": message.0, "trigger_id": workspace.issue_trigger_id(), "actions": [action],
        })
    }

    /// The submission of `view` with `input_value`: a text, or the value of an option.
    pub fn build_submission_payload(&self, user: &str, view: &Value, input_value: &str) -> Value {
        let input =
            as_array(&view["blocks"]).iter().find(|block| block["type"] == "input").expect("the form has an input");
        let element = &input["element"];
        let state = match as_array(&element["options"]).iter().find(|option| option["value"] == input_value) {
            Some(option) => json!({ "type": element["type"], "selected_option": option }),
            None => json!({ "type": element["type"], "value": input_value }),
        };
        let (block, action) = (input["block_id"].as_str().unwrap(), element["action_id"].as_str().unwrap());
        let mut view = view.clone();
        view["state"] = json!({ "values": { block: { action: state } } });
        json!({ "type": "view_submission", "team": { "id": TEAM }, "user": build_user(user), "view": view })
    }

    pub fn build_mention_payload(&self, user: &str, thread: &Message, text: &str) -> Value {
        let mut workspace = self.shared.lock();
        let event = json!({
            "type": "app_mention", "user": user, "text": format!("<@{BOT_USER}> {}", escape_text(text)),
            "channel": CHANNEL, "ts": workspace.generate_ts(), "thread_ts": thread.get_ts(),
        });
        json!({ "type": "event_callback", "team_id": TEAM, "event_id": workspace.generate_id("Ev"), "event": event })
    }

    pub fn build_command_payload(&self, user: &str, text: &str) -> Value {
        json!({
            "command": "/stair", "text": escape_text(text), "team_id": TEAM, "channel_id": CHANNEL,
            "user_id": user, "user_name": user.to_lowercase(), "trigger_id": self.shared.lock().issue_trigger_id(),
        })
    }
}

fn escape_text(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub(crate) fn get_envelope_type(payload: &Value) -> &'static str {
    match payload["type"].as_str() {
        Some("event_callback" | "url_verification") => "events_api",
        Some(_) => "interactive",
        None => "slash_commands",
    }
}

/// The content type and body of `payload` as an HTTP request.
pub fn encode_http_body(payload: &Value) -> (&'static str, String) {
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    match get_envelope_type(payload) {
        "events_api" => return ("application/json", payload.to_string()),
        "interactive" => form.append_pair("payload", &payload.to_string()),
        _ => {
            form.extend_pairs(payload.as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())))
        }
    };
    ("application/x-www-form-urlencoded", form.finish())
}

pub fn compute_signature(secret: &str, timestamp: u64, body: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(format!("v0:{timestamp}:{body}"));
    format!("v0={}", hex::encode(mac.finalize().into_bytes()))
}
