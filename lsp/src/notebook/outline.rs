//! Parses the generated sections of a notebook, and computes edits that preserve user text.
//!
//! Each end marker holds a checksum of the generated text. Only text that matches its checksum is replaced.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use strum::VariantArray;

use super::Section;
use super::checksum::compute_checksum;
use super::render::RenderedNotebook;
use crate::blocks::{self, BlockKind};

const MARKER_PREFIX: &str = "<!-- stair:";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SectionState {
    Intact(u32),
    Edited,
    Unpaired,
    Missing,
}

#[derive(Debug, Clone)]
pub struct ParsedSection {
    pub section: Section,
    pub state: SectionState,
    /// Whole lines, with the markers. For a missing section it is empty, and lies where the section belongs.
    pub span: Range<usize>,
    pub body: Range<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edit {
    pub span: Range<usize>,
    pub text: String,
}

struct Marker {
    section: Section,
    is_begin: bool,
    checksum: Option<u32>,
    line: Range<usize>,
}

pub fn has_markers(text: &str) -> bool {
    !find_markers(text).is_empty()
}

fn get_content_offset(text: &str) -> usize {
    text.len() - text.trim_start_matches('\u{feff}').len()
}

fn find_markers(text: &str) -> Vec<Marker> {
    let starts = memchr::memmem::find_iter(text.as_bytes(), MARKER_PREFIX);
    let starts = starts.filter(|&start| start == get_content_offset(text) || text[..start].ends_with('\n'));
    let marker = |start: usize| {
        let line = text[start..].split_inclusive('\n').next()?;
        let words: Vec<_> = line[MARKER_PREFIX.len()..].trim_end().strip_suffix("-->")?.split_whitespace().collect();
        let (begins, section, seal) = match words[..] {
            ["begin", section] => (true, section, None),
            ["end", section, seal] => (false, section, Some(u32::from_str_radix(seal, 16).ok()?)),
            _ => return None,
        };
        Some(Marker {
            section: section.parse().ok()?,
            is_begin: begins,
            checksum: seal,
            line: start..start + line.len(),
        })
    };
    starts.filter_map(marker).collect()
}

/// One part for each section, in the order of [`Section`]. Parts never overlap.
pub fn parse_sections(text: &str, key: u64) -> Vec<ParsedSection> {
    let markers = find_markers(text);
    let mut parts: Vec<ParsedSection> = Vec::new();
    for &section in Section::VARIANTS {
        let after = parts.last().map_or(get_content_offset(text), |part| part.span.end);
        let missing = ParsedSection { section, state: SectionState::Missing, span: after..after, body: after..after };
        let found = find_paired_section(text, &markers, section, key)
            .or_else(|| find_unpaired_section(text, &markers, section));
        let is_free = |found: &ParsedSection| {
            parts.iter().all(|part| found.span.end <= part.span.start || part.span.end <= found.span.start)
        };
        parts.push(found.filter(is_free).unwrap_or(missing));
    }
    parts
}

/// Prefers the first marker pair with a valid checksum, so that forged markers in pasted text are ignored.
fn find_paired_section(text: &str, markers: &[Marker], section: Section, key: u64) -> Option<ParsedSection> {
    let pairs = markers.iter().zip(markers.iter().skip(1));
    let pairs =
        pairs.filter(|(begin, end)| begin.is_begin && !end.is_begin && [begin.section, end.section] == [section; 2]);
    let parts = pairs.map(|(begin, end)| {
        let body = begin.line.end..end.line.start;
        let seal = end.checksum.filter(|&seal| seal == compute_checksum(key, &text[body.clone()]));
        let condition = seal.map_or(SectionState::Edited, SectionState::Intact);
        ParsedSection { section, state: condition, span: begin.line.start..end.line.end, body }
    });
    parts.min_by_key(|part| part.state == SectionState::Edited)
}

/// With one marker missing, the section spans at most one heading and no other marker.
fn find_unpaired_section(text: &str, markers: &[Marker], section: Section) -> Option<ParsedSection> {
    let index = markers.iter().position(|marker| marker.section == section)?;
    let line = markers[index].line.clone();
    let headings = |within: Range<usize>| {
        let starts = text[within.clone()].match_indices('\n').map(move |(offset, _)| within.start + offset + 1);
        starts.filter(|&start| text[start..].starts_with("## ") || text[start..].starts_with("# "))
    };
    let (span, body) = if markers[index].is_begin {
        let limit = markers.get(index + 1).map_or(text.len(), |next| next.line.start);
        let end = headings(line.end..limit).find(|&start| !text[line.end..start].trim().is_empty()).unwrap_or(limit);
        (line.start..end, line.end..end)
    } else {
        let limit = index.checked_sub(1).map_or(get_content_offset(text), |previous| markers[previous].line.end);
        let start = headings(limit..line.start).next_back().unwrap_or(limit);
        (start..line.end, start..line.start)
    };
    Some(ParsedSection { section, state: SectionState::Unpaired, span, body })
}

impl ParsedSection {
    pub fn is_damaged(&self) -> bool {
        !matches!(self.state, SectionState::Intact(_))
    }

    /// Updates an intact section. Unchanged leading lines are excluded from the edit, so cursors do not move.
    pub fn build_update_edit(&self, text: &str, page: &RenderedNotebook) -> Option<Edit> {
        if self.is_damaged() || self.state == SectionState::Intact(page.get_checksum(self.section)) {
            return None;
        }
        let (old, new) = (&text[self.span.clone()], match_line_endings(text, page.format_with_markers(self.section)));
        let same = old.split_inclusive('\n').zip(new.split_inclusive('\n')).take_while(|(old, new)| old == new);
        let prefix_length: usize = same.map(|(line, _)| line.len()).sum();
        Some(Edit { span: self.span.start + prefix_length..self.span.end, text: new[prefix_length..].to_owned() })
    }

    /// The body's lines, with each code block as one group: without its fence, untrusted text would be Markdown.
    fn group_lines<'a>(&self, text: &'a str) -> Vec<Vec<&'a str>> {
        let (mut groups, mut offset) = (Vec::new(), self.body.start);
        for block in
            blocks::parse_blocks(text, self.body.clone()).into_iter().filter(|block| block.kind == BlockKind::Fenced)
        {
            let rest = text[block.span.end..self.body.end].split_inclusive('\n').next().unwrap_or_default();
            groups.extend(text[offset..block.span.start].lines().map(|line| vec![line]));
            offset = block.span.end + rest.len();
            groups.push(text[block.span.start..offset].lines().collect());
        }
        groups.extend(text[offset..self.body.end].lines().map(|line| vec![line]));
        groups
    }

    /// Regenerates the section from `page`. Lines that are not in `previous_page` are moved below it.
    pub fn build_repair_edit(&self, text: &str, page: &RenderedNotebook, previous_page: &RenderedNotebook) -> Edit {
        let mut written = HashMap::<_, usize>::new();
        for line in previous_page.get_body(self.section).lines().filter(|line| !line.is_empty()) {
            *written.entry(line.trim_end()).or_default() += 1;
        }
        let mut user_text = String::new();
        let mut after_generated_line = true;
        for lines in self.group_lines(text) {
            let is_generated =
                |(line, occurrences): (&str, usize)| written.get(line).is_some_and(|count| *count >= occurrences);
            let distinct = lines.iter().map(|line| line.trim_end()).counts();
            if distinct.clone().into_iter().all(is_generated) {
                distinct.into_iter().for_each(|(line, occurrences)| *written.entry(line).or_default() -= occurrences);
                after_generated_line = true;
            } else if !(after_generated_line && lines[0].trim().is_empty()) {
                user_text.extend(lines.into_iter().flat_map(|line| [line, "\n"]));
                after_generated_line = false;
            }
        }
        let before = &text[get_content_offset(text)..self.span.start];
        let mut new = String::new();
        if !before.is_empty() && (self.state == SectionState::Missing || !before.ends_with('\n')) {
            new.push('\n');
        }
        new += &page.format_with_markers(self.section);
        if !user_text.is_empty() {
            new.extend(["\n", user_text.trim_end_matches('\n'), "\n"]);
        }
        if !text[self.span.end..].starts_with(['\r', '\n']) {
            new.push('\n');
        }
        Edit { span: self.span.clone(), text: match_line_endings(text, new) }
    }
}

fn match_line_endings(document: &str, text: String) -> String {
    let crlf = document.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
    if crlf { text.replace('\n', "\r\n") } else { text }
}

/// Returns `text` with every section updated or repaired from `page`.
pub fn refresh_notebook(text: &str, page: &RenderedNotebook) -> String {
    if text.trim().is_empty() {
        return page.to_markdown();
    }
    let mut text = text.to_owned();
    for &section in Section::VARIANTS {
        let part = parse_sections(&text, page.key).swap_remove(section as usize);
        let edit = if part.is_damaged() {
            Some(part.build_repair_edit(&text, page, page))
        } else {
            part.build_update_edit(&text, page)
        };
        if let Some(edit) = edit {
            text.replace_range(edit.span, &edit.text);
        }
    }
    text
}
