//! The bot's durable state: posted messages, and interactions that are acknowledged but not yet executed.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use stair_api::{Error, ErrorKind, IncidentId, Result};

use crate::interaction::Interaction;

/// Slack redelivers an event for a day at most.
const INBOX_RETENTION_SECONDS: i64 = 2 * 24 * 3600;

// A commit survives the process being killed, but is not synced, so acknowledging never waits for the disk.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS issuer (mark TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS messages (
        incident INTEGER, key TEXT, ts TEXT, hash TEXT NOT NULL, marker TEXT NOT NULL,
        through INTEGER NOT NULL, intended INTEGER NOT NULL, PRIMARY KEY (incident, key));
    CREATE INDEX IF NOT EXISTS messages_by_ts ON messages (ts);
    CREATE TABLE IF NOT EXISTS finished (incident INTEGER PRIMARY KEY, revision INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS inbox (id TEXT PRIMARY KEY, received INTEGER NOT NULL, pending TEXT);
    CREATE INDEX IF NOT EXISTS inbox_by_age ON inbox (received);
    CREATE TABLE IF NOT EXISTS people (id TEXT PRIMARY KEY, name TEXT NOT NULL);";

/// A message that was sent, or was about to be.
#[derive(Debug, Clone)]
pub struct PostedMessage {
    /// `None` until Slack confirms the post.
    pub ts: Option<String>,
    pub hash: String,
    /// How to recognise it in the channel: the start of its block ids, or the id of its file.
    pub marker: String,
    pub last_cursor: u64,
    /// In seconds since 1970.
    pub attempted_at: i64,
}

pub struct Store {
    connection: Mutex<Connection>,
    pub issuer: String,
    pub is_new: bool,
}

fn map_database_error(error: impl std::fmt::Display) -> Error {
    ErrorKind::Internal.error(format!("the bot's database: {error}"))
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path).map_err(map_database_error)?;
        connection.execute_batch(SCHEMA).map_err(map_database_error)?;
        let create = "INSERT INTO issuer SELECT ? WHERE NOT EXISTS (SELECT 1 FROM issuer)";
        let is_new =
            connection.execute(create, [hex::encode(rand::random::<[u8; 4]>())]).map_err(map_database_error)? > 0;
        let issuer =
            connection.query_row("SELECT mark FROM issuer", [], |row| row.get(0)).map_err(map_database_error)?;
        Ok(Self { connection: Mutex::new(connection), issuer, is_new })
    }

    fn execute_statement(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.connection
            .lock()
            .prepare_cached(sql)
            .and_then(|mut statement| statement.execute(values))
            .map_err(map_database_error)
    }

    fn query_value<T: rusqlite::types::FromSql>(&self, sql: &str, values: impl Params) -> Result<Option<T>> {
        self.connection.lock().query_row(sql, values, |row| row.get(0)).optional().map_err(map_database_error)
    }

    fn query_rows<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let connection = self.connection.lock();
        let mut statement = connection.prepare_cached(sql).map_err(map_database_error)?;
        statement.query_map(values, read).and_then(Iterator::collect).map_err(map_database_error)
    }

    pub fn list_messages(&self, incident: IncidentId) -> Result<BTreeMap<String, PostedMessage>> {
        let sql = "SELECT key, ts, hash, marker, through, intended FROM messages WHERE incident = ?";
        let rows = self.query_rows(sql, [incident.0], |row| {
            let through = row.get::<_, i64>(4)? as u64;
            Ok((
                row.get(0)?,
                PostedMessage {
                    ts: row.get(1)?,
                    hash: row.get(2)?,
                    marker: row.get(3)?,
                    last_cursor: through,
                    attempted_at: row.get(5)?,
                },
            ))
        });
        Ok(rows?.into_iter().collect())
    }

    pub fn save_message(&self, incident: IncidentId, key: &str, posted: &PostedMessage) -> Result<()> {
        let PostedMessage { ts, hash, marker, last_cursor: through, attempted_at: intended } = posted;
        let values = params![incident.0, key, ts, hash, marker, *through as i64, intended];
        self.execute_statement("REPLACE INTO messages VALUES (?, ?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    pub fn delete_message(&self, incident: IncidentId, key: &str) -> Result<()> {
        self.execute_statement("DELETE FROM messages WHERE incident = ? AND key = ?", params![incident.0, key])
            .map(drop)
    }

    pub fn find_incident_by_thread(&self, ts: &str) -> Result<Option<IncidentId>> {
        Ok(self.query_value("SELECT incident FROM messages WHERE ts = ?", [ts])?.map(IncidentId))
    }

    /// Records that `incident` ended at `revision` and its thread is complete, so that startup can skip it.
    pub fn mark_finished(&self, incident: IncidentId, revision: u64) -> Result<()> {
        self.execute_statement("REPLACE INTO finished VALUES (?, ?)", params![incident.0, revision as i64]).map(drop)
    }

    pub fn is_finished(&self, incident: IncidentId, revision: u64) -> Result<bool> {
        Ok(self.query_value("SELECT revision FROM finished WHERE incident = ?", [incident.0])? == Some(revision as i64))
    }

    /// False if Slack delivered it before.
    pub fn insert_interaction(&self, interaction: &Interaction) -> Result<bool> {
        let json = serde_json::to_string(interaction).map_err(map_database_error)?;
        let values = params![interaction.id, interaction.received.as_second(), json];
        Ok(self.execute_statement("INSERT OR IGNORE INTO inbox VALUES (?, ?, ?)", values)? > 0)
    }

    pub fn mark_executed(&self, interaction: &Interaction) -> Result<()> {
        self.execute_statement("UPDATE inbox SET pending = NULL WHERE id = ?", [&interaction.id])?;
        let cutoff = Timestamp::now().as_second() - INBOX_RETENTION_SECONDS;
        self.execute_statement("DELETE FROM inbox WHERE received < ? AND pending IS NULL", [cutoff]).map(drop)
    }

    /// Oldest first.
    pub fn list_pending_interactions(&self) -> Result<Vec<Interaction>> {
        let sql = "SELECT pending FROM inbox WHERE pending IS NOT NULL ORDER BY rowid";
        let rows: Vec<String> = self.query_rows(sql, [], |row| row.get(0))?;
        rows.iter().map(|json| serde_json::from_str(json).map_err(map_database_error)).collect()
    }

    /// The first display name is kept, so that a renamed user does not count as a second approver.
    pub fn resolve_user_name(&self, user: &str, display_name: Option<&str>) -> Result<Option<String>> {
        if let Some(name) = display_name {
            self.execute_statement("INSERT OR IGNORE INTO people VALUES (?, ?)", [user, name])?;
        }
        self.query_value("SELECT name FROM people WHERE id = ?", [user])
    }
}
