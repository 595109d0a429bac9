//! Decodes JSON lines and table rows in parallel, ahead of the sequential reader.
//!
//! It retains only what the reader would decode at the same offset, so the result is identical without it.

use std::collections::VecDeque;

use rayon::prelude::*;

use crate::Clock;
use crate::input::InputWindow;
use crate::limits::MAX_RECORD_BYTES;
use crate::mapping::{Mappings, conversion};
use crate::merge::{Aggregator, DuplicateEvent};
use crate::normalize::truncate_bytes;
use crate::parsed_event::ParsedEvent;
use crate::records::{Row, Table, json};
use crate::time::{DateOrder, TimestampParser};

/// With less buffered text, thread overhead exceeds the gain.
const MIN_PARALLEL_BYTES: usize = 256 << 10;
const TASK_BYTES: usize = 32 << 10;
/// If at most half of the buffer was decoded, the next attempt is this many buffer lengths later.
const BACKOFF_FACTOR: u64 = 10;

struct DecodedRecord<'m> {
    offset: u64,
    length: usize,
    /// A row's quoted cells may hold line ends.
    lines: u64,
    /// The offset of the next line, if only whitespace follows the record.
    next_line: Option<u64>,
    format: &'m str,
    event: DecodedEvent,
}

enum DecodedEvent {
    Duplicate(DuplicateEvent),
    New(Box<ParsedEvent<'static>>),
}

pub struct ReadAhead<'m> {
    mappings: &'m Mappings,
    clock: &'m Clock,
    decoded: VecDeque<DecodedRecord<'m>>,
    /// The date order with which `decoded` was parsed.
    order: DateOrder,
    next_attempt_offset: u64,
}

impl<'m> ReadAhead<'m> {
    pub fn new(mappings: &'m Mappings, clock: &'m Clock) -> Self {
        Self { mappings, clock, decoded: VecDeque::new(), order: DateOrder::Unknown, next_attempt_offset: 0 }
    }

    /// Aggregates the consecutive decoded records at the offset of `window`, and returns their length in bytes.
    pub fn merge_records(
        &mut self,
        window: &InputWindow,
        table: Option<&Table>,
        order: DateOrder,
        merger: &mut Aggregator,
    ) -> Option<usize> {
        let (buffered, offset) = (window.peek_buffer(), window.offset);
        // The first date resolves the order. Later changes wait for the next attempt, as they can occur on every line.
        let is_order_resolved = self.order == DateOrder::Unknown && order != DateOrder::Unknown;
        if (offset >= self.next_attempt_offset || is_order_resolved) && buffered.len() >= MIN_PARALLEL_BYTES {
            self.order = order;
            self.refill_queue(buffered, offset, table, merger);
        }
        if order != self.order {
            return None;
        }
        while self.decoded.front()?.offset < offset {
            self.decoded.pop_front();
        }
        let (mut expected, mut consumed_bytes, mut line) = (Some(offset), None, window.line);
        while let Some(decoded) = self.decoded.pop_front_if(|decoded| Some(decoded.offset) == expected) {
            match decoded.event {
                DecodedEvent::Duplicate(repeat) => {
                    if !merger.add_duplicate(repeat, line) {
                        break;
                    }
                }
                DecodedEvent::New(event) => merger.add_event(*event, line),
            }
            merger.count_record(decoded.format);
            line += decoded.lines;
            (expected, consumed_bytes) = (decoded.next_line, Some((decoded.offset - offset) as usize + decoded.length));
        }
        consumed_bytes
    }

    /// Discards the decoded rows when the table header changes.
    pub fn clear(&mut self) {
        self.decoded.clear();
    }

    fn refill_queue(&mut self, buffered: &str, offset: u64, table: Option<&Table>, merger: &Aggregator) {
        let (text, _) = buffered.rsplit_once('\n').unwrap_or_default();
        let tasks: Vec<_> = split_into_tasks(text).collect();
        let decoded = tasks.into_par_iter().flat_map_iter(|lines| {
            let (time_parser, mut table) = (TimestampParser::new(self.clock), table.cloned());
            time_parser.order.set(self.order);
            let (mut rest, mut found) = (lines, Vec::new());
            while let Some(unread) = text.substr_range(rest).filter(|_| !rest.is_empty()) {
                let record = rest.trim_start_matches([' ', '\t', '\r']);
                // A row may start with an empty cell.
                let table = table.as_mut().filter(|_| record.len() == rest.len());
                let decoded = self.decode_record(
                    record,
                    offset + (unread.end - record.len()) as u64,
                    table,
                    &time_parser,
                    merger,
                );
                let after = &record[decoded.as_ref().map_or(0, |decoded| decoded.length)..];
                rest = after.get(get_line_length(after) + 1..).unwrap_or_default();
                found.extend(decoded);
            }
            found
        });
        self.decoded = decoded.collect();
        let used: usize = self.decoded.iter().map(|decoded| decoded.length).sum();
        self.next_attempt_offset =
            offset + if 2 * used > text.len() { text.len() as u64 } else { BACKOFF_FACTOR * buffered.len() as u64 };
    }

    /// The record that `text` starts with, unless its meaning depends on the lines before it.
    fn decode_record(
        &self,
        text: &str,
        offset: u64,
        table: Option<&mut Table>,
        time_parser: &TimestampParser,
        merger: &Aggregator,
    ) -> Option<DecodedRecord<'m>> {
        let text = truncate_bytes(text, MAX_RECORD_BYTES);
        let is_json = json::is_object_start(text);
        let (fields, length, lines) = if is_json {
            let (fields, length) = json::parse_value(&text[..get_line_length(text)]).ok()?;
            (fields, length, 1)
        } else {
            // Before a row, the reader looks for blank lines, JSON's punctuation, XML and a byte-order mark.
            let row = table.filter(|_| !text.starts_with(['\n', '[', ',', ']', '<', '\u{feff}']))?.parse_row(text);
            // A row that consumes all of `text` may be incomplete.
            let (Row::Cells(fields), length) = row.filter(|(_, length)| *length < text.len())? else { return None };
            let row_text = text[..length].trim_ascii_end();
            (fields, row_text.len(), 1 + memchr::memchr_iter(b'\n', row_text.as_bytes()).count() as u64)
        };
        let found = if is_json { self.mappings.find_specific(&fields) } else { self.mappings.find_any(&fields) }?;
        let keep = |event: ParsedEvent| {
            merger
                .to_duplicate(&event)
                .map_or_else(|| DecodedEvent::New(event.into_owned().into()), DecodedEvent::Duplicate)
        };
        let says = found.with_record(|record| conversion::convert_standalone_record(record, time_parser).map(keep));
        let says = says.filter(|_| time_parser.order.replace(self.order) == self.order)?;
        let end = length + get_line_length(&text[length..]);
        let next_line = text[length..end].trim_ascii().is_empty().then_some(offset + end as u64 + 1);
        Some(DecodedRecord { offset, length, lines, next_line, format: found.get_format_name(), event: says })
    }
}

fn get_line_length(text: &str) -> usize {
    memchr::memchr(b'\n', text.as_bytes()).unwrap_or(text.len())
}

/// Splits `text` at the first newline after each [`TASK_BYTES`].
fn split_into_tasks(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = text.as_bytes().get(TASK_BYTES..).and_then(|after| Some(TASK_BYTES + memchr::memchr(b'\n', after)?));
        rest = end.map(|end| &text[end + 1..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}
