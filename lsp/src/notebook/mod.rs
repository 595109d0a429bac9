//! The notebook: plain Markdown in which Stair owns a few marked sections and the responder owns the rest.

mod checksum;
pub(crate) mod escape;
mod file;
pub(crate) mod format;
pub(crate) mod graph;
pub(crate) mod outline;
pub(crate) mod render;

use std::path::{Path, PathBuf};

pub(crate) use file::Lease;
pub use file::write_notebook;
use stair_api::IncidentId;

pub fn get_notebook_path(directory: &Path, incident: IncidentId) -> PathBuf {
    directory.join(format!("{incident}.md"))
}

/// The incident that a file is named after.
pub(crate) fn parse_incident_id(file: &Path) -> Option<IncidentId> {
    let incident = file.file_stem()?.to_str()?.parse().ok()?;
    (get_notebook_path(file.parent()?, incident) == file).then_some(incident)
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Section {
    Summary,
    Progress,
    Next,
    Questions,
    Changes,
    Graph,
    Timeline,
}

impl Section {
    pub fn get_title(self) -> &'static str {
        match self {
            Self::Summary => "Summary",
            Self::Progress => "Progress",
            Self::Next => "Next action",
            Self::Questions => "Open questions",
            Self::Changes => "Changes in force",
            Self::Graph => "Graph",
            Self::Timeline => "Timeline",
        }
    }
}

#[cfg(test)]
mod tests;
