use itertools::Itertools;
use jiff::Timestamp;
use stair_api::*;

use super::{AttackEdgeIndex, find_preserved_copy};

const COLUMNS: [&str; 11] = [
    "incident",
    "type",
    "value",
    "host",
    "state",
    "response",
    "first_seen",
    "last_seen",
    "techniques",
    "sha256",
    "reason",
];

/// Everything that is confirmed or suspected.
pub fn render_csv(incident: &Incident) -> Result<String> {
    let failed = |error: &dyn std::fmt::Display| ErrorKind::Internal.error(error);
    let activity = AttackEdgeIndex::from_incident(incident);
    let time = |time: Option<Timestamp>| time.map(|time| format!("{time:.0}")).unwrap_or_default();

    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS).map_err(|error| failed(&error))?;
    for node in incident.list_findings().filter(|node| node.state >= Disposition::Suspected) {
        let cells = [
            incident.summary.id.to_string(),
            node.class.to_string(),
            node.name.clone(),
            node.host.clone().unwrap_or_default(),
            node.state.to_string(),
            node.handled.clone().unwrap_or_default(),
            time(activity.get_first_seen(node)),
            time(activity.get_last_seen(node)),
            activity.list_techniques(node).iter().join(" "),
            find_preserved_copy(incident, node).map(|copy| copy.sha256.clone()).unwrap_or_default(),
            node.reasons.join(". "),
        ];
        writer.write_record(cells.map(|cell| escape_formula(&cell))).map_err(|error| failed(&error))?;
    }
    String::from_utf8(writer.into_inner().map_err(|error| failed(&error))?).map_err(|error| failed(&error))
}

/// Prevents formula injection: spreadsheets treat a cell that starts with an apostrophe as text.
fn escape_formula(cell: &str) -> String {
    let cell = escape_controls(cell);
    let formula = cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if formula { format!("'{cell}") } else { cell.into_owned() }
}
