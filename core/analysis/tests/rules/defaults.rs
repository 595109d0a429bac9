//! What every rule case starts from.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

/// 2026-03-02T10:00:00Z. The times in a case are seconds from it.
const START_TIME: Timestamp = Timestamp::constant(1_772_445_600, 0);
pub const DAY_SECONDS: f64 = 86_400.0;
/// The host that the survey, `host_log` and `requests` come from.
pub const SURVEYED_HOST: &str = "web-1";
pub const DEFAULT_CONFIG: &str = "
    hosts.web-1.addresses = ['10.0.0.5']
    hosts.db-1.addresses = ['10.0.0.6']
    policy.trusted = ['10.0.0.9']
";

pub fn get_time(seconds: f64) -> Timestamp {
    START_TIME + SignedDuration::from_secs_f64(seconds)
}

/// Returns `defaults` with the fields of `spec`. Panics on a field that `defaults` lacks.
pub fn apply_defaults(spec: &Value, defaults: &Value) -> Value {
    let mut result = defaults.clone();
    for (field, value) in spec.as_object().unwrap() {
        *result.get_mut(field).unwrap_or_else(|| panic!("unknown field `{field}` in {spec}")) = value.clone();
    }
    result
}
