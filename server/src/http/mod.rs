//! The HTTP API.

mod alerts;
mod auth;
pub mod connections;
mod engine;
mod error;
mod events;
mod evidence;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use serde_json::{Value, json};
use stair_api::{Engine, ErrorKind};
use stair_bot::Bot;
use stair_engine::LocalEngine;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::auth::Caller;
use self::error::{HttpError, JsonResult};
use crate::ingest_queue::IngestQueue;
use crate::metrics::Metrics;
use crate::{Principal, TokenStore, spawn_engine_call};

pub struct AppState {
    pub engine: Arc<dyn Engine>,
    /// For checks of the storage, which are not part of `Engine`.
    pub local_engine: Arc<LocalEngine>,
    pub tokens: TokenStore,
    pub ingest_queue: IngestQueue,
    pub metrics: Metrics,
    /// The cursor of the newest event.
    pub cursor: watch::Receiver<u64>,
    pub bot: Option<Arc<Bot>>,
    pub spool_directory: PathBuf,
    pub stop: CancellationToken,
}

type SharedState = State<Arc<AppState>>;

pub fn build_routes(app: AppState, slack: Router) -> Router {
    let app = Arc::new(app);
    let for_responders = Router::new()
        .route("/v1/incidents", get(engine::list_incidents))
        .route("/v1/incidents/{id}", get(engine::get_incident))
        .route("/v1/capabilities", get(engine::list_capabilities))
        .route("/v1/requests", post(engine::submit_request))
        .route("/v1/cancellations", post(engine::cancel_request))
        .route("/v1/evidence", post(evidence::upload_evidence))
        .route("/v1/evidence/{sha256}", get(evidence::download_evidence))
        .route("/v1/cursor", get(events::get_cursor))
        .route("/v1/events", get(events::poll_events))
        .route("/v1/events/stream", get(events::stream_events))
        .route_layer(middleware::from_fn(auth::require_responder));
    Router::new()
        .route("/v1/alerts", post(alerts::receive_alerts))
        .route("/v1/token", get(get_principal))
        .route("/metrics", get(get_metrics))
        .merge(for_responders)
        .route_layer(middleware::from_fn_with_state(app.clone(), auth::require_token))
        .route("/health", get(check_health))
        .with_state(app.clone())
        .merge(slack)
        .method_not_allowed_fallback(async |method: Method| {
            HttpError(StatusCode::METHOD_NOT_ALLOWED, ErrorKind::Invalid.error(format!("this path takes no {method}")))
        })
        .fallback(async || HttpError::from(ErrorKind::NotFound.error("Stair has no such path")))
        .layer(middleware::from_fn_with_state(app, record_request))
}

async fn record_request(State(app): SharedState, route: Option<MatchedPath>, request: Request, next: Next) -> Response {
    let (started, method) = (Instant::now(), request.method().clone());
    let response = next.run(request).await;
    let (route, status) = (route.as_ref().map_or("other", MatchedPath::as_str), response.status().as_u16());
    app.metrics.count_request(route, status);
    tracing::debug!(%method, route, status, took = ?started.elapsed(), "answered");
    response
}

/// Healthy means that an alert would be stored and planned. The cause is only logged, since the caller has no token.
async fn check_health(State(app): SharedState) -> Result<Json<Value>, HttpError> {
    let refuse = |message: &str, error: &dyn std::fmt::Display| {
        tracing::error!(%error, "the health check failed: {message}");
        ErrorKind::Unreachable.error(message)
    };
    app.cursor.has_changed().map_err(|error| refuse("events are no longer followed", &error))?;
    let cursor = *app.cursor.borrow();
    let read = spawn_engine_call(&app.local_engine, move |engine| engine.list_events(cursor, Duration::ZERO)).await;
    read.map_err(|error| refuse("the database cannot be read", &error))?;
    let write = spawn_engine_call(&app.local_engine, |engine| engine.check_storage(0)).await;
    write.map_err(|error| refuse("the database cannot be written", &error))?;
    Ok(Json(json!({ "status": "ok" })))
}

async fn get_principal(Extension(caller): Extension<Caller>) -> JsonResult<Principal> {
    Ok(Json(caller.principal))
}

async fn get_metrics(State(app): SharedState) -> Result<impl IntoResponse, HttpError> {
    let incidents = spawn_engine_call(&app.engine, |engine| engine.list_incidents()).await?;
    let text = app.metrics.render(&incidents, app.bot.as_ref().map(|bot| bot.get_metrics()));
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
