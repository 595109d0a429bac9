//! Reads the journal, and finds the lines of it that the log files lack.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};

use flate2::bufread::MultiGzDecoder;
use jiff::{SignedDuration, Timestamp};
use stair_api::Result;

use super::Section;
use super::coverage::{Coverage, is_reported_incomplete};
use super::listing::RECENT_DAYS;
use crate::providers::linux::transport::{HostConnection, Script};

pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const MAX_JOURNAL_BYTES: usize = 128 << 20;
/// Authentication, privileged authentication and cron.
const FACILITY_FILTER: [&str; 3] = ["SYSLOG_FACILITY=4", "SYSLOG_FACILITY=10", "SYSLOG_FACILITY=9"];
/// Bounds memory while a compressed log is scanned. No syslog line is this long.
const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_SCANNED_BYTES: u64 = 4 << 30;

/// Oldest first. The host sends the newest entry first, so a limit or timeout loses only the oldest.
pub fn read_journal(link: &HostConnection, all_facilities: bool, coverage: &mut Coverage) -> Result<Vec<u8>> {
    let limits = [super::get_command_timeout(link), MAX_JOURNAL_BYTES.to_string()];
    let filter = if all_facilities { &[][..] } else { &FACILITY_FILTER };
    let output =
        link.run_checked(Script::default().add_call_with_list("read_journal", &[&limits[0], &limits[1]], filter))?;
    let newest_first = output.get_parts("journal").next().unwrap_or_default();
    let mut journal = reverse_entries(newest_first);
    let is_cut = newest_first.len() >= MAX_JOURNAL_BYTES || is_reported_incomplete(&output, "journal");
    if is_cut && !starts_before(&journal, Timestamp::now() - SignedDuration::from_hours(24 * i64::from(RECENT_DAYS))) {
        coverage.record_gap(&[Section::Logs], "the journal could not be read back to its oldest entries");
    }
    journal.extend(output.get_parts("ring-buffer").flatten());
    Ok(journal)
}

/// Keeps an entry's indented continuation lines with it, and drops a truncated last line.
fn reverse_entries(text: &[u8]) -> Vec<u8> {
    let mut end = memchr::memrchr(b'\n', text).map_or(0, |index| index + 1);
    let mut reversed = Vec::with_capacity(end);
    for start in memchr::memrchr_iter(b'\n', text).map(|index| index + 1).chain([0]) {
        if start < end && (start == 0 || text[start] != b' ') {
            reversed.extend_from_slice(&text[start..end]);
            end = start;
        }
    }
    reversed
}

fn starts_before(journal: &[u8], time: Timestamp) -> bool {
    let first_word = journal.split(|byte| *byte == b' ').next().unwrap_or_default();
    String::from_utf8_lossy(first_word).parse::<Timestamp>().is_ok_and(|oldest| oldest < time)
}

/// A syslog line from its tag on, without the timestamp and host name, whose formats differ.
fn get_message(line: &[u8]) -> &[u8] {
    let line = line.trim_ascii_end();
    let tag_end = memchr::memmem::find(line, b"]: ").or_else(|| memchr::memmem::find(line, b": "));
    tag_end.map_or(line, |end| &line[memchr::memrchr(b' ', &line[..end]).unwrap_or(0)..])
}

/// The lines of `journal` that are in none of `logs` (plain or gzip), because there are none or they were edited.
pub fn find_missing_lines<'a>(logs: impl IntoIterator<Item = &'a [u8]>, journal: &[u8]) -> Vec<u8> {
    if journal.is_empty() {
        return Vec::new();
    }
    let lines = || journal.split_inclusive(|byte| *byte == b'\n');
    let mut is_known: HashMap<&[u8], bool> = lines().map(|line| (get_message(line), false)).collect();
    for log in logs {
        let reader: Box<dyn BufRead> = if log.starts_with(GZIP_MAGIC) {
            Box::new(BufReader::new(std::io::Read::take(MultiGzDecoder::new(log), MAX_SCANNED_BYTES)))
        } else {
            Box::new(log)
        };
        let (mut reader, mut line) = (std::io::Read::take(reader, MAX_LINE_BYTES), Vec::new());
        // After a read error, the journal's copies of the remaining lines are kept.
        while reader.read_until(b'\n', &mut line).is_ok_and(|byte_count| byte_count > 0) {
            if let Some(known) = is_known.get_mut(get_message(&line)) {
                *known = true;
            }
            line.clear();
            reader.set_limit(MAX_LINE_BYTES);
        }
    }
    lines().filter(|line| !is_known[get_message(line)]).collect::<Vec<_>>().concat()
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn the_journal_adds_only_the_lines_that_were_wiped_from_the_files() {
        let file = "Jan  4 10:00:00 web sshd[7]: Accepted password for ana from 192.0.2.1 port 5 ssh2\n".as_bytes();
        let kept =
            "2027-01-04T10:00:00.000001+0000 web sshd[7]: Accepted password for ana from 192.0.2.1 port 5 ssh2\n";
        let wiped =
            "2027-01-04T09:55:00.000001+0000 web sshd[6]: Accepted password for bo from 192.0.2.9 port 6 ssh2\n";
        let mut compressed = Vec::new();
        flate2::read::GzEncoder::new(file, flate2::Compression::fast()).read_to_end(&mut compressed).unwrap();
        for log in [file, &compressed] {
            assert_eq!(find_missing_lines([log], format!("{wiped}{kept}").as_bytes()), wiped.as_bytes());
        }
        assert_eq!(find_missing_lines([], kept.as_bytes()), kept.as_bytes());
    }

    #[test]
    fn entries_are_reversed_with_their_continuation_lines() {
        assert_eq!(
            reverse_entries(b"third\nsecond\n  continued\nfirst\ntrunc"),
            b"first\nsecond\n  continued\nthird\n"
        );
        assert_eq!(reverse_entries(b""), b"");
    }

    #[test]
    fn the_oldest_entry_is_compared_with_the_start_of_the_window() {
        let window_start = "2027-01-01T00:00:00Z".parse().unwrap();
        assert!(starts_before(b"2026-12-31T10:00:00.000001+0000 web sshd[7]: x\n", window_start));
        assert!(!starts_before(b"2027-01-02T10:00:00.000001+00:00 web sshd[7]: x\n", window_start));
        assert!(!starts_before(b"", window_start));
    }
}
