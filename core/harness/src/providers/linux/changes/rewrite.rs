//! An edit to a text file that can be rolled back after others have edited the file too.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stair_api::{ErrorKind, Result};

use crate::providers::linux::transport::{HostConnection, Script};
use crate::quoting::{escape_unprintable, to_bytes, to_text};

const MAX_FILE_BYTES: usize = 16_000_000;

/// Only positions are stored. The text, which can be secret, stays in two copies on the host.
#[derive(Debug, Serialize, Deserialize)]
pub struct FileEdit {
    pub path: String,
    /// Sorted and disjoint.
    splices: Vec<Splice>,
    #[serde(skip)]
    pub before: String,
}

#[derive(Debug, Serialize, Deserialize)]
struct Splice {
    removed: Range<usize>,
    added_length: usize,
    #[serde(skip)]
    added: String,
}

/// For `printf %b`, since a shell word cannot hold a NUL.
pub fn escape_for_printf(content: &str) -> String {
    content.replace('\\', r"\\").replace('\0', r"\0000")
}

impl FileEdit {
    pub fn new(path: &str, before: String) -> Self {
        Self { path: path.into(), splices: Vec::new(), before }
    }

    /// `None` if the file is gone.
    pub fn open(link: &HostConnection, path: &str) -> Result<Option<Self>> {
        let output = link.run_checked(&Script::from_call("read_files", [path]))?;
        if output.get_parts("content").any(|content| content.len() > MAX_FILE_BYTES) {
            return Err(ErrorKind::Invalid.error(format!("{} is too large to edit", escape_unprintable(path))));
        }
        Ok((!output.get_text("present").is_empty()).then(|| Self::new(path, output.get_text("content"))))
    }

    pub fn open_existing(link: &HostConnection, path: &str) -> Result<Self> {
        Self::open(link, path)?
            .ok_or_else(|| ErrorKind::NotFound.error(format!("the host has no {}", escape_unprintable(path))))
    }

    pub fn is_empty(&self) -> bool {
        self.splices.is_empty()
    }

    /// Each line's byte range, with its line break, and its text, without.
    pub fn list_lines(&self) -> Vec<(Range<usize>, String)> {
        let mut start = 0;
        let range = |line: &str| {
            start += line.len();
            (start - line.len()..start, line.trim_suffix('\n').to_owned())
        };
        self.before.split_inclusive('\n').map(range).collect()
    }

    pub fn replace(&mut self, removed: Range<usize>, added: impl Into<String>) {
        let added = added.into();
        let index = self.splices.partition_point(|splice| splice.removed.start <= removed.start);
        self.splices.insert(index, Splice { removed, added_length: added.len(), added });
    }

    pub fn insert(&mut self, offset: usize, added: impl Into<String>) {
        self.replace(offset..offset, added);
    }

    pub fn append(&mut self, lines: &str) {
        let separator = if self.before.is_empty() || self.before.ends_with('\n') { "" } else { "\n" };
        self.insert(self.before.len(), format!("{separator}{lines}"));
    }

    pub fn render_content(&self) -> String {
        let (mut text, mut offset) = (String::new(), 0);
        for splice in &self.splices {
            text += &self.before[offset..splice.removed.start];
            text += &splice.added;
            offset = splice.removed.end;
        }
        text + &self.before[offset..]
    }

    pub fn apply(&self, script: &mut Script) {
        add_write_call(script, &self.path, &self.before, &self.render_content());
    }

    /// Adds to `script` what reverts the edit. `kept` reads the host's copies.
    pub fn undo(&self, link: &HostConnection, mut kept: Script, script: &mut Script) -> Result<()> {
        let output = link.run_checked(kept.add_bare_call("read_kept").add_call("read_files", [&self.path]))?;
        if output.get_text("kept").is_empty() {
            return Ok(());
        }
        let [before, after, current] =
            ["before", "after", "content"].map(|part| output.get_parts(part).next().map(to_text).unwrap_or_default());
        let restored =
            self.revert_splices(&before, &after, &current).filter(|_| !output.get_text("present").is_empty());
        let restored = restored.ok_or_else(|| {
            let path = escape_unprintable(&self.path);
            ErrorKind::Stale
                .error(format!("{path} was changed in the same place since, or removed, and stays as it is"))
        })?;
        if restored != current {
            add_write_call(script, &self.path, &current, &restored);
        }
        Ok(())
    }

    fn revert_splices(&self, before: &str, after: &str, current: &str) -> Option<String> {
        if current == after || current == before {
            return Some(before.into());
        }
        let (mut text, mut old_end, mut new_end) = (current.to_owned(), 0, 0);
        for splice in &self.splices {
            let new_start = new_end + splice.removed.start.checked_sub(old_end)?;
            (old_end, new_end) = (splice.removed.end, new_start + splice.added_length);
            let (removed, added) = (before.get(splice.removed.clone())?, after.get(new_start..new_end)?);
            if added.is_empty() {
                restore_line(&mut text, before, &splice.removed);
            } else if let Some((offset, _)) =
                text.match_indices(added).min_by_key(|(offset, _)| offset.abs_diff(splice.removed.start))
            {
                text.replace_range(offset..offset + added.len(), removed);
            } else if !text.contains(removed) || has_remaining_setting(added, before, &text) {
                return None;
            }
        }
        Some(text)
    }
}

fn add_write_call(script: &mut Script, path: &str, expected: &str, content: &str) {
    script.add_call("rewrite", [path, &hex::encode(Sha256::digest(to_bytes(expected))), &escape_for_printf(content)]);
}

/// Whether a setting in `added` is still in the text, though edited or moved. It is known by its first word.
fn has_remaining_setting(added: &str, before: &str, text: &str) -> bool {
    let settings = |text: &str, name| text.lines().filter(|line| line.split_whitespace().next() == Some(name)).count();
    let is_comment = |word: &&str| word.starts_with(['#', ';']);
    let mut names = added.lines().filter_map(|line| line.split_whitespace().next()).filter(|word| !is_comment(word));
    names.any(|name| settings(text, name) > settings(before, name))
}

/// After the nearest earlier line that is still there, unless someone has put it back already.
fn restore_line(text: &mut String, before: &str, range: &Range<usize>) {
    let line = before[range.clone()].trim_end_matches('\n');
    let count = |text: &str| text.split('\n').filter(|other| *other == line).count();
    if count(text) >= count(before) {
        return;
    }
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    let end_of = |anchor: &str| {
        let starts = text
            .match_indices(anchor)
            .map(|(offset, _)| offset)
            .filter(|offset| *offset == 0 || text[..*offset].ends_with('\n'));
        starts.map(|offset| offset + anchor.len()).min_by_key(|end| end.abs_diff(range.start))
    };
    let offset = before[..range.start].split_inclusive('\n').rev().find_map(end_of).unwrap_or(0);
    text.insert_str(offset, &format!("{line}\n"));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_insertion_that_was_edited_is_a_conflict() {
        let mut rewrite = FileEdit::new("/f", "Port 22\n".into());
        rewrite.insert(0, "# Ours\nMaxAuthTries 4\n");
        let reversed = |current| rewrite.revert_splices(&rewrite.before, &rewrite.render_content(), current);
        assert_eq!(reversed("# Ours\nMaxAuthTries 5\nPort 22\n"), None);
        assert_eq!(reversed("Port 22\nBanner none\n").as_deref(), Some("Port 22\nBanner none\n"));
    }

    proptest! {
        #[test]
        fn undo_keeps_a_line_that_someone_else_added(removed in prop::collection::vec(any::<bool>(), 1..12), index in 0..12_usize) {
            let before: String = (0..removed.len()).map(|number| format!("line {number}\n")).collect();
            let mut rewrite = FileEdit::new("/f", before.clone());
            for ((range, _), _) in rewrite.list_lines().into_iter().zip(&removed).filter(|(_, removed)| **removed) {
                rewrite.replace(range, "");
            }
            rewrite.append("ours\n");
            let after = rewrite.render_content();
            let mut lines: Vec<&str> = after.split_inclusive('\n').collect();
            lines.insert(index.min(lines.len()), "theirs\n");

            let restored = rewrite.revert_splices(&before, &after, &lines.concat()).unwrap();
            prop_assert!(restored.contains("theirs\n"));
            prop_assert_eq!(restored.replace("theirs\n", ""), before.clone());
            prop_assert_eq!(rewrite.revert_splices(&before, &after, &restored), Some(restored));
        }
    }
}
