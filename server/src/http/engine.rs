//! Views and commands.

use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use stair_api::{Capability, IncidentSummary, Outcome, Request, RequestId};

use super::{Caller, HttpError, JsonResult, SharedState};
use crate::wire::Submission;
use crate::{Role, spawn_engine_call};

pub async fn list_incidents(State(app): SharedState) -> JsonResult<Vec<IncidentSummary>> {
    Ok(Json(spawn_engine_call(&app.engine, |engine| engine.list_incidents()).await?))
}

/// A view can be megabytes, so it is also encoded off the runtime.
pub async fn get_incident(State(app): SharedState, Path(id): Path<String>) -> Result<Response, HttpError> {
    Ok(spawn_engine_call(&app.engine, move |engine| Ok(Json(engine.get_incident(id.parse()?)?).into_response()))
        .await?)
}

pub async fn list_capabilities(State(app): SharedState) -> JsonResult<Vec<Capability>> {
    Ok(Json(spawn_engine_call(&app.engine, |engine| engine.list_capabilities()).await?))
}

/// The command runs to completion even if the caller disconnects.
pub async fn submit_request(
    State(app): SharedState,
    Extension(caller): Extension<Caller>,
    submission: Result<Json<Submission>, JsonRejection>,
) -> JsonResult<Outcome> {
    let Json(Submission { id, actor, command }) = submission?;
    let is_lead = caller.principal.role == Role::Lead;
    let request = Request {
        id: caller.scope_request_id(&id),
        actor: caller.to_actor(actor.map(|actor| actor.via)),
        command,
        is_lead,
    };
    Ok(Json(spawn_engine_call(&app.engine, move |engine| engine.submit_request(request)).await?))
}

pub async fn cancel_request(
    State(app): SharedState,
    Extension(caller): Extension<Caller>,
    id: Result<Json<RequestId>, JsonRejection>,
) -> JsonResult<()> {
    let id = caller.scope_request_id(&id?.0);
    Ok(Json(spawn_engine_call(&app.engine, move |engine| engine.cancel_request(&id)).await?))
}
