//! What changes to whole files share.

use stair_api::CapabilityCall;

use super::Change;
use crate::guards::is_within;
use crate::manifest::arguments;
use crate::quoting::quote_for_display;

/// Changes there can affect logging in.
pub fn can_affect_login(path: &str) -> bool {
    !["/tmp", "/var/tmp", "/dev/shm", "/var/www", "/srv", "/var/spool"]
        .iter()
        .any(|directory| is_within(path, directory))
}

pub fn build_file_change(paths: &[String], outcome: String) -> Change {
    Change { risks_access: paths.iter().any(|path| can_affect_login(path)), ..Change::from_outcome(outcome) }
}

pub fn render_path_lines(call: &CapabilityCall, line: impl Fn(String) -> String) -> String {
    arguments::get_texts(call, "paths").iter().map(|path| line(quote_for_display(path))).collect::<Vec<_>>().join("\n")
}
