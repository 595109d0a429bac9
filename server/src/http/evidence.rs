//! Evidence upload and download, streamed, since evidence can exceed memory.

use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use stair_api::{ErrorKind, EvidenceForm, EvidenceSource, IngestResult};
use tokio::io::AsyncWriteExt;

use super::alerts::read_next_chunk;
use super::{Caller, HttpError, JsonResult, SharedState};
use crate::wire::{EvidenceQuery, UploadHeader};
use crate::{Role, spawn_engine_call};

const MAX_UPLOAD_BYTES: u64 = 8 << 30;
const MAX_HEADER_BYTES: u64 = 8 << 20;
const CHUNK_BYTES: u64 = 256 << 10;

pub async fn upload_evidence(
    State(app): SharedState,
    Extension(caller): Extension<Caller>,
    body: Body,
) -> JsonResult<Vec<IngestResult>> {
    let mut spool = tokio::fs::File::from_std(tempfile::tempfile_in(&app.spool_directory)?);
    let (mut chunks, mut received) = (body.into_data_stream(), 0);
    while let Some(chunk) = read_next_chunk(&mut chunks, &mut received, MAX_UPLOAD_BYTES).await? {
        spool.write_all(&chunk).await?;
    }
    spool.flush().await?;
    let file = Arc::new(spool.into_std().await);
    let engine = app.ingest_queue.engine.clone();
    let ingested = tokio::task::spawn_blocking(move || {
        let invalid =
            |cause: &dyn std::fmt::Display| ErrorKind::Invalid.error(format!("the upload's first line: {cause}"));
        let slice = |offset, bytes| OffsetReader { file: file.clone(), offset }.take(bytes);
        let mut head = Vec::new();
        let mut offset = BufReader::new(slice(0, MAX_HEADER_BYTES)).read_until(b'\n', &mut head)? as u64;
        let upload: UploadHeader = serde_json::from_slice(&head).map_err(|error| invalid(&error))?;
        let mut sources = Vec::new();
        for part in upload.sources {
            sources.push(EvidenceSource { name: part.name, reader: Box::new(slice(offset, part.bytes)) });
            offset = offset.saturating_add(part.bytes);
        }
        if offset != received {
            return Err(invalid(&format!("it announces {offset} bytes in all, and {received} came")));
        }
        let is_lead = caller.principal.role == Role::Lead;
        engine.ingest_with_role(&caller.to_actor(upload.via), is_lead, upload.destination, sources)
    });
    Ok(Json(ingested.await.map_err(|error| ErrorKind::Internal.error(error))??))
}

/// Reads at a position of its own, so that the sources of one file can be read in any order.
struct OffsetReader {
    file: Arc<std::fs::File>,
    offset: u64,
}

impl Read for OffsetReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

pub async fn download_evidence(
    State(app): SharedState,
    Path(sha256): Path<String>,
    query: Result<Query<EvidenceQuery>, QueryRejection>,
) -> Result<impl IntoResponse, HttpError> {
    let form = query?.form.unwrap_or(EvidenceForm::Original);
    let reader = spawn_engine_call(&app.engine, move |engine| engine.open_evidence(&sha256, form)).await?;
    let chunks = futures::stream::try_unfold(reader, async |mut reader| {
        let read = move || {
            let mut chunk = Vec::new();
            let length = reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)?;
            io::Result::Ok((length > 0).then_some((chunk, reader)))
        };
        tokio::task::spawn_blocking(read).await?
    });
    Ok(([(CONTENT_TYPE, "application/octet-stream"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], Body::from_stream(chunks)))
}
