use std::io::{Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::*;

pub fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_parses_equal(variant: impl AsRef<[u8]>, original: &str, label: &str) {
    let (variant, original) = (parse_input(variant), parse_input(original));
    assert_eq!(
        (variant.records, format_behaviours(&variant)),
        (original.records, format_behaviours(&original)),
        "{label}"
    );
}

#[test]
fn encoding_line_endings_and_compression_do_not_change_the_result() {
    for (format, original) in list_samples() {
        let windows = format!("\u{feff}{}", original.replace('\n', "\r\n"));
        let (first, second) = original.as_bytes().split_at(original.len() / 2);
        let variants = [
            windows.clone().into_bytes(),
            windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            format!("\n\n{}\n \n", original.trim_end()).into_bytes(),
            original.trim_end().into(),
            original.replace('\n', "\r").into_bytes(),
            compress_gzip(original.as_bytes()),
            [compress_gzip(first), compress_gzip(second)].concat(),
        ];
        for (index, variant) in variants.iter().enumerate() {
            assert_parses_equal(variant, &original, &format!("{format}, variant {index}"));
        }
    }
}

#[test]
fn ansi_colours_no_break_spaces_and_prefixes_are_stripped() {
    let original = read_sample("syslog");
    assert_parses_equal(original.replace("Mar ", "\x1b[01;31m\x1b[KMar\x1b[m\x1b[K "), &original, "coloured");
    assert_parses_equal(original.replace(' ', "\u{a0}"), &original, "no-break spaces");
    for (prefix, original) in [
        ("logs/auth.log.1:", original),
        ("access.log:", read_sample("web-access")),
        ("web-1  | ", read_sample("web-fields")),
    ] {
        assert_parses_equal(
            original.lines().map(|line| format!("{prefix}{line}\n")).collect::<String>(),
            &original,
            prefix,
        );
    }
}

#[test]
fn json_reads_the_same_as_lines_as_an_array_and_in_an_envelope() {
    let original = read_sample("suricata-eve");
    let records: Vec<Value> = original.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let hits: Vec<_> = records.iter().map(|record| json!({"_id": "1", "_source": record})).collect();
    let containers = [
        json!(records),
        json!({"count": 3, "errors": [], "value": records, "zone": {"next": "]}"}}),
        json!({"hits": {"hits": hits, "total": {"value": 3}}, "took": 4}),
        json!([{"results": records[..1]}, {"results": []}, {"results": records[1..]}]),
    ];
    for container in containers {
        assert_parses_equal(container.to_string(), &original, "on one line");
        assert_parses_equal(format!("{container:#}"), &original, "pretty");
    }
    assert_parses_equal(
        records.iter().map(|record| format!("{record:#}")).collect::<String>(),
        &original,
        "back to back",
    );
}

#[test]
fn container_runtime_timestamp_prefix_is_stripped() {
    for original in [read_sample("web-access"), read_sample("web-error"), read_sample("suricata-eve")] {
        for prefix in ["2026-03-02T08:14:07.123456789Z stdout F ", "2026-03-02T08:14:07.123456789Z "] {
            let stamped: String = original.lines().map(|line| format!("{prefix}{line}\n")).collect();
            assert_parses_equal(stamped, &original, prefix);
        }
    }
}

#[test]
fn wrapped_record_parses_like_the_bare_record() {
    let wrappers: [fn(&str) -> Value; 4] = [
        |line| json!({"log": format!("{line}\n"), "stream": "stdout"}),
        |line| json!({"Type": "Notification", "TopicArn": "arn:aws:sns:eu-west-1:111122223333:a", "Message": line}),
        |line| json!({"result": {"_raw": line}}),
        |line| json!({"textPayload": json!({"log": line, "stream": "stderr"}).to_string()}),
    ];
    for format in ["web-access", "suricata-eve", "guardduty", "cef", "auditd", "windows-xml"] {
        let original = read_sample(format);
        for wrapper in wrappers {
            let wrapped: String = original.lines().map(|line| format!("{}\n", wrapper(line))).collect();
            assert_parses_equal(&wrapped, &original, &wrapped);
        }
    }
}

#[test]
fn unknown_or_too_deeply_wrapped_text_is_an_error() {
    let wrap = |text: String| json!({"log": text, "stream": "stdout"}).to_string();
    let alert = read_sample("suricata-eve").lines().next().unwrap().to_owned();
    let deep = wrap(wrap(wrap(alert)));
    assert_eq!(parse_input(&deep).formats, ["suricata-eve"]);
    for text in [wrap("listening on port 80".into()), wrap(deep)] {
        assert!(try_parse_input(text).unwrap_err().message.contains("the wrapped log line"));
    }
}

#[test]
fn query_result_columns_and_rows_parse_like_csv() {
    let original = "Time,Alert,Source_IP\n2026-03-02 08:14:07,Web shell,203.0.113.9\n2026-03-02 08:15:00,,198.51.100.7";
    let rows =
        json!([["2026-03-02 08:14:07", "Web shell", "203.0.113.9"], ["2026-03-02 08:15:00", null, "198.51.100.7"]]);
    let names = ["Time", "Alert", "Source_IP"];
    let columns = names.map(|name| json!({"name": name, "type": "string"}));
    let table = |row: usize| json!({"name": "PrimaryResult", "columns": columns, "rows": [rows[row]]});
    let responses = [
        json!({"tables": [table(0), {"columns": columns, "rows": []}, table(1)]}),
        json!({"messages": [], "fields": names, "rows": rows}),
        json!({"columns": columns, "values": rows, "took": 3}),
    ];
    for response in responses {
        for text in [response.to_string(), format!("{response:#}")] {
            assert_parses_equal(&text, original, &text);
            for corruption in ["oops", "1, 2"] {
                let records = parse_input(text.replace("\"Web shell\"", corruption)).records;
                assert_eq!((records.read, records.unreadable), (1, 1), "{corruption} in {text}");
            }
        }
    }
}

#[test]
fn xml_exports_parse_alike_and_only_a_malformed_event_is_skipped() {
    let original = read_sample("windows-xml");
    let variant =
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<Events>{}</Events>", original.replace('\n', ""));
    assert_parses_equal(&variant, &original, "Event Viewer");
    assert_parses_equal(variant.replace("><", ">\n  <").replace('\'', "\""), &original, "indented");
    assert_parses_equal(original.replace("&amp;", "&"), &original, "unescaped");
    for damaged in [variant.replacen("</EventData></Event>", "", 1), variant.replacen("</System>", "</Sys>", 1)] {
        let records = parse_input(damaged).records;
        assert_eq!((records.read, records.unreadable), (1, 1));
    }
}

#[test]
fn multibyte_characters_are_preserved_across_block_boundaries() {
    let line = format!("Mar  2 08:14:07 web-1 sshd[7]: Invalid user {} from 203.0.113.9\n", "€".repeat(60));
    // Over 8 MiB, which is read in three pieces.
    let behaviour = parse_single_behaviour(&line.repeat(40_000));
    assert_eq!((behaviour.count, behaviour.sightings.last().unwrap().line), (40_000, 40_000));
}

#[test]
fn an_envelope_may_be_larger_than_any_record() {
    let records = vec![read_sample("snort3-json").lines().next().unwrap().to_owned(); 10_000];
    let parsed = parse_input(format!("{{\"took\": 1, \"alerts\": [\n{}\n], \"more\": false}}", records.join(",\n")));
    assert_eq!((parsed.records.read, parsed.records.unreadable), (10_000, 0));
    assert_eq!(parsed.behaviours[0].sightings.last().unwrap().line, 10_001);
}

#[test]
fn a_table_reads_the_same_from_any_spreadsheet() {
    let rows = [
        "Time,Alert,Source IP,Host",
        "2026-03-02 08:14:07,Web shell,203.0.113.9,web-1",
        "2026-03-02 08:15:00,Port scan,198.51.100.7,web-1",
    ];
    let original = rows.join("\n");
    let quoted = rows.map(|row| format!("\"{}\"", row.replace(',', "\",\"")));
    let variants = [
        original.replace(',', ";"),
        original.replace(',', "\t"),
        original.replace(',', " , "),
        format!("sep=;\n{}", original.replace(',', ";")),
        format!("Alerts of the week,,,\nExported for the audit\n,,,\n{original}\n,,,\n"),
        format!("#TYPE Alert\r\n{}", quoted.join("\r\n")),
        [rows[0], "", rows[1], ",,,", rows[0], rows[2]].join("\n"),
        rows.map(|row| format!("{row},")).join("\n"),
        [rows[0], ":--,---,---,--:", rows[1], rows[2]].map(|row| format!("| {} |\n", row.replace(',', " | "))).concat(),
        rows.map(|row| format!("\t{}", row.replace(',', "\t"))).join("\n"),
    ];
    for text in variants {
        assert_parses_equal(&text, &original, &text);
    }
}

#[test]
fn rows_are_parsed_despite_a_hash_prefix_or_an_unmapped_first_row() {
    let rows = "#2,Web shell,203.0.113.9\n# checked, by, hand\n#3,Port scan,198.51.100.7\n";
    for (first_row, unreadable) in [("", 0), ("1,,\n", 1)] {
        let parsed = parse_input(format!("Ticket,Alert,Source IP\n{first_row}{rows}"));
        assert_eq!((parsed.formats.join(" "), parsed.behaviours.len()), ("generic".into(), 2));
        assert_eq!(parsed.records.unreadable, unreadable);
    }
}

#[test]
fn all_formats_can_be_concatenated() {
    let samples = list_samples();
    let parsed = parse_input(samples.iter().map(|(_, sample)| sample.as_str()).collect::<String>());
    let expected_count: u64 = samples.iter().map(|(_, sample)| parse_input(sample).records.read).sum();
    assert_eq!((parsed.records.read, parsed.problems), (expected_count, vec![]));
}

#[test]
fn malformed_record_is_reported_with_its_line_and_the_rest_are_parsed() {
    let eve = read_sample("suricata-eve");
    let lines: Vec<_> = eve.lines().collect();
    let text = [lines[0], &lines[1][..90], "%%%", lines[2], "{\"colour\": \"blue\"}", &lines[0][..50]].join("\n");
    let parsed = parse_input(text);
    assert_eq!((parsed.records.read, parsed.records.unreadable), (2, 4));
    let causes = ["invalid JSON", "no known format", "no mapping recognises", "truncated"];
    for ((line, cause), expected) in parsed.problems.iter().zip([2, 3, 5, 6].into_iter().zip(causes)) {
        assert!(*line == expected.0 && cause.contains(expected.1), "{line}: {cause}");
    }
}

#[test]
fn only_the_malformed_element_of_an_array_is_skipped() {
    let records: Vec<Value> =
        read_sample("suricata-eve").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for text in [json!(records).to_string(), format!("{:#}", json!({"events": records}))] {
        let parsed = parse_input(text.replace("9000002", "oops"));
        assert_eq!((parsed.records.read, parsed.records.unreadable), (2, 1));
        let parsed = parse_input(&text[..text.len() - 60]);
        assert_eq!((parsed.records.read, parsed.records.unreadable), (2, 1));
    }
}

#[test]
fn truncated_gzip_file_yields_the_preceding_records() {
    let line = |index| format!("Mar  2 08:14:07 web-1 sshd[{index}]: Invalid user a from 203.0.113.9 port {index}\n");
    let compressed = compress_gzip((0..20_000).map(line).collect::<String>().as_bytes());
    let parsed = parse_input(&compressed[..compressed.len() / 2]);
    assert!(
        parsed.records.read > 5000 && parsed.problems.iter().any(|(_, cause)| cause.contains("truncated or corrupt")),
        "{:?}",
        parsed.problems
    );
}

#[test]
fn directory_yields_sorted_files_except_hidden_and_empty_ones() {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in [("b.log", "b"), ("a/c.log", "c"), (".git/d", "d"), ("empty.log", "")] {
        std::fs::create_dir_all(directory.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    let mut text = String::new();
    for mut source in stair_intake::open_sources(&[directory.path().into()]).unwrap() {
        source.reader.read_to_string(&mut text).unwrap();
    }
    assert_eq!(text, "cb");
    assert!(
        stair_intake::open_sources(&[directory.path().join("absent.log")])
            .err()
            .unwrap()
            .message
            .contains("absent.log")
    );
}
