//! The append-only, hash-chained event log.

use std::fmt::Display;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, params};
use sha2::{Digest, Sha256};
use stair_api::*;

use super::StoreResultExt;
use stair_state::IncidentState;
use stair_types::schema::EventPayload;

const EVENT_COLUMNS: &str = "cursor, incident, at, actor, via, kind, subject, text";
const MAX_EVENTS_PER_PAGE: u32 = 1000;

pub fn create_incident(connection: &Connection) -> Result<IncidentId> {
    let mut insert =
        connection.prepare_cached("INSERT INTO incidents DEFAULT VALUES RETURNING id").map_store_error()?;
    insert.query_row([], |row| row.get(0).map(IncidentId)).map_store_error()
}

/// Each incident with the cursor of its last event, newest first.
pub fn list_revisions(connection: &Connection) -> Result<Vec<(IncidentId, u64)>> {
    let sql =
        "SELECT id, (SELECT coalesce(max(cursor), 0) FROM events WHERE incident = id) FROM incidents ORDER BY id DESC";
    let mut select = connection.prepare_cached(sql).map_store_error()?;
    let rows = select.query_map([], |row| Ok((IncidentId(row.get(0)?), row.get::<_, i64>(1)? as u64)));
    rows.map_store_error()?.collect::<rusqlite::Result<_>>().map_store_error()
}

/// Each field is framed by its length, so that text cannot move from one into the next.
pub fn compute_chain_hash(previous: &str, request: &str, event: &Event, record: &str) -> String {
    let (incident, at) = (event.incident.to_string(), event.at.to_string());
    let (via, kind): (&str, &str) = (event.by.via.into(), event.kind.into());
    let subject = event.subject.as_deref().unwrap_or_default();
    let mut hasher = Sha256::new();
    for field in [previous, request, &incident, &at, &event.by.name, via, kind, subject, &event.text, record] {
        hasher.update((field.len() as u64).to_be_bytes());
        hasher.update(field);
    }
    hex::encode(hasher.finalize())
}

/// Writes the record and applies it to a state that is up to date.
pub fn append_event(
    connection: &Connection,
    ledger: &mut IncidentState,
    request: &RequestId,
    by: &Actor,
    record: EventPayload,
) -> Result<()> {
    let title_of =
        |id| ledger.get_action(id).map(|action_record| action_record.action.step.title.clone()).unwrap_or_default();
    let (kind, subject, text) = record.describe_event(title_of);
    let mut event = Event { cursor: 0, incident: ledger.id, at: Timestamp::now(), by: by.clone(), kind, subject, text };
    let body = serde_json::to_string(&record).map_store_error()?;

    let mut last = connection.prepare_cached("SELECT hash FROM events WHERE cursor = ?").map_store_error()?;
    let previous: Option<String> =
        last.query_row([ledger.get_revision() as i64], |row| row.get(0)).optional().map_store_error()?;
    let hash = compute_chain_hash(&previous.unwrap_or_default(), &request.0, &event, &body);

    let sql = "INSERT INTO events (incident, request, at, actor, via, kind, subject, text, hash, record)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let (at, via, kind) = (event.at.to_string(), by.via.to_string(), kind.to_string());
    let values = params![ledger.id.0, request.0, at, by.name, via, kind, event.subject, event.text, hash, body];
    event.cursor = connection.prepare_cached(sql).map_store_error()?.insert(values).map_store_error()? as u64;
    ledger.apply_event(event, record)
}

/// The incident's records past the cursor `after`.
pub fn read_payloads(connection: &Connection, incident: IncidentId, after: u64) -> Result<Vec<(Event, EventPayload)>> {
    let sql = format!("SELECT {EVENT_COLUMNS}, record FROM events WHERE incident = ? AND cursor > ? ORDER BY cursor");
    let mut select = connection.prepare_cached(&sql).map_store_error()?;
    let mut rows = select.query(params![incident.0, after as i64]).map_store_error()?;
    let mut records = Vec::new();
    while let Some(row) = rows.next().map_store_error()? {
        let cursor: i64 = row.get(0).map_store_error()?;
        let damaged = |cause: &dyn Display| ErrorKind::Internal.error(format!("event {cursor} is damaged ({cause})"));
        let body = row.get_ref("record").map_store_error()?.as_str().map_err(|error| damaged(&error))?;
        let record = serde_json::from_str(body).map_err(|error| damaged(&error))?;
        records.push((parse_event_row(row).map_err(|error| damaged(&error))?, record));
    }
    Ok(records)
}

/// The times of the incident's first and last event, where they can be read.
pub fn read_time_range(connection: &Connection, incident: IncidentId) -> Result<[Option<Timestamp>; 2]> {
    let sql = "SELECT min(at), max(at) FROM events WHERE incident = ? AND at GLOB '[0-9]*Z'";
    let parse_time = |row: &Row, index: usize| row.get::<_, String>(index).ok()?.parse().ok();
    connection.query_row(sql, [incident.0], |row| Ok([parse_time(row, 0), parse_time(row, 1)])).map_store_error()
}

/// A damaged event is replaced by one that says so, so that readers get past it.
pub fn list_events(connection: &Connection, after: u64) -> Result<Vec<Event>> {
    let sql =
        format!("SELECT {EVENT_COLUMNS} FROM events WHERE cursor > ? ORDER BY cursor LIMIT {MAX_EVENTS_PER_PAGE}");
    let mut select = connection.prepare_cached(&sql).map_store_error()?;
    let mut rows = select.query([after as i64]).map_store_error()?;
    let mut events = Vec::new();
    while let Some(row) = rows.next().map_store_error()? {
        events.push(parse_event_row(row).or_else(|error| build_placeholder_event(row, &error))?);
    }
    Ok(events)
}

fn build_placeholder_event(row: &Row, error: &Error) -> Result<Event> {
    let cursor = row.get::<_, i64>(0).map_store_error()? as u64;
    Ok(Event {
        cursor,
        incident: IncidentId(row.get(1).unwrap_or_default()),
        at: Timestamp::now(),
        by: Actor::new_system(),
        kind: EventKind::StatusChanged,
        subject: None,
        text: format!("Event {cursor} is damaged ({error})"),
    })
}

pub fn get_cursor(connection: &Connection) -> Result<u64> {
    let newest = connection.query_row("SELECT coalesce(max(cursor), 0) FROM events", [], |row| row.get::<_, i64>(0));
    Ok(newest.map_store_error()? as u64)
}

/// The id of the request that opened the incident.
pub fn read_first_request(connection: &Connection, incident: IncidentId) -> Result<String> {
    let select = "SELECT request FROM events WHERE incident = ? ORDER BY cursor LIMIT 1";
    connection.query_row(select, [incident.0], |row| row.get(0)).map_store_error()
}

/// Reads a row that starts with the event's columns.
pub fn parse_event_row(row: &Row) -> Result<Event> {
    let text = |index: usize| row.get::<_, String>(index).map_store_error();
    Ok(Event {
        cursor: row.get::<_, i64>(0).map_store_error()? as u64,
        incident: IncidentId(row.get(1).map_store_error()?),
        at: text(2)?.parse().map_store_error()?,
        by: Actor { name: text(3)?, via: text(4)?.parse().map_store_error()? },
        kind: text(5)?.parse().map_store_error()?,
        subject: row.get(6).map_store_error()?,
        text: text(7)?,
    })
}
