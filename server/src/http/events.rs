//! The event log from any cursor, by long polling or as server-sent events.

use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::{Extension, Json};
use futures::{StreamExt, stream};
use stair_api::{ErrorKind, Event, Result};

use super::{AppState, Caller, HttpError, JsonResult, SharedState};
use crate::spawn_engine_call;
use crate::wire::{EventsQuery, MAX_WAIT_MS};

type EventsQueryResult = std::result::Result<Query<EventsQuery>, QueryRejection>;

pub async fn get_cursor(State(app): SharedState) -> JsonResult<u64> {
    Ok(Json(spawn_engine_call(&app.engine, |engine| engine.get_cursor()).await?))
}

pub async fn poll_events(
    State(app): SharedState,
    Extension(caller): Extension<Caller>,
    query: EventsQueryResult,
) -> JsonResult<Vec<Event>> {
    let Query(EventsQuery { after, wait_ms }) = query?;
    Ok(Json(wait_for_events(&app, &caller, after, wait_ms).await?))
}

pub async fn stream_events(
    State(app): SharedState,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    query: EventsQueryResult,
) -> std::result::Result<impl IntoResponse, HttpError> {
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    let pages = stream::unfold((app, caller, resumed.unwrap_or(query?.after)), async |(app, caller, after)| {
        let page = wait_for_events(&app, &caller, after, MAX_WAIT_MS).await;
        let page =
            page.inspect_err(|error| tracing::warn!(reader = ?caller.principal.name, %error, "an event stream ended"));
        let events = page.ok().filter(|_| !app.stop.is_cancelled())?;
        let after = events.last().map_or(after, |event| event.cursor);
        Some((stream::iter(events), (app, caller, after)))
    });
    let events = pages.flatten().map(|event| sse::Event::default().id(event.cursor.to_string()).json_data(event));
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}

/// Waits without blocking a thread, and fails if the token was revoked in the meantime.
async fn wait_for_events(app: &AppState, caller: &Caller, after: u64, wait_ms: u64) -> Result<Vec<Event>> {
    let (mut cursor, wait) = (app.cursor.clone(), Duration::from_millis(wait_ms.min(MAX_WAIT_MS)));
    let new_event = async { drop(cursor.wait_for(|newest| *newest > after).await) };
    if wait_ms > 0 {
        app.stop.run_until_cancelled(tokio::time::timeout(wait, new_event)).await;
    }
    app.tokens.find_principal(&caller.token)?.ok_or_else(|| ErrorKind::Forbidden.error("the token was revoked"))?;
    spawn_engine_call(&app.engine, move |engine| engine.list_events(after, Duration::ZERO)).await
}
