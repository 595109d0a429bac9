use stair_intake::{Intake, check_mappings};

use crate::support::*;

const RECORD: &str = r#"{"sensor": "canary-2", "at": 1772439247, "peer": {"addr": "203.0.113.9"}, "tripped": "fake share", "score": 80}"#;

/// The example in the manual.
fn read_documented_mapping() -> String {
    let manual = std::fs::read_to_string(resolve_crate_path("../../docs/formats.md")).unwrap();
    manual.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0.to_owned()
}

fn create_mapping_directory(mapping: &str, sample: Option<&str>) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("canary.toml"), mapping).unwrap();
    sample.inspect(|sample| std::fs::write(directory.path().join("canary.sample"), sample).unwrap());
    directory
}

#[test]
fn every_built_in_mapping_has_a_sample_that_passes_the_check() {
    let checked = check_mappings(&resolve_crate_path("mappings"), &create_clock()).unwrap();
    assert!(checked.len() >= 20);
    for mapping in checked {
        mapping.outcome.unwrap();
    }
}

#[test]
fn an_operator_adds_a_vendor_with_one_file() {
    assert!(try_parse_input(RECORD).is_err());
    let directory = create_mapping_directory(&read_documented_mapping(), None);
    let parsed = Intake::new(directory.path()).unwrap().read(&mut RECORD.as_bytes(), &create_clock()).unwrap();
    assert_eq!(
        format_behaviours(&parsed),
        "1x high lateral_movement: Canary tripped: fake share\n    203.0.113.9 > canary-2 as -, unknown, T1021, 2026-03-02T08:14:07Z, via [], []\n"
    );
}

#[test]
fn mapping_check_reports_each_error() {
    let valid = read_documented_mapping();
    let cases = [
        (valid.replace("remote =", "remotes ="), Some(RECORD), "remotes"),
        (valid.replace("[record]", "[record]\ncolour = 1"), Some(RECORD), "colour"),
        (valid.replace("peer.addr", "peer[addr"), Some(RECORD), "is not a path"),
        (valid.replace("\"at\"", "\"when\""), Some(RECORD), "no time"),
        (valid.clone(), Some(r#"{"src_ip": "203.0.113.9"}"#), "read as generic"),
        (valid.clone(), None, "needs a sample"),
    ];
    for (mapping, sample, expected) in cases {
        let error = check_mappings(create_mapping_directory(&mapping, sample).path(), &create_clock())
            .unwrap()
            .remove(0)
            .outcome
            .unwrap_err();
        assert!(error.message.contains(expected) && error.message.contains("canary."), "{error}");
    }
}
