//! Calibrated thresholds, and the examples that drills gave.

use rusqlite::{Connection, params};
use stair_api::Result;

use super::StoreResultExt;
use stair_planning::planner::calibration::CalibrationExample;
use stair_planning::planner::gate::Thresholds;

pub fn load_thresholds(connection: &Connection) -> Result<Thresholds> {
    let mut select = connection.prepare_cached("SELECT reasoner, threshold FROM thresholds").map_store_error()?;
    let rows = select.query_map([], |row| Ok((row.get(0)?, row.get(1)?))).map_store_error()?;
    rows.collect::<rusqlite::Result<_>>().map(Thresholds).map_store_error()
}

pub fn set_threshold(connection: &Connection, reasoner: &str, threshold: Option<f64>) -> Result<()> {
    let changed = match threshold {
        Some(threshold) => connection.execute("REPLACE INTO thresholds VALUES (?, ?)", params![reasoner, threshold]),
        None => connection.execute("DELETE FROM thresholds WHERE reasoner = ?", [reasoner]),
    };
    changed.map_store_error().map(drop)
}

pub fn remove_examples(connection: &Connection, reasoner: &str, origin: &str) -> Result<()> {
    let sql = "DELETE FROM examples WHERE reasoner = ? AND record ->> 'origin' = ?";
    connection.execute(sql, [reasoner, origin]).map_store_error().map(drop)
}

pub fn add_example(connection: &Connection, example: &CalibrationExample) -> Result<()> {
    let record = serde_json::to_string(example).map_store_error()?;
    connection.execute("INSERT INTO examples VALUES (?, ?)", [&example.reasoner, &record]).map_store_error().map(drop)
}

pub fn load_examples(connection: &Connection, reasoner: &str) -> Result<Vec<CalibrationExample>> {
    let mut select = connection.prepare_cached("SELECT record FROM examples WHERE reasoner = ?").map_store_error()?;
    let records = select.query_map([reasoner], |row| row.get::<_, String>(0)).map_store_error()?;
    records.map(|record| serde_json::from_str(&record.map_store_error()?).map_store_error()).collect()
}
