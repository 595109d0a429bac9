//! The Web API.

use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::limits::{as_array, check_message, check_view};
use crate::workspace::{Fault, Message, Workspace};
use crate::{APP_TOKEN, BOT_TOKEN, BOT_USER, CHANNEL, SharedWorkspace, TEAM};

const MANIFEST: &str = include_str!("../../slack-manifest.json");
const TRIGGER_TTL: Duration = Duration::from_secs(3);
/// Slack may return fewer messages than requested, so the fake always does.
const PAGE_SIZE: usize = 3;

/// The method, the scope that it needs, and how many calls it allows in how many seconds.
const METHODS: &[(&str, &str, usize, u64)] = &[
    ("apps.connections.open", "", 60, 60),
    ("auth.test", "", 100, 60),
    ("chat.postEphemeral", "chat:write", 100, 60),
    ("chat.postMessage", "chat:write", 3, 2),
    ("chat.update", "chat:write", 50, 60),
    ("conversations.history", "channels:history", 50, 60),
    ("conversations.replies", "channels:history", 50, 60),
    ("files.completeUploadExternal", "files:write", 100, 60),
    ("files.getUploadURLExternal", "files:write", 100, 60),
    ("usergroups.users.list", "usergroups:read", 20, 60),
    ("views.open", "", 100, 60),
    ("views.update", "", 100, 60),
];

/// Slack's error code, and the protocol violation that caused it, if any.
struct ApiError(&'static str, Option<String>);

fn map_violation(code: &'static str) -> impl Fn(String) -> ApiError {
    move |rule| ApiError(code, Some(rule))
}

pub fn build_routes(shared: SharedWorkspace) -> Router {
    Router::new()
        .route("/api/{method}", any(handle_api_call))
        .route("/upload/{file}", post(handle_upload))
        .with_state(shared)
}

async fn handle_api_call(
    State(shared): State<SharedWorkspace>,
    Path(method): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let arguments = if header(header::CONTENT_TYPE).starts_with("application/json") && !body.is_empty() {
        serde_json::from_slice(&body).unwrap_or_default()
    } else {
        let query = query.unwrap_or_default();
        url::form_urlencoded::parse(query.as_bytes()).chain(url::form_urlencoded::parse(&body)).collect()
    };
    let response = shared.lock().handle_request(&method, header(header::AUTHORIZATION), arguments);
    match response {
        Some(response) => response,
        None => std::future::pending().await,
    }
}

async fn handle_upload(
    State(shared): State<SharedWorkspace>,
    Path(file): Path<String>,
    body: Bytes,
) -> (StatusCode, String) {
    let mut workspace = shared.lock();
    match workspace.files.get_mut(&file) {
        Some((length, content)) if *length == body.len() => *content = Some(body.into()),
        _ => return (StatusCode::BAD_REQUEST, "unknown file, or not the announced length".into()),
    }
    (StatusCode::OK, "OK".into())
}

fn build_rate_limit_response(seconds: u64) -> Response {
    let body = Json(json!({ "ok": false, "error": "ratelimited" }));
    (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, seconds.to_string())], body).into_response()
}

fn as_text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Workspace {
    fn handle_request(&mut self, method: &str, authorization: &str, arguments: Value) -> Option<Response> {
        if self.is_down {
            return Some((StatusCode::SERVICE_UNAVAILABLE, "<html>Slack is down</html>").into_response());
        }
        if let Some(rule) = self.check_rate_limit(method) {
            self.violations.push(format!("{method}: {rule}"));
            return Some(build_rate_limit_response(1));
        }
        let fault = self.faults.get_mut(method).and_then(|faults| faults.pop_front());
        if let Some(Fault::RateLimit(seconds)) = fault {
            self.rate_limited_until.insert(method.into(), Instant::now() + Duration::from_secs(seconds));
            return Some(build_rate_limit_response(seconds));
        }
        self.calls.push((method.into(), Instant::now()));
        let response_body =
            match authorize_call(method, authorization).and_then(|()| self.execute_method(method, arguments)) {
                Ok(mut response_body) => {
                    response_body["ok"] = true.into();
                    response_body
                }
                Err(ApiError(code, rule)) => {
                    self.violations.extend(rule.map(|rule| format!("{method}: {rule}")));
                    json!({ "ok": false, "error": code })
                }
            };
        match fault {
            Some(Fault::NoResponse) => None,
            Some(_) => Some(StatusCode::GATEWAY_TIMEOUT.into_response()),
            None => Some(Json(response_body).into_response()),
        }
    }

    fn check_rate_limit(&self, method: &str) -> Option<String> {
        if self.rate_limited_until.get(method).is_some_and(|until| *until > Instant::now()) {
            return Some("called before Retry-After had passed".into());
        }
        let (.., limit, seconds) = METHODS.iter().find(|(name, ..)| *name == method)?;
        let recent = self.calls.iter().rev().take_while(|(_, at)| at.elapsed().as_secs() < *seconds);
        (recent.filter(|(called, _)| called == method).count() >= *limit)
            .then(|| format!("over {limit} calls in {seconds} s"))
    }

    fn execute_method(&mut self, method: &str, arguments: Value) -> Result<Value, ApiError> {
        if (method.starts_with("chat.") || method.starts_with("conversations.")) && arguments["channel"] != CHANNEL {
            return Err(ApiError("channel_not_found", None));
        }
        if method.starts_with("chat.") {
            check_message(&arguments).map_err(map_violation("invalid_blocks"))?;
            self.accepted_payloads.push(arguments.clone());
        } else if method.starts_with("views.") {
            check_view(&arguments["view"]).map_err(map_violation("invalid_arguments"))?;
            self.accepted_payloads.push(arguments["view"].clone());
        }
        match method {
            "auth.test" => Ok(json!({ "team_id": TEAM, "user_id": BOT_USER, "bot_id": "B0BOT" })),
            "apps.connections.open" => {
                let ticket = self.generate_id("ticket");
                self.tickets.insert(ticket.clone());
                Ok(json!({ "url": format!("{}/link/?ticket={ticket}", self.socket_url) }))
            }
            "chat.postMessage" => {
                if arguments["unfurl_links"] != false || arguments["unfurl_media"] != false {
                    self.violations.push("a message lets Slack fetch its links".into());
                }
                self.post_message(arguments)
            }
            "chat.postEphemeral" => {
                self.ephemerals.push(Message(arguments));
                Ok(json!({ "message_ts": self.generate_ts() }))
            }
            "chat.update" => self.update_message(&arguments),
            "conversations.history" | "conversations.replies" => Ok(self.get_history_page(&arguments)),
            "usergroups.users.list" => {
                let users =
                    self.groups.get(as_text(&arguments["usergroup"])).ok_or(ApiError("no_such_subteam", None))?;
                Ok(json!({ "users": users }))
            }
            "views.open" => {
                let issued = self.triggers.remove(as_text(&arguments["trigger_id"]));
                let issued =
                    issued.ok_or_else(|| map_violation("exchanged_trigger_id")("a trigger was used twice".into()))?;
                if issued.elapsed() > TRIGGER_TTL {
                    return Err(map_violation("expired_trigger_id")("a trigger was used after 3 s".into()));
                }
                let mut view = arguments["view"].clone();
                view["id"] = self.generate_id("V").into();
                self.views.push(view.clone());
                Ok(json!({ "view": view }))
            }
            "views.update" => {
                let view = self.views.iter_mut().find(|view| view["id"] == arguments["view_id"]);
                let view = view.ok_or_else(|| map_violation("not_found")("no such view".into()))?;
                *view = arguments["view"].clone();
                view["id"] = arguments["view_id"].clone();
                Ok(json!({ "view": view }))
            }
            "files.getUploadURLExternal" => {
                let length = as_text(&arguments["length"])
                    .parse()
                    .map_err(|_| map_violation("invalid_arguments")("no length".into()))?;
                let file = self.generate_id("F");
                self.files.insert(file.clone(), (length, None));
                Ok(json!({ "file_id": file, "upload_url": self.api_url.replace("/api", &format!("/upload/{file}")) }))
            }
            _ => self.share_file(&arguments),
        }
    }

    fn post_message(&mut self, mut message: Value) -> Result<Value, ApiError> {
        let is_root = |ts| self.messages.iter().any(|known| known.get_ts() == ts && known.get_thread_ts().is_none());
        if message["thread_ts"].as_str().is_some_and(|ts| !is_root(ts)) {
            return Err(map_violation("thread_not_found")("thread_ts is not that of a thread's first message".into()));
        }
        (message["type"], message["user"], message["ts"]) =
            ("message".into(), BOT_USER.into(), self.generate_ts().into());
        self.messages.push(Message(message.clone()));
        Ok(json!({ "channel": CHANNEL, "ts": message["ts"], "message": message }))
    }

    fn update_message(&mut self, arguments: &Value) -> Result<Value, ApiError> {
        let message = self.messages.iter_mut().find(|message| arguments["ts"] == message.get_ts());
        let Message(message) = message.ok_or(ApiError("message_not_found", None))?;
        let old = as_array(&message["blocks"]);
        let reuses_id = |new: &Value| {
            old.iter().any(|old| !new["block_id"].is_null() && old["block_id"] == new["block_id"] && old != new)
        };
        if as_array(&arguments["blocks"]).iter().any(reuses_id) {
            self.violations.push("an edited block kept its block_id".into());
        }
        (message["text"], message["blocks"]) = (arguments["text"].clone(), arguments["blocks"].clone());
        Ok(json!({ "channel": CHANNEL, "ts": message["ts"], "text": message["text"] }))
    }

    fn get_history_page(&self, arguments: &Value) -> Value {
        let (thread, oldest) = (arguments["ts"].as_str(), as_text(&arguments["oldest"]));
        let belongs = |message: &&Message| {
            (message.get_thread_ts() == thread || Some(message.get_ts()) == thread) && message.get_ts() > oldest
        };
        let mut all: Vec<_> = self.messages.iter().filter(belongs).map(|message| &message.0).collect();
        if thread.is_none() {
            all.reverse();
        }
        let start = as_text(&arguments["cursor"]).parse().unwrap_or(0).min(all.len());
        let end = all.len().min(start + PAGE_SIZE);
        let next = if end < all.len() { end.to_string() } else { String::new() };
        json!({ "messages": all[start..end], "has_more": end < all.len(), "response_metadata": { "next_cursor": next } })
    }

    fn share_file(&mut self, arguments: &Value) -> Result<Value, ApiError> {
        let files = arguments["files"]
            .as_str()
            .map_or(arguments["files"].clone(), |json| serde_json::from_str(json).unwrap_or_default());
        let content = self.files.remove(as_text(&files[0]["id"])).and_then(|(_, content)| content);
        let content = content
            .ok_or_else(|| map_violation("file_not_found")("the file was not uploaded, or is shared already".into()))?;
        if arguments["channel_id"] != CHANNEL {
            return Err(ApiError("channel_not_found", None));
        }
        let file = json!({ "id": files[0]["id"], "title": files[0]["title"], "plain_text": String::from_utf8_lossy(&content) });
        self.post_message(json!({ "files": [file], "thread_ts": arguments["thread_ts"] }))?;
        Ok(json!({ "files": files }))
    }
}

/// The bot has the scopes that the app's manifest asks for, and no others.
fn authorize_call(method: &str, authorization: &str) -> Result<(), ApiError> {
    let (_, scope, ..) = METHODS
        .iter()
        .find(|(name, ..)| *name == method)
        .ok_or_else(|| map_violation("unknown_method")("unknown".into()))?;
    let expected_token = if method == "apps.connections.open" { APP_TOKEN } else { BOT_TOKEN };
    if authorization.strip_prefix("Bearer ") != Some(expected_token) {
        return Err(ApiError("invalid_auth", None));
    }
    let manifest: Value = serde_json::from_str(MANIFEST).unwrap();
    let granted =
        scope.is_empty() || as_array(&manifest["oauth_config"]["scopes"]["bot"]).iter().any(|granted| granted == scope);
    if granted { Ok(()) } else { Err(map_violation("missing_scope")(format!("the manifest lacks {scope}"))) }
}
