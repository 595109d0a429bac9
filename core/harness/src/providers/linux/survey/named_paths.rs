//! Looks for paths by name, so that each is described, known to be absent, or in a coverage gap.

use stair_api::Result;

use super::coverage::Coverage;
use super::entries::{self, EntrySource};
use super::files::{CollectionPolicy, FileCollector};
use super::{Section, Survey};
use crate::providers::linux::transport::{HostConnection, Script};

#[derive(Default)]
pub struct NamedPaths {
    /// Regular files, each with its canonical path.
    present: Vec<(String, String)>,
    absent: Vec<String>,
    /// Each with the reason why it cannot be examined.
    unexamined: Vec<(String, &'static str)>,
}

impl NamedPaths {
    pub fn examine_paths(link: &HostConnection, paths: &[String]) -> Result<Self> {
        let mut named = Self::default();
        if paths.is_empty() {
            return Ok(named);
        }
        let output = link.run_checked(&Script::from_call("examine_paths", paths))?;
        let mut answers = output.get_texts("examined");
        for path in paths.iter().cloned() {
            match answers.next().unwrap_or_default().as_str() {
                "absent" => named.absent.push(path),
                "link" => named.unexamined.push((path, "it is a symbolic link")),
                "other" => named.unexamined.push((path, "it is not a regular file")),
                canonical if canonical.starts_with('/') => named.present.push((path, canonical.into())),
                _ => named.unexamined.push((path, "it is not accessible")),
            }
        }
        Ok(named)
    }

    /// Adds the regular files to `files`, and those that can hold entries to `sources`.
    pub fn request_files(&mut self, files: &mut FileCollector, sources: &mut Vec<EntrySource>) {
        for (path, canonical) in &self.present {
            files.request_paths([path.clone(), canonical.clone()], CollectionPolicy::Named);
            entries::add_named_source(canonical, sources, files);
            if path != canonical && sources.iter().any(|source| source.path == *canonical) {
                self.unexamined.push((path.clone(), "its entries are listed under the path that it resolves to"));
            }
        }
    }

    /// `survey.files` must be final, and so sorted by path.
    pub fn record_results(self, survey: &mut Survey, coverage: &mut Coverage) {
        let undescribed = self.present.into_iter().map(|(path, _)| (path, "it could not be described"));
        let undescribed =
            undescribed.filter(|(path, _)| survey.files.binary_search_by(|file| file.path.cmp(path)).is_err());
        for (path, reason) in self.unexamined.into_iter().chain(undescribed) {
            coverage.record_gap(&[Section::Files], format!("{path} was not examined, since {reason}"));
        }
        survey.absent_paths = self.absent;
    }
}
