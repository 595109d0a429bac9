//! Collects what a survey could not read.

use stair_api::format::truncate_chars;

use super::Section;
use crate::providers::linux::transport::ScriptOutput;
use crate::quoting::escape_unprintable;

/// The sections that are built from the descriptions and contents of files.
pub const FILE_SECTIONS: [Section; 5] =
    [Section::Accounts, Section::Keys, Section::Persistence, Section::Files, Section::Web];
/// The sections that are built from the lines of files.
pub const ENTRY_SECTIONS: [Section; 3] = [Section::Accounts, Section::Keys, Section::Persistence];
/// The prefix of the lines that the shell's `report_incomplete` writes to standard error.
const INCOMPLETE_PREFIX: &str = "stair-incomplete: ";
/// Errors that hide nothing: the file or process no longer exists, or the directory was already visited.
const HARMLESS_ERRORS: [&str; 5] =
    ["No such file or directory", "No such process", "Not a directory", "File system loop detected", "Broken pipe"];
const MAX_ERROR_CHARS: usize = 200;

#[derive(Debug, Clone, Default)]
pub struct Coverage {
    gaps: Vec<(Vec<Section>, String)>,
}

impl Coverage {
    /// `clause` determines the gap's id, so it holds no count or time that changes between surveys.
    pub fn record_gap(&mut self, sections: &[Section], clause: impl AsRef<str>) {
        self.gaps.push((sections.to_vec(), escape_unprintable(clause.as_ref())));
    }

    /// Records one gap if the request behind `output` reported errors.
    pub fn record_errors(&mut self, sections: &[Section], clause: &str, output: &ScriptOutput) {
        if let Some(error) = list_errors(output).iter().min() {
            self.record_gap(sections, format!("{clause} ({})", truncate_chars(error, MAX_ERROR_CHARS)));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.gaps.extend_from_slice(&other.gaps);
    }

    /// The distinct clauses of the gaps that affect any of `sections`.
    pub fn list_gaps(&self, sections: &[Section]) -> Vec<String> {
        let relevant = self.gaps.iter().filter(|(affected, _)| affected.iter().any(|it| sections.contains(it)));
        Vec::from_iter(relevant.map(|(_, clause)| clause.clone()).collect::<indexmap::IndexSet<_>>())
    }

    pub fn list_incomplete_sections(&self, sections: &[Section]) -> Vec<Section> {
        let has_gap = |section: &Section| self.gaps.iter().any(|(affected, _)| affected.contains(section));
        sections.iter().copied().filter(has_gap).collect()
    }
}

/// The lines on a request's standard error that mean that something was not read.
pub fn list_errors(output: &ScriptOutput) -> Vec<String> {
    let is_error = |line: &&str| {
        !line.trim().is_empty()
            && !line.starts_with(INCOMPLETE_PREFIX)
            && !HARMLESS_ERRORS.iter().any(|harmless| {
                line.ends_with(harmless) || line.strip_prefix("find: ").is_some_and(|rest| rest.starts_with(harmless))
            })
    };
    output.get_text("errors").lines().filter(is_error).map(str::to_owned).collect()
}

/// Whether the shell called `report_incomplete` with `name`.
pub fn is_reported_incomplete(output: &ScriptOutput, name: &str) -> bool {
    output.get_text("errors").lines().any(|line| line.strip_prefix(INCOMPLETE_PREFIX) == Some(name))
}

/// Whether any part called `name` reached `byte_limit`.
pub fn is_truncated(output: &ScriptOutput, name: &str, byte_limit: usize) -> bool {
    output.get_parts(name).any(|bytes| bytes.len() >= byte_limit)
}
