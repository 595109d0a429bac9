//! Which incidents name an entity, and when.

use rusqlite::{Connection, params};
use stair_api::{IncidentId, Result};

use super::StoreResultExt;

/// In seconds since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TimeSpan {
    pub first: i64,
    pub last: i64,
}

impl TimeSpan {
    pub fn to_union(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    pub fn with_margin(self, seconds: i64) -> Self {
        Self { first: self.first.saturating_sub(seconds), last: self.last.saturating_add(seconds) }
    }
}

pub fn upsert_entity(connection: &Connection, name: &str, incident: IncidentId, span: TimeSpan) -> Result<()> {
    let sql = "INSERT INTO entities VALUES (?1, ?2, ?3, ?4)
               ON CONFLICT DO UPDATE SET first = min(first, ?3), last = max(last, ?4) WHERE ?3 < first OR ?4 > last";
    let mut upsert = connection.prepare_cached(sql).map_store_error()?;
    upsert.execute(params![name, incident.0, span.first, span.last]).map_store_error().map(drop)
}

/// The newest incident that names it at some time within the span.
pub fn find_incident_by_entity(connection: &Connection, name: &str, span: TimeSpan) -> Result<Option<IncidentId>> {
    let sql = "SELECT max(incident) FROM entities WHERE name = ? AND last >= ? AND first <= ?";
    let mut select = connection.prepare_cached(sql).map_store_error()?;
    let newest: Option<u32> =
        select.query_row(params![name, span.first, span.last], |row| row.get(0)).map_store_error()?;
    Ok(newest.map(IncidentId))
}
