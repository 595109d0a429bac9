//! Dispatches each record of an input to the decoder that recognises it, so that formats can be mixed.

use std::io::{self, Read};

use stair_api::{ErrorKind, Result};

use crate::input::InputWindow;
use crate::ioc_extraction::{self, UnparsedLines};
use crate::limits::{Limits, MAX_LEADING_UNREADABLE_RECORDS, MAX_RECORD_BYTES, MAX_WRAPPER_DEPTH};
use crate::lines::{self, AuditParser, LineParser};
use crate::mapping::{MappedRecord, MappingMatch, Mappings, conversion};
use crate::merge::Aggregator;
use crate::parsed_event::ParsedEvent;
use crate::read_ahead::ReadAhead;
use crate::records::envelope::{self, ArrayStack};
use crate::records::{Fields, HeaderDetector, Row, Table, json, labelled, pairs, xml};
use crate::time::{RecordTime, TimestampParser};
use crate::{Activity, Clock, ParsedInput, gaps};

/// Lines that frame records: comments, code fences, and the headings of `tail`, `journalctl` and `ausearch`.
const FRAMING_PREFIXES: [&str; 7] = ["#", "// ", "```", "==> ", "-- ", "----", "time->"];
/// What Kubernetes' container runtimes put between the time and a line.
const CONTAINER_STREAM_TAGS: [&str; 2] = [" stdout F ", " stderr F "];
/// Past this many unreadable lines, even one that names no party is a coverage gap.
const MAX_IGNORABLE_LINES: u64 = 10_000;
const EMBEDDED_MARKERS: [&str; 4] = ["CEF:", "{\"", "node=", "type="];

pub fn read_input(
    input: &mut (dyn Read + Send),
    mappings: &Mappings,
    clock: &Clock,
    limits: Limits,
) -> Result<ParsedInput> {
    let digest = InputWindow::with_input(input, |window| parse_input(window, mappings, clock, limits))
        .map_err(|error| ErrorKind::Invalid.error(error))?;
    match (digest.records.read, digest.problems.first()) {
        (0, None) => Err(ErrorKind::EmptyInput.error("the input is empty")),
        (0, Some((line, cause))) => {
            Err(ErrorKind::Invalid.error(format!("the input contains no recognised record (line {line}: {cause})")))
        }
        _ => Ok(digest),
    }
}

fn parse_input(mut window: InputWindow, mappings: &Mappings, clock: &Clock, limits: Limits) -> io::Result<ParsedInput> {
    let time_parser = TimestampParser::new(clock);
    let mut reader = InputReader::new(mappings, clock, &time_parser, limits);
    while !reader.should_abort() {
        window.fill()?;
        let buffered = window.peek_buffer();
        if buffered.is_empty() {
            break;
        }
        let blank = buffered.bytes().take_while(|byte| byte.is_ascii_whitespace() || *byte == 0).count();
        // A tab can be the empty first cell of a row.
        let starts_row = buffered.starts_with('\t')
            && !buffered[..blank].contains('\n')
            && !buffered[blank..].starts_with(['{', '[', ']', ',']);
        if blank > 0 && !starts_row {
            let line_start = buffered[..blank].rfind('\n').map(|newline| newline + 1);
            reader.indent = blank - line_start.unwrap_or(0);
            window.advance(line_start.unwrap_or(blank));
            continue;
        }
        reader.line = window.line;
        match reader.read_next(&window) {
            StepOutcome::Consumed(bytes) => window.advance(bytes),
            StepOutcome::TooLong => {
                let cause = format!("the record is longer than {} MiB", MAX_RECORD_BYTES >> 20);
                reader.merger.count_unreadable(reader.line, cause);
                reader.merger.record_gap(gaps::OVERSIZED_RECORDS);
                window.skip_line()?;
                while envelope::is_continuation_line(window.peek_record(), reader.indent) {
                    window.skip_line()?;
                }
            }
        }
        reader.indent = 0;
    }
    if let Some(truncation_error) = window.truncation_error {
        reader.merger.count_unreadable(window.line, truncation_error);
        reader.merger.record_gap(gaps::TRUNCATED_INPUT);
    }
    if reader.arrays.has_skipped_records {
        reader.merger.record_gap(gaps::SKIPPED_LISTS);
    }
    reader.audit.finish(&mut reader.merger);
    reader.unparsed_lines.finish(&mut reader.merger);
    Ok(reader.merger.finish())
}

/// Strips ANSI colours and no-break spaces from `text`. `None` if it has neither.
fn strip_formatting(text: &str) -> Option<String> {
    let mut pieces = text.contains(['\x1b', '\u{a0}']).then(|| text.split("\x1b["))?;
    let first = pieces.next();
    let uncoloured = pieces.map(|piece| piece.split_once(['m', 'K']).map_or(piece, |(_, rest)| rest));
    Some(first.into_iter().chain(uncoloured).collect::<String>().replace('\u{a0}', " "))
}

enum StepOutcome {
    Consumed(usize),
    TooLong,
}

struct InputReader<'c> {
    mappings: &'c Mappings,
    timestamp_parser: &'c TimestampParser,
    line: u64,
    indent: usize,
    /// The number of records that wrap the current one.
    wrapper_depth: usize,
    read_ahead: ReadAhead<'c>,
    lines: LineParser<'c>,
    arrays: ArrayStack,
    headers: HeaderDetector,
    table: Option<Table>,
    audit: AuditParser,
    unparsed_lines: UnparsedLines,
    merger: Aggregator,
}

impl<'c> InputReader<'c> {
    fn new(mappings: &'c Mappings, clock: &'c Clock, time_parser: &'c TimestampParser, limits: Limits) -> Self {
        Self {
            mappings,
            timestamp_parser: time_parser,
            line: 1,
            indent: 0,
            wrapper_depth: 0,
            read_ahead: ReadAhead::new(mappings, clock),
            lines: LineParser::new(time_parser),
            arrays: ArrayStack::default(),
            headers: HeaderDetector::default(),
            table: None,
            audit: AuditParser::default(),
            unparsed_lines: UnparsedLines::default(),
            merger: Aggregator::new(limits),
        }
    }

    fn should_abort(&self) -> bool {
        self.merger.get_record_counts().read == 0
            && self.merger.get_record_counts().unreadable >= MAX_LEADING_UNREADABLE_RECORDS
    }

    fn report_unreadable(&mut self, cause: impl ToString) {
        self.merger.count_unreadable(self.line, cause);
        self.merger.record_gap(gaps::UNREADABLE_RECORDS);
    }

    fn read_next(&mut self, window: &InputWindow) -> StepOutcome {
        let buffered = window.peek_buffer();
        if let Some(columns) = self.arrays.get_columns(buffered) {
            return self.read_json_row(window.peek_record(), &columns, window.has_more());
        }
        if buffered.starts_with('<')
            && let Some(step) = self.read_xml(window.peek_record(), window.has_more())
        {
            return step;
        }
        if buffered.starts_with(['[', ',', ']'])
            && let Some(bytes) = self.arrays.consume_punctuation(window.peek_record())
        {
            return StepOutcome::Consumed(bytes);
        }
        let is_json = json::is_object_start(buffered);
        if (is_json || self.table.is_some())
            && let Some(length) = self.read_ahead.merge_records(
                window,
                self.table.as_ref(),
                self.timestamp_parser.order.get(),
                &mut self.merger,
            )
        {
            return StepOutcome::Consumed(length);
        }
        if is_json {
            return self.read_json(window.peek_record(), window.has_more());
        }
        // Concatenated files keep their byte-order marks.
        if buffered.starts_with('\u{feff}') {
            return StepOutcome::Consumed('\u{feff}'.len_utf8());
        }
        let length = match memchr::memchr(b'\n', buffered.as_bytes()).filter(|newline| *newline < MAX_RECORD_BYTES) {
            Some(newline) => newline + 1,
            None if window.has_more() => return StepOutcome::TooLong,
            None => buffered.len(),
        };
        let text = buffered[..length].trim_ascii();
        if let Some(table) = Table::from_declaration(text) {
            self.begin_table(table);
            return StepOutcome::Consumed(length);
        }
        if let Some(length) = self.read_row(window).or_else(|| self.read_single_line(text).then_some(length)) {
            return StepOutcome::Consumed(length);
        }
        let buffered = window.peek_record();
        let known = self
            .read_multiline_record(buffered)
            .or_else(|| self.read_header(buffered))
            .or_else(|| self.read_copied_line(text).then_some(length));
        if known.is_none() {
            self.handle_unparsed_line(text, buffered);
        }
        StepOutcome::Consumed(known.unwrap_or(length))
    }

    fn read_json(&mut self, buffered: &str, has_more: bool) -> StepOutcome {
        let parsed = json::parse_value(buffered);
        if let Ok((fields, length)) = &parsed
            && let Some(found) = self.mappings.find_specific(fields)
        {
            self.apply_mapping(found, None);
            return StepOutcome::Consumed(*length);
        }
        let length = parsed
            .as_ref()
            .ok()
            .map(|(_, length)| *length)
            .or_else(|| envelope::measure_malformed_value(buffered, self.indent));
        let record_text = &buffered[..length.unwrap_or(buffered.len())];
        if let Some(bytes) = self.arrays.enter_envelope(buffered, record_text.len()) {
            return StepOutcome::Consumed(bytes);
        }
        match &parsed {
            Ok((fields, _)) => match self.mappings.find_generic(fields) {
                Some(found) => self.apply_mapping(found, None),
                None => self.report_unreadable("no mapping recognises this JSON record"),
            },
            Err(_) if length.is_none() && has_more => return StepOutcome::TooLong,
            Err(cause) => self.report_unreadable(cause),
        }
        StepOutcome::Consumed(record_text.len())
    }

    fn read_json_row(&mut self, buffered: &str, columns: &[String], has_more: bool) -> StepOutcome {
        let (fields, length) = match json::parse_value(buffered) {
            Ok((cells, length)) => {
                (cells.with_columns(columns).ok_or("the row does not match the columns".into()), Some(length))
            }
            Err(cause) => (Err(cause), envelope::measure_malformed_value(buffered, self.indent)),
        };
        if length.is_none() && has_more {
            return StepOutcome::TooLong;
        }
        self.handle_decoded(fields, "row");
        StepOutcome::Consumed(length.unwrap_or(buffered.len()))
    }

    fn read_xml(&mut self, buffered: &str, has_more: bool) -> Option<StepOutcome> {
        if !xml::is_event_start(buffered) {
            return xml::measure_framing(buffered).map(StepOutcome::Consumed);
        }
        let length = match xml::measure_event(buffered) {
            None if has_more => return Some(StepOutcome::TooLong),
            length => length.unwrap_or(buffered.len()),
        };
        self.handle_decoded(xml::parse_event(&buffered[..length]), "XML record");
        Some(StepOutcome::Consumed(length))
    }

    fn handle_decoded(&mut self, fields: std::result::Result<Fields, String>, kind: &str) {
        match fields {
            Ok(fields) if self.map_fields(&fields, None) => {}
            Ok(_) => self.report_unreadable(format!("no mapping recognises this {kind}")),
            Err(cause) => self.report_unreadable(cause),
        }
    }

    fn apply_mapping(&mut self, found: MappingMatch, fallback_time: Option<RecordTime>) {
        found.with_record(|record| {
            if self.read_wrapped_record(record) {
                return;
            }
            let is_read =
                conversion::convert_record(record, &mut self.lines, self.timestamp_parser, &mut |mut event| {
                    event.time = event.time.or(fallback_time);
                    self.merger.add_event(event, self.line);
                });
            if is_read {
                self.merger.count_record(found.get_format_name());
            } else {
                self.report_unreadable("the wrapped log line is in no known format");
            }
        });
        if let Some(warning) = self.timestamp_parser.take_order_warning() {
            self.merger.add_warning(self.line, warning);
        }
    }

    /// Reads the record that a log shipper, a queue or a search tool wrapped in `record`.
    fn read_wrapped_record(&mut self, record: &MappedRecord) -> bool {
        let Some(text) = conversion::get_wrapped_text(record).filter(|_| self.wrapper_depth < MAX_WRAPPER_DEPTH) else {
            return false;
        };
        self.wrapper_depth += 1;
        let is_read = self.read_embedded_record(&text, &|time_parser| conversion::parse_time(record, time_parser));
        self.wrapper_depth -= 1;
        is_read
    }

    fn map_fields(&mut self, fields: &Fields, fallback_time: Option<RecordTime>) -> bool {
        self.mappings.find_any(fields).map(|found| self.apply_mapping(found, fallback_time)).is_some()
    }

    fn read_row(&mut self, window: &InputWindow) -> Option<usize> {
        let mut table = self.table.take()?;
        let length = table.parse_row(window.peek_record()).and_then(|(row, length)| match row {
            Row::Cells(fields) => self.map_fields(&fields, None).then_some(length),
            Row::Filler => Some(length),
        });
        self.table = Some(table);
        length
    }

    fn read_header(&mut self, buffered: &str) -> Option<usize> {
        let (table, length) = self.headers.detect_table(buffered, |row| self.mappings.find_any(row).is_some())?;
        self.unparsed_lines.drop_title(self.line);
        self.begin_table(table);
        Some(length)
    }

    fn begin_table(&mut self, table: Table) {
        self.table = Some(table);
        self.read_ahead.clear();
    }

    fn read_single_line(&mut self, text: &str) -> bool {
        let parsed_line = self.lines.parse_line(text);
        let is_routine = |event: &ParsedEvent| {
            matches!(event.what.activity, Activity::Routine { .. }) && event.what.remote.is_none()
        };
        let is_uninformative = parsed_line.as_ref().is_none_or(|(_, event)| event.as_ref().is_some_and(is_routine));
        if is_uninformative && (self.read_embedded_record(text, &|_| None) || self.is_diagnostic_line(text)) {
            return true;
        }
        let Some((format, event)) = parsed_line else {
            return pairs::parse_record(text, self.timestamp_parser)
                .is_some_and(|(fields, time)| self.map_fields(&fields, time));
        };
        self.merger.count_record(format);
        if let Some(event) = event {
            self.merger.add_event(event, self.line);
        }
        true
    }

    fn is_diagnostic_line(&self, text: &str) -> bool {
        let undated = self.timestamp_parser.parse_prefix(text).map_or(Some(text), |(_, rest)| rest.strip_prefix(": "));
        undated.is_some_and(|undated| self.mappings.is_diagnostic_line(undated))
    }

    /// Reads a line copied from a terminal: coloured, or prefixed by `grep` or a container runtime.
    fn read_copied_line(&mut self, text: &str) -> bool {
        let plain = strip_formatting(text);
        if plain.as_deref().is_some_and(|plain| self.read_single_line(plain)) {
            return true;
        }
        let text = plain.as_deref().unwrap_or(text);
        if let Some((_, rest)) = self.timestamp_parser.parse_prefix(text) {
            return self.read_single_line(
                CONTAINER_STREAM_TAGS.iter().find_map(|stream| rest.strip_prefix(stream)).unwrap_or(rest).trim(),
            );
        }
        let is_name =
            |(name, _): &(&str, &str)| !name.trim_end().contains([' ', '"']) && name.contains(char::is_alphabetic);
        let named = text.split_once(':').filter(is_name).or_else(|| text.split_once(" | ").filter(is_name));
        let rest = named.map_or(text, |(_, rest)| rest);
        let unnumbered = rest.trim_start_matches(|character: char| character.is_ascii_digit()).strip_prefix([':', '-']);
        named.is_some() && self.read_single_line(rest) || unnumbered.is_some_and(|rest| self.read_single_line(rest))
    }

    /// Reads CEF, JSON, XML or an audit record, bare or as the whole message of a syslog line. A marker later in a
    /// message can be attacker-controlled.
    fn read_embedded_record(
        &mut self,
        text: &str,
        get_outer_time: &dyn Fn(&TimestampParser) -> Option<RecordTime>,
    ) -> bool {
        if xml::is_event_start(text) {
            return xml::parse_event(text).is_ok_and(|fields| self.map_fields(&fields, None));
        }
        let starts_word = |index: &usize| *index == 0 || matches!(text.as_bytes()[index - 1], b' ' | b'>');
        let mut candidates =
            memchr::memchr3_iter(b'C', b'{', b'=', crate::normalize::truncate_bytes(text, 200).as_bytes())
                .map(|index| if text.as_bytes()[index] == b'=' { index.saturating_sub("type".len()) } else { index })
                .filter(|index| {
                    text.get(*index..)
                        .is_some_and(|rest| EMBEDDED_MARKERS.iter().any(|marker| rest.starts_with(marker)))
                });
        let (prefix, message) = text.split_at(candidates.find(starts_word).unwrap_or(0));
        let bare = prefix.is_empty() || prefix.starts_with('<') && prefix.len() <= "<191>".len();
        let (time, host) = match (!bare).then(|| self.lines.parse_header(prefix)) {
            Some(Some((time, host))) => (Some(time), host),
            Some(None) => return false,
            None => (None, ""),
        };
        let time_parser = self.timestamp_parser;
        let time = || get_outer_time(time_parser).or(time);
        if message.starts_with('{') {
            let Ok((fields, _)) = json::parse_value(message) else { return false };
            return self.mappings.find_specific(&fields).map(|found| self.apply_mapping(found, time())).is_some();
        }
        self.audit.parse_line(message, host, self.line, self.timestamp_parser, &mut self.merger)
            || pairs::parse_cef(message).is_some_and(|fields| self.map_fields(&fields, time()))
    }

    fn read_multiline_record(&mut self, buffered: &str) -> Option<usize> {
        if let Some((fields, length)) = labelled::parse_wazuh_alert(buffered) {
            return self.map_fields(&fields, None).then_some(length);
        }
        let (event, length) = lines::parse_full_alert(buffered, self.timestamp_parser)?;
        self.merger.count_record("snort-full");
        self.merger.add_event(event, self.line);
        Some(length)
    }

    fn handle_unparsed_line(&mut self, text: &str, buffered: &str) {
        if FRAMING_PREFIXES.iter().any(|start| text.starts_with(start)) {
            return;
        }
        let cause = match &self.table {
            _ if text.chars().any(|character| character.is_control() && !"\t\x1b".contains(character)) => {
                return self.report_unreadable("binary data; export it as text, JSON or CSV");
            }
            Some(table) if table.is_malformed_row(text) => {
                return self.report_unreadable("the row does not match the header");
            }
            _ if !buffered.contains('\n') && self.merger.get_record_counts().read > 0 => {
                "the last line is truncated or in no known format"
            }
            _ => "the line is in no known format",
        };
        // A malformed log line can be attacker-controlled, so no indicators are extracted from it.
        let is_logged = self.merger.get_record_counts().read > 0 && self.timestamp_parser.parse_prefix(text).is_some();
        if is_logged
            && self.merger.get_record_counts().unreadable < MAX_IGNORABLE_LINES
            && !ioc_extraction::contains_indicator(text)
        {
            self.merger.count_unreadable(self.line, cause);
        } else if is_logged || !self.unparsed_lines.try_push(self.line, text, cause) {
            self.report_unreadable(cause);
        }
    }
}
