//! `POST /v1/alerts`.

use std::time::{Duration, Instant};

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use futures::StreamExt;
use serde::Serialize;
use stair_api::{ErrorKind, IncidentId, IngestProblem, IngestResult, RecordCounts};

use super::{Caller, HttpError, JsonResult, SharedState};
use crate::ingest_queue::MAX_DELIVERY_BYTES;
use crate::spawn_engine_call;

const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// Tells a source which incidents received its alerts, and nothing else about them.
#[derive(Serialize)]
pub struct Receipt {
    records: RecordCounts,
    incidents: Vec<IncidentAssignment>,
    problems: Vec<IngestProblem>,
}

#[derive(Serialize)]
struct IncidentAssignment {
    id: IncidentId,
    opened: bool,
    /// The incident already had this exact content, so it was not counted again.
    repeated: bool,
}

pub async fn receive_alerts(
    State(app): SharedState,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> JsonResult<Receipt> {
    let content_length = body.size_hint().lower();
    if content_length > MAX_DELIVERY_BYTES as u64 {
        return Err(build_size_error(MAX_DELIVERY_BYTES as u64));
    }
    // A rejected body is still drained, since a sender that is disconnected while writing never sees the 429.
    let mut reservation = app.ingest_queue.acquire_permit().map(|permit| (permit, Vec::new()));
    let (mut chunks, mut received) = (body.into_data_stream(), 0);
    while let Some(chunk) = read_next_chunk(&mut chunks, &mut received, MAX_DELIVERY_BYTES as u64).await? {
        reservation = reservation.and_then(|(mut permit, mut bytes)| {
            app.ingest_queue.reserve_bytes(&mut permit, chunk.len())?;
            bytes.extend_from_slice(&chunk);
            Ok((permit, bytes))
        });
    }
    let ((permit, bytes), started) = (reservation?, Instant::now());
    let delivered = app.ingest_queue.enqueue(caller.to_actor(None), bytes, permit).await;
    if let Err(error) = &delivered {
        // A sender discards alerts after a 4xx, and a body that could not be spooled looks like an unreadable one.
        let storage = spawn_engine_call(&app.local_engine, move |engine| engine.check_storage(received)).await;
        let error = storage.as_ref().err().unwrap_or(error);
        tracing::warn!(sender = ?caller.principal.name, error = ?error.message, "a delivery of alerts was not stored");
        storage
            .map_err(|error| ErrorKind::Unreachable.error(format!("nothing was stored, so send it again: {error}")))?;
    }
    let receipt = build_receipt(delivered?);
    app.metrics.count_delivery(receipt.records, started.elapsed());
    Ok(Json(receipt))
}

pub async fn read_next_chunk(
    chunks: &mut BodyDataStream,
    received: &mut u64,
    limit: u64,
) -> Result<Option<Bytes>, HttpError> {
    let stalled =
        |_| HttpError(StatusCode::REQUEST_TIMEOUT, ErrorKind::Invalid.error("the body stalled; nothing was stored"));
    let chunk = tokio::time::timeout(STALL_TIMEOUT, chunks.next()).await.map_err(stalled)?.transpose();
    let chunk = chunk
        .map_err(|error| ErrorKind::Invalid.error(format!("the body is truncated ({error}); nothing was stored")))?;
    *received += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
    if *received > limit { Err(build_size_error(limit)) } else { Ok(chunk) }
}

fn build_size_error(limit: u64) -> HttpError {
    let message = format!("the body is over {} MiB and was not stored; split or compress it", limit >> 20);
    HttpError(StatusCode::PAYLOAD_TOO_LARGE, ErrorKind::Invalid.error(message))
}

fn build_receipt(ingested: Vec<IngestResult>) -> Receipt {
    let mut receipt = Receipt { records: RecordCounts::default(), incidents: Vec::new(), problems: Vec::new() };
    for IngestResult { id, opened, records, problems, repeated, .. } in ingested {
        receipt.records.read += records.read;
        receipt.records.unreadable += records.unreadable;
        receipt.problems.extend(problems);
        receipt.incidents.push(IncidentAssignment { id, opened, repeated: !repeated.is_empty() });
    }
    receipt
}
