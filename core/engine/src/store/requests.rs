//! The command and the outcome of each request that wrote something, by request id.

use rusqlite::{Connection, OptionalExtension, params};
use stair_api::*;

use super::StoreResultExt;
use stair_types::schema::EventPayload;

/// `None` for an unknown `id`, and `Some(None)` for a request that never ended.
/// Fails if `id` was used for another command.
pub fn find_outcome(
    connection: &Connection,
    id: &RequestId,
    command: &Command,
) -> Result<Option<Option<Result<Outcome>>>> {
    let mut select =
        connection.prepare_cached("SELECT command, outcome FROM requests WHERE id = ?").map_store_error()?;
    let row: Option<(Option<String>, Option<String>)> =
        select.query_row([&id.0], |row| Ok((row.get(0)?, row.get(1)?))).optional().map_store_error()?;
    let Some((stored_command, outcome)) = row else { return Ok(None) };
    let outcome: Option<Result<Outcome>> =
        outcome.map(|json| serde_json::from_str(&json)).transpose().map_store_error()?;
    let is_same_command = match stored_command {
        Some(json) => serde_json::from_str::<Command>(&json).is_ok_and(|stored| stored == *command),
        None => matches_records(command, &read_records(connection, id, command.get_incident_id())?, outcome.as_ref()),
    };
    if !is_same_command {
        let message =
            format!("the request id {:?} was used for another command; nothing was done, so use a new id", id.0);
        return Err(ErrorKind::Stale.error(message));
    }
    Ok(Some(outcome))
}

/// Fails if another process has meanwhile used `id` for another command.
pub fn register_request(connection: &Connection, id: &RequestId, command: &Command) -> Result<()> {
    let mut insert =
        connection.prepare_cached("INSERT OR IGNORE INTO requests (id, command) VALUES (?, ?)").map_store_error()?;
    match insert.execute([&id.0, &serde_json::to_string(command).map_store_error()?]).map_store_error()? {
        0 => find_outcome(connection, id, command).map(drop),
        _ => Ok(()),
    }
}

pub fn store_outcome(connection: &Connection, id: &RequestId, outcome: &Result<Outcome>) -> Result<()> {
    let json = serde_json::to_string(outcome).map_store_error()?;
    connection.execute("UPDATE requests SET outcome = ? WHERE id = ?", [&json, &id.0]).map_store_error().map(drop)
}

fn read_records(connection: &Connection, id: &RequestId, incident: IncidentId) -> Result<Vec<EventPayload>> {
    let sql = "SELECT record FROM events WHERE incident = ? AND request = ? ORDER BY cursor";
    let mut select = connection.prepare_cached(sql).map_store_error()?;
    let rows = select.query_map(params![incident.0, id.0], |row| row.get::<_, String>(0)).map_store_error()?;
    rows.map(|json| serde_json::from_str(&json.map_store_error()?).map_store_error()).collect()
}

/// Format 1 stored no command, so a request of that format is recognised by the records that it wrote.
fn matches_records(command: &Command, records: &[EventPayload], outcome: Option<&Result<Outcome>>) -> bool {
    let is_plan = outcome.is_none_or(|outcome| matches!(outcome, Ok(Outcome::Planned(_)) | Err(_)));
    let is_action = outcome.is_none_or(|outcome| matches!(outcome, Ok(Outcome::Acted { .. }) | Err(_)));
    let has_approval = records.iter().any(|record| matches!(record, EventPayload::Approved { .. }));
    records.iter().any(|record| match (command, record) {
        (Command::Plan { .. } | Command::Advance { .. }, _) => is_plan,
        (Command::Replan { .. }, EventPayload::Replanned) => true,
        (
            Command::Approve { proposal: id } | Command::DoneByHand { proposal: id },
            EventPayload::Approved { proposal, .. },
        )
        | (Command::Reject { proposal: id, .. }, EventPayload::Rejected { proposal, .. }) => id == proposal,
        (
            Command::Choose { proposal: id, .. } | Command::Amend { proposal: id, .. },
            EventPayload::Withdrawn { proposal, .. },
        ) => is_plan && id == proposal,
        (Command::Propose { call, .. }, EventPayload::Proposed { proposal, .. }) => {
            proposal.capability == call.capability
        }
        (Command::MarkDone { action: id }, EventPayload::ActionFinished { action, .. }) => {
            !has_approval && id == action
        }
        (Command::Extend { action: id, .. }, EventPayload::Extended { action, .. }) => id == action,
        (
            Command::Undo { changes },
            EventPayload::Undone { action, lifted: false, .. } | EventPayload::UndoFailed { action, .. },
        ) => is_action && !matches!(changes, ChangeScope::Action(id) if id != action),
        (Command::Feedback { text, .. }, EventPayload::Heard { note, .. }) => note.text == text.trim(),
        (Command::State { statement, .. }, EventPayload::Heard { statements, .. }) => statements.contains(statement),
        (Command::FalseAlarm { .. }, EventPayload::StatusSet { status, .. }) => *status == Status::FalseAlarm,
        (Command::Pause { .. }, EventPayload::StatusSet { status, .. }) => *status == Status::Paused,
        (Command::Resume { .. }, EventPayload::StatusSet { status, .. }) => *status == Status::Open,
        (Command::Close { .. }, EventPayload::StatusSet { status, .. }) => *status == Status::Closed,
        _ => false,
    })
}
