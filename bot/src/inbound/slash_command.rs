//! `/stair`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use stair_api::{IncidentId, Result};

use super::authorization::RequiredRole;
use super::{Sender, as_text};
use crate::Bot;
use crate::action_payload::ActionPayload;
use crate::messages::PARENT_KEY;
use crate::messages::text::unescape_text;
use crate::slack::web::call_with_retries;

/// Slack's own timeout is 3 seconds.
const RESPONSE_TIMEOUT: Duration = Duration::from_millis(2200);

impl Bot {
    pub(super) async fn handle_slash_command(self: &Arc<Self>, payload: &Value) -> Value {
        let name = payload["user_name"].as_str().map(String::from);
        let from = Sender { user: as_text(&payload["user_id"]).into(), name, thread: None };
        // The manifest asks for no markup in a command, so `<38>` in a pasted log is the log's own.
        let (line, trigger) = (unescape_text(as_text(&payload["text"])), as_text(&payload["trigger_id"]).to_owned());
        let bot = self.clone();
        let task = tokio::spawn(async move { bot.run_command(from, &line, &trigger).await });
        let mut response = match tokio::time::timeout(RESPONSE_TIMEOUT, task).await {
            Ok(Ok(Ok(response))) => response,
            Ok(Ok(Err(error))) => self.create_renderer().render_notice(&error.message),
            _ => self.create_renderer().render_notice(
                "Stair could not answer in time, and goes on with the command. Try /stair status shortly.",
            ),
        };
        response["response_type"] = "ephemeral".into();
        response
    }

    async fn run_command(self: &Arc<Self>, from: Sender, line: &str, trigger: &str) -> Result<Value> {
        let (verb, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let (verb, rest, renderer) = (verb.to_lowercase(), rest.trim(), self.create_renderer());
        // The command works in any channel, so every subcommand requires authorization.
        self.authorize_sender(&from, RequiredRole::ApproverOrLead).await?;
        Ok(match (verb.as_str(), rest) {
            ("list", _) => renderer.render_incident_list(self.call_engine(|engine| engine.list_incidents()).await?),
            ("status", "") => {
                let incidents = self.call_engine(|engine| engine.list_incidents()).await?;
                renderer.render_incident_list(
                    incidents.into_iter().filter(|incident| !incident.status.is_terminal()).collect(),
                )
            }
            ("open", "") => {
                self.spawn_open_modal(from, ActionPayload::Open, trigger);
                renderer.render_notice("Paste the alerts into the form.")
            }
            ("open", alerts) if alerts.parse::<IncidentId>().is_err() => {
                renderer.render_notice(&self.open_incident(&from, alerts.into()).await?)
            }
            ("status" | "open", id) => renderer.render_status(&*self.get_incident(id.parse()?).await?),
            ("report", id) if !id.is_empty() => renderer.render_notice(&self.send_report(from, id.parse()?).await?),
            _ => renderer.render_help(),
        })
    }

    async fn send_report(self: &Arc<Self>, from: Sender, id: IncidentId) -> Result<String> {
        let incident = self.get_incident(id).await?;
        let thread = self.store.list_messages(id)?.remove(PARENT_KEY).and_then(|root| root.ts);
        let bot = self.clone();
        self.spawn_task(async move {
            let shared = match call_with_retries(|| bot.upload_report(&incident)).await {
                Ok(file) => call_with_retries(|| bot.share_report(id, &file, thread.as_deref())).await,
                Err(failure) => Err(failure),
            };
            if let Err(failure) = shared {
                bot.log_failure("upload a report", &failure);
                bot.post_ephemeral(from, format!("The report of {id} could not be uploaded ({failure})."));
            }
        });
        Ok(format!("Uploading the report to the thread of {id}."))
    }
}
