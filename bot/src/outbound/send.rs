//! The API calls that update a thread. Slack has no idempotency key, so a post is recorded before it is sent, and one
//! whose response was lost is searched for in the channel before it is retried.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use stair_api::*;

use super::rate_limiter::RateLimitClass;
use crate::Bot;
use crate::messages::text::defang_text;
use crate::messages::{MessageDraft, PARENT_KEY};
use crate::slack::web::{ApiError, ApiResult, get_string_field};
use crate::store::PostedMessage;

/// How far our clock may be ahead of Slack's.
const CLOCK_SKEW_SECONDS: i64 = 300;
const MAX_PAGES: usize = 10;

pub enum ThreadOperation {
    Find(String, PostedMessage),
    Post(MessageDraft),
    Edit(MessageDraft, PostedMessage),
    Report(String),
}

impl ThreadOperation {
    pub fn get_key(&self) -> &str {
        match self {
            Self::Find(key, _) | Self::Report(key) => key,
            Self::Post(draft) | Self::Edit(draft, _) => &draft.key,
        }
    }

    pub fn get_rate_limit_class(&self) -> RateLimitClass {
        if matches!(self, Self::Edit(..)) { RateLimitClass::Edit } else { RateLimitClass::Post }
    }
}

/// The view is defanged and not the Markdown, so that the report's own links still work.
fn render_defanged_report(incident: &Incident) -> Result<String> {
    let defanged =
        redaction::map_strings(incident, |_, text| Some(defang_text(text)).filter(|defanged| defanged != text))?;
    Ok(stair_report::render_markdown(defanged.as_ref().unwrap_or(incident)))
}

impl Bot {
    /// In execution order.
    pub(super) fn list_operations(
        &self,
        incident: &Incident,
        posted: &BTreeMap<String, PostedMessage>,
        now: Timestamp,
    ) -> Vec<ThreadOperation> {
        let unconfirmed = posted.iter().filter(|(_, message)| message.ts.is_none());
        let mut jobs: Vec<_> =
            unconfirmed.map(|(key, message)| ThreadOperation::Find(key.clone(), message.clone())).collect();
        let announced = posted.get(PARENT_KEY).is_some_and(|root| root.ts.is_some());
        for draft in self.create_renderer().render_thread(incident, posted, now) {
            match posted.get(&draft.key) {
                None if announced || draft.key == PARENT_KEY => jobs.push(ThreadOperation::Post(draft)),
                Some(sent) if sent.ts.is_some() && sent.hash != draft.message.compute_hash() => {
                    jobs.push(ThreadOperation::Edit(draft, sent.clone()))
                }
                _ => {}
            }
        }
        // An incident that was reopened and changed something more gets a new report.
        let changes = incident.actions.iter().filter(|action| action.step.impact != Impact::None).count();
        let (report, status) = (format!("report-{changes}"), incident.summary.status);
        if announced && status.is_terminal() && status != Status::Quiet && !posted.contains_key(&report) {
            jobs.push(ThreadOperation::Report(report));
        }
        jobs
    }

    /// The outer error is our own database's, and the inner one Slack's.
    pub(super) async fn execute_operation(
        &self,
        incident: &Arc<Incident>,
        thread: Option<&str>,
        job: ThreadOperation,
    ) -> Result<ApiResult<()>> {
        let (id, channel) = (incident.summary.id, &self.slack.channel.0);
        let intent = |hash, marker, through| PostedMessage {
            ts: None,
            hash,
            marker,
            last_cursor: through,
            attempted_at: Timestamp::now().as_second(),
        };
        match job {
            ThreadOperation::Post(MessageDraft { key, message, last_cursor: through }) => {
                let intent = intent(message.compute_hash(), format!("{}.{id}.{key}.", self.store.issuer), through);
                let mut arguments = json!({
                    "channel": channel, "text": message.text, "blocks": message.build_blocks_with_ids(&intent.marker),
                    "parse": "none", "unfurl_links": false, "unfurl_media": false,
                });
                if let Some(thread) = thread {
                    arguments["thread_ts"] = thread.into();
                    arguments["reply_broadcast"] = message.broadcast.into();
                }
                let post = async {
                    Ok(get_string_field(&self.web.post("chat.postMessage", &arguments).await?, "ts")?.to_owned())
                };
                self.post_with_intent(id, &key, intent, post).await
            }
            ThreadOperation::Report(key) => match self.upload_report(incident).await {
                Ok(file) => {
                    let share = async { self.share_report(id, &file, thread).await.map(|()| file.clone()) };
                    self.post_with_intent(id, &key, intent(String::new(), file.clone(), 0), share).await
                }
                Err(failure) => Ok(Err(failure)),
            },
            ThreadOperation::Edit(MessageDraft { key, message, .. }, sent) => {
                let blocks = message.build_blocks_with_ids(&sent.marker);
                let arguments = json!({ "channel": channel, "ts": sent.ts, "text": message.text, "blocks": blocks, "parse": "none" });
                // Until Slack confirms, the message may show either version.
                self.store.save_message(id, &key, &PostedMessage { hash: String::new(), ..sent.clone() })?;
                match self.web.post("chat.update", &arguments).await {
                    Ok(_) => self
                        .store
                        .save_message(id, &key, &PostedMessage { hash: message.compute_hash(), ..sent })
                        .map(Ok),
                    Err(ApiError::Rejected(code)) if code == "message_not_found" => {
                        self.store.delete_message(id, &key).map(Ok)
                    }
                    Err(failure) => Ok(Err(failure)),
                }
            }
            ThreadOperation::Find(key, intent) => match self.find_posted_message(&intent, thread).await {
                Ok(Some(ts)) => self.store.save_message(id, &key, &PostedMessage { ts: Some(ts), ..intent }).map(Ok),
                // Without the scope to read the channel, a duplicate is better than a missing message.
                Ok(None) | Err(ApiError::Rejected(_)) => self.store.delete_message(id, &key).map(Ok),
                Err(failure) => Ok(Err(failure)),
            },
        }
    }

    async fn post_with_intent(
        &self,
        id: IncidentId,
        key: &str,
        intent: PostedMessage,
        call: impl Future<Output = ApiResult<String>>,
    ) -> Result<ApiResult<()>> {
        self.store.save_message(id, key, &intent)?;
        let result = call.await;
        match &result {
            Ok(ts) => self.store.save_message(id, key, &PostedMessage { ts: Some(ts.clone()), ..intent })?,
            Err(ApiError::NoResponse(_)) => {}
            Err(_) => self.store.delete_message(id, key)?,
        }
        Ok(result.map(drop))
    }

    /// The `ts` of the message, if it reached the thread or, with no thread, the channel.
    async fn find_posted_message(&self, intent: &PostedMessage, thread: Option<&str>) -> ApiResult<Option<String>> {
        let has_marker = |message: &&Value| {
            let ids = [&message["blocks"][0]["block_id"], &message["files"][0]["id"]];
            ids.iter().any(|id| id.as_str().is_some_and(|id| id.starts_with(&intent.marker)))
        };
        let method = if thread.is_some() { "conversations.replies" } else { "conversations.history" };
        let (oldest, mut cursor) = ((intent.attempted_at - CLOCK_SKEW_SECONDS).to_string(), None::<String>);
        for _ in 0..MAX_PAGES {
            let mut arguments = vec![("channel", self.slack.channel.0.as_str()), ("oldest", &oldest), ("limit", "200")];
            arguments.extend(thread.map(|thread| ("ts", thread)));
            arguments.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let page = self.web.get(method, &arguments).await?;
            if let Some(message) = page["messages"].as_array().into_iter().flatten().find(has_marker) {
                return Ok(Some(get_string_field(message, "ts")?.into()));
            }
            cursor =
                page["response_metadata"]["next_cursor"].as_str().filter(|next| !next.is_empty()).map(String::from);
            if cursor.is_none() {
                return Ok(None);
            }
        }
        tracing::warn!(
            "stopped searching for message {} after {MAX_PAGES} pages; it may be posted twice",
            intent.marker
        );
        Ok(None)
    }

    pub(crate) async fn upload_report(&self, incident: &Arc<Incident>) -> ApiResult<String> {
        let (name, incident) = (format!("{}.md", incident.summary.id), incident.clone());
        let report = self.call_engine(move |_| render_defanged_report(&incident)).await;
        self.web.upload_file(&name, report.map_err(|error| ApiError::Rejected(error.message))?.as_bytes()).await
    }

    pub(crate) async fn share_report(&self, id: IncidentId, file: &str, thread: Option<&str>) -> ApiResult<()> {
        self.web.share_file(file, &format!("Report of {id}"), &self.slack.channel.0, thread).await.map(drop)
    }
}
