//! Finds JSON records in arrays and API envelopes, without buffering the whole document.

use std::rc::Rc;

use serde::Deserialize;

use super::json::is_object_start;
use crate::limits::MAX_NESTING_DEPTH;

/// The keys under which APIs and exports list their records.
const ENVELOPE_KEYS: [&str; 15] = [
    "hits",
    "findings",
    "value",
    "resources",
    "results",
    "records",
    "alerts",
    "events",
    "affected_items",
    "items",
    "data",
    "entries",
    "detections",
    "incidents",
    "tables",
];
/// The keys under which query APIs list the names of columns, and then rows of bare values.
const COLUMN_KEYS: [&str; 2] = ["columns", "fields"];
const ROW_KEYS: [&str; 2] = ["rows", "values"];
const MAX_ENVELOPE_DEPTH: usize = 3;
/// A larger object with an empty list is a record that has an envelope's key.
const MAX_EMPTY_ENVELOPE_BYTES: usize = 300;

/// Whether the line that `text` starts with belongs to a pretty-printed record that began at `indent`.
pub fn is_continuation_line(text: &str, indent: usize) -> bool {
    let depth = text.bytes().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
    match text.as_bytes().get(depth) {
        None | Some(b'\r' | b'\n') => false,
        Some(b'}' | b']' | b'"') => depth >= indent,
        Some(_) => depth > indent,
    }
}

/// Brackets and line ends outside strings, with their positions. A string cannot run past its line.
fn scan_structural_bytes(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut quoted, mut escaped) = (false, false);
    text.bytes().enumerate().filter(move |(_, byte)| {
        let was_escaped = std::mem::replace(&mut escaped, false);
        match byte {
            b'\n' => quoted = false,
            b'\\' => escaped = quoted && !was_escaped,
            b'"' if !was_escaped => quoted = !quoted,
            _ => {}
        }
        !quoted && matches!(byte, b'{' | b'}' | b'[' | b']' | b'\n')
    })
}

/// The length of `text` until `depth` open brackets are closed, or the indentation shows that the value has ended.
fn measure_to_close(text: &str, mut depth: usize, indent: usize) -> Option<usize> {
    scan_structural_bytes(text).find_map(|(index, byte)| {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        (depth == 0 || byte == b'\n' && !is_continuation_line(&text[index + 1..], indent)).then_some(index + 1)
    })
}

/// The length of the object or row that `text` starts with, although it does not parse.
pub fn measure_malformed_value(text: &str, indent: usize) -> Option<usize> {
    measure_to_close(&text[1..], 1, indent).map(|length| length + 1)
}

/// The arrays of records that the reader is inside.
#[derive(Default)]
pub struct ArrayStack {
    open: Vec<OpenArray>,
    /// Whether an envelope held a further list of records after the one that was read.
    pub has_skipped_records: bool,
}

struct OpenArray {
    /// The number of enclosing objects.
    wrappers: usize,
    /// The column names, if its elements are rows.
    columns: Option<Rc<[String]>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Column {
    Bare(String),
    Described { name: String },
}

fn parse_column_names(text: &str) -> Option<Rc<[String]>> {
    let columns = Vec::<Column>::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()?;
    Some(columns.into_iter().map(|(Column::Bare(name) | Column::Described { name })| name).collect())
}

fn is_record_array_start(text: &str) -> bool {
    text.strip_prefix('[').map(str::trim_ascii_start).is_some_and(|rest| is_object_start(rest) || rest.starts_with(']'))
}

/// The arrays in `text` that may be an envelope's: where each starts, how many brackets are around it, and its key.
fn find_keyed_arrays(text: &str) -> impl Iterator<Item = (usize, usize, &str)> {
    let mut depth = 0_usize;
    scan_structural_bytes(text).filter_map(move |(index, byte)| {
        let outer_depth = depth;
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        let before = (byte == b'[' && outer_depth <= MAX_ENVELOPE_DEPTH).then(|| text[..index].trim_ascii_end())?;
        let (_, key) = before.strip_suffix(':')?.trim_ascii_end().strip_suffix('"')?.rsplit_once('"')?;
        Some((index, outer_depth, key))
    })
}

fn contains_records(text: &str) -> bool {
    find_keyed_arrays(text).any(|(index, _, key)| {
        ENVELOPE_KEYS.iter().chain(&ROW_KEYS).any(|known| known.eq_ignore_ascii_case(key))
            && text[index + 1..].trim_ascii_start().starts_with(['{', '['])
    })
}

impl ArrayStack {
    /// The names of the cells, if `text` starts with a row.
    pub fn get_columns(&self, text: &str) -> Option<Rc<[String]>> {
        let columns = self.open.last()?.columns.as_ref()?;
        text.starts_with('[').then(|| columns.clone())
    }

    /// The length of the punctuation between records that `text` starts with.
    pub fn consume_punctuation(&mut self, text: &str) -> Option<usize> {
        match text.as_bytes().first()? {
            b'[' if is_record_array_start(text) => self.push_array(0, None),
            b',' if !self.open.is_empty() || is_object_start(text[1..].trim_ascii_start()) => {}
            b']' => match self.open.pop()?.wrappers {
                0 => {}
                depth => {
                    let length = 1 + measure_to_close(&text[1..], depth, 0).unwrap_or(text.len() - 1);
                    self.has_skipped_records |= contains_records(&text[1..length]);
                    return Some(length);
                }
            },
            _ => return None,
        }
        Some(1)
    }

    /// Enters the list of records in the object that `text` starts with, and returns the length up to there.
    pub fn enter_envelope(&mut self, text: &str, length: usize) -> Option<usize> {
        let (mut empty, mut columns) = (None, None);
        let listed = find_keyed_arrays(&text[..length]).find_map(|(index, outer_depth, key)| {
            let is_one_of = |keys: &[&str]| keys.iter().any(|known| known.eq_ignore_ascii_case(key));
            let first = text[index + 1..].trim_ascii_start();
            if is_one_of(&COLUMN_KEYS) {
                columns = parse_column_names(&text[index..]);
            } else if is_one_of(&ROW_KEYS) && columns.is_some() && first.starts_with(['[', ']']) {
                return Some((index, outer_depth, columns.take()));
            } else if is_one_of(&ENVELOPE_KEYS) && first.starts_with(']') && length <= MAX_EMPTY_ENVELOPE_BYTES {
                empty.get_or_insert((index, outer_depth, None));
            }
            (is_one_of(&ENVELOPE_KEYS) && is_object_start(first)).then_some((index, outer_depth, None))
        });
        let (index, outer_depth, columns) = listed.or(empty)?;
        self.push_array(outer_depth, columns);
        Some(index + 1)
    }

    fn push_array(&mut self, wrappers: usize, columns: Option<Rc<[String]>>) {
        // Truncated arrays are never closed.
        if self.open.len() >= MAX_NESTING_DEPTH {
            self.open.clear();
        }
        self.open.push(OpenArray { wrappers, columns });
    }
}
