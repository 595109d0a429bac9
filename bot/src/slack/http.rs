//! Events, clicks and commands over signed HTTP.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use slack_morphism::signature_verifier::SlackEventSignatureVerifier as Verifier;
use tokio::time::timeout;

use crate::Bot;

/// Slack's own timeout is 3 seconds.
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

pub fn build_routes(bot: Arc<Bot>, signing_secret: &str) -> Router {
    Router::new().route("/slack/events", post(handle_request)).with_state((bot, Verifier::new(&signing_secret.into())))
}

async fn handle_request(State((bot, verifier)): State<(Arc<Bot>, Verifier)>, request: Request) -> Response {
    let headers = request.headers().clone();
    // The request is not yet authenticated, so a slow body must not hold the connection.
    let Ok(Ok(body)) = timeout(BODY_TIMEOUT, String::from_request(request, &())).await else {
        return (StatusCode::BAD_REQUEST, "the body is too large, too slow or not text").into_response();
    };
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (signature, timestamp) = (header(Verifier::SLACK_SIGNED_HASH_HEADER), header(Verifier::SLACK_SIGNED_TIMESTAMP));
    if verifier.verify(signature, &body, timestamp).is_err() {
        tracing::warn!("refused a request to /slack/events with a wrong or stale signature");
        return (StatusCode::UNAUTHORIZED, "the signature is wrong, or more than 5 minutes off").into_response();
    }
    let Ok(payload) = parse_payload(&body) else {
        return (StatusCode::BAD_REQUEST, "the payload is not JSON").into_response();
    };
    if payload["type"] == "url_verification" {
        return Json(json!({ "challenge": payload["challenge"] })).into_response();
    }
    match bot.handle_payload(&payload).await {
        Ok(Some(response)) => Json(response).into_response(),
        Ok(None) => StatusCode::OK.into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

/// An event is JSON, a click is a form with JSON in it, and a command is a form.
fn parse_payload(body: &str) -> serde_json::Result<Value> {
    if body.trim_start().starts_with('{') {
        return serde_json::from_str(body);
    }
    let form: Value = url::form_urlencoded::parse(body.as_bytes()).collect();
    form["payload"].as_str().map(serde_json::from_str).unwrap_or(Ok(form))
}
