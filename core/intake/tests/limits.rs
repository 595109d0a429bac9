use stair_intake::limits::{Limits, MAX_NESTING_DEPTH, MAX_PROBLEMS, MAX_RECORD_BYTES, RATIO_CHECK_THRESHOLD_BYTES};
use stair_types::facts::Activity;

use crate::containers::compress_gzip;
use crate::support::*;

const VALID_LINE: &str =
    "Mar  2 08:14:07 web-1 sshd[7]: Accepted password for deploy from 203.0.113.9 port 4000 ssh2\n";

#[test]
fn input_without_readable_records_is_rejected_with_the_cause() {
    let inputs: [(&[u8], _); 5] = [
        (b"", "empty"),
        (b" \r\n\n", "empty"),
        (b"Lorem ipsum dolor sit amet,\nconsectetur adipiscing elit.\n", "line 1: the line is in no known format"),
        (b"{\"colour\": \"blue\"}", "no mapping"),
        (b"ElfFile\x00\x01\x02\x03", "binary"),
    ];
    for (input, cause) in inputs {
        let error = try_parse_input(input).unwrap_err();
        let expected_kind =
            if cause == "empty" { stair_api::ErrorKind::EmptyInput } else { stair_api::ErrorKind::Invalid };
        assert!(error.kind == expected_kind && error.message.contains(cause), "{error}");
    }
}

#[test]
fn a_record_past_a_limit_is_skipped_and_the_next_is_read() {
    let long = "a".repeat(3 * MAX_RECORD_BYTES);
    let records = [
        (long.clone(), "longer than 1 MiB"),
        (format!("{{\n  \"a\": \"{long}\",\n  \"b\": 1\n}}"), "longer than 1 MiB"),
        (
            format!("{}1{}", "{\"a\":".repeat(MAX_NESTING_DEPTH + 1), "}".repeat(MAX_NESTING_DEPTH + 1)),
            "nested more than 64",
        ),
        ("{\"a\":".repeat(100_000), "nested more than 64"),
    ];
    for (record, cause) in records {
        let parsed = parse_input(format!("{record}\n{VALID_LINE}"));
        assert_eq!((parsed.records.read, parsed.records.unreadable), (1, 1));
        assert!(parsed.problems[0].1.contains(cause), "{:?}", parsed.problems);
    }
}

#[test]
fn a_compression_bomb_is_refused() {
    let member = compress_gzip(&vec![b'a'; 4 << 20]);
    let error = try_parse_input(member.repeat(2 * RATIO_CHECK_THRESHOLD_BYTES as usize / (4 << 20))).unwrap_err();
    assert!(error.message.contains("decompresses to more than"), "{error}");
}

#[test]
fn all_unreadable_records_are_counted_and_the_first_are_listed() {
    let parsed = parse_input(format!("{VALID_LINE}{}", "%%%\n".repeat(1000)));
    assert_eq!((parsed.records.unreadable, parsed.problems.len(), parsed.problems[0].0), (1000, MAX_PROBLEMS, 2));
}

#[test]
fn high_cardinality_requests_do_not_evict_a_login() {
    let capacity = Limits::default().context_behaviours;
    let requests = (0..capacity * 3 / 2).map(|index| {
        format!(
            "10.1.{}.{} - - [02/Mar/2026:08:14:07 +0000] \"GET /{index} HTTP/1.1\" 200 5\n",
            index / 256,
            index % 256
        )
    });
    let parsed = parse_input(requests.collect::<String>() + VALID_LINE);
    assert!(parsed.behaviours.len() <= capacity + 1);
    assert!(matches!(parsed.behaviours.last().unwrap().what.activity, Activity::Login { .. }));
    assert_eq!(
        parsed.behaviours.iter().map(|behaviour| behaviour.count).sum::<u64>() + parsed.unlisted,
        parsed.records.read
    );
}

#[test]
fn every_brute_force_source_is_retained_for_any_number_of_user_names() {
    let attempt = |index: usize| {
        let source = index / 30;
        format!(
            "Mar  2 08:14:07 web-1 sshd[{index}]: Invalid user u{index} from 198.18.{}.{}\n",
            source / 256,
            source % 256
        )
    };
    let parsed = parse_input((0..30_000).map(attempt).collect::<String>());
    let sources: std::collections::HashSet<_> =
        parsed.behaviours.iter().map(|behaviour| &behaviour.what.remote).collect();
    assert_eq!((sources.len(), parsed.unlisted), (1000, 0));
}
