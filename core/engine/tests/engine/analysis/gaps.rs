//! What the investigation cannot follow or remedy is a coverage gap, and feedback hides no compromise.

use serde_json::json;
use stair_api::*;

use super::fixture::*;
use crate::support::{TestEngine, list_blocked_addresses};

#[test]
fn a_chain_of_logins_that_exceeds_the_round_limit_is_a_gap() {
    for (host_count, expects_gap) in [(10, false), (230, true)] {
        let get_name = |index: i64| if index == 0 { "web-1".into() } else { format!("hop-{index}") };
        let config: String = (0..host_count)
            .map(|index| format!("[hosts.{}]\naddresses = ['10.0.0.{}']\n", get_name(index), index + 1))
            .collect();
        let hops: String = (1..host_count)
            .map(|index| format_login(&get_name(index), index, "deploy", &format!("10.0.0.{index}")))
            .collect();
        let findings = Fixture::new(&config).add_input(&format_compromise()).add_input(&hops).investigate();
        assert_eq!(has_gap(&findings, "stopped after"), expects_gap);
        assert_eq!(findings.list_compromised_hosts().count() as i64 == host_count, !expects_gap);
    }
}

#[test]
fn an_unknown_setuid_program_on_a_compromised_host_is_a_gap() {
    for (path, expects_gap) in [("/usr/bin/passwd", false), ("/usr/bin/emacs", true)] {
        let mut file = build_file(path, -20 * DAY_SECONDS);
        (file["owner"], file["mode"], file["packaged"]) = (json!("root"), json!(0o4755), json!("intact"));
        let fixture = Fixture::new(HOST_CONFIG).add_input(&format_compromise()).add_survey(json!({"files": [file]}));
        assert_eq!(has_gap(&fixture.investigate(), path), expects_gap);
    }
}

#[test]
fn an_upload_directory_with_too_many_scripts_to_exempt_is_a_gap() {
    for (script_count, expects_gap) in [(50, false), (51, true)] {
        let mut files =
            Vec::from_iter((0..script_count).map(|index| build_file(&format!("/srv/up/{index}.php"), -DAY_SECONDS)));
        let mut shell = build_file("/srv/up/shell.php", 30);
        (shell["text"], shell["born"]) = (json!("<?php system($_GET['c']);"), json!(get_time(30)));
        files.push(shell);
        let site = json!({"server": "nginx", "ports": [80], "root": "/srv", "accounts": ["deploy"], "upstreams": []});
        let fixture = Fixture::new(HOST_CONFIG).add_input(&format_compromise());
        let findings = fixture.add_survey(json!({"files": files, "sites": [site]})).investigate();
        assert_eq!((has_gap(&findings, "/srv/up"), findings.upload_directories.is_empty()), (expects_gap, expects_gap));
    }
}

#[test]
fn a_shared_address_does_not_clear_a_compromise_that_only_an_alert_shows() {
    let alerts = format!(
        "Timestamp,Alert,Severity,Source IP,Host,User\n2026-03-02 10:00:00,Successful brute force,High,{ATTACKER},web-1,deploy\n"
    );
    let test_engine = TestEngine::with_source("", EvidenceSource::from_bytes("alerts.csv", alerts));
    assert_eq!(
        test_engine.submit_feedback(&format!("{ATTACKER} is shared")).understood,
        [format!("{ATTACKER} must stay up")]
    );
    assert_eq!(test_engine.get_disposition("deploy"), Disposition::Confirmed);
    assert!(list_blocked_addresses(&test_engine.get_proposal().steps).is_empty());
}
