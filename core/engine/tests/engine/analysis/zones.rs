//! Times that state no zone.

use serde_json::json;
use stair_api::Disposition::{Confirmed, Observed, Suspected};
use stair_api::*;

use super::fixture::*;
use crate::support::TestEngine;

const TOKYO_OFFSET_SECONDS: i64 = 9 * 3600;
const TWO_HOSTS: &str = "[hosts.web-1]\naddresses = ['10.0.0.1']\n[hosts.db-1]\naddresses = ['10.0.0.2']";

/// Rewrites each line's time as classic syslog does on a host with `offset_seconds`.
fn convert_to_syslog(log: &str, offset_seconds: i64) -> String {
    let convert_line = |line: &str| {
        let (time, rest) = line.split_once(' ').unwrap();
        let local_time = time.parse::<jiff::Timestamp>().unwrap() + jiff::SignedDuration::from_secs(offset_seconds);
        format!("{} {rest}\n", local_time.strftime("%b %e %H:%M:%S"))
    };
    log.lines().map(convert_line).collect()
}

#[test]
fn a_time_without_a_zone_is_read_in_the_zone_of_its_surveyed_host() {
    let survey = json!({
        "utc_offset_seconds": TOKYO_OFFSET_SECONDS, "entries": [build_key("a")], "files": [build_file(KEY_FILE, 30)],
    });
    let local_log = convert_to_syslog(&format_compromise(), TOKYO_OFFSET_SECONDS);
    for is_fetched_too in [false, true] {
        let fixture = Fixture::new(HOST_CONFIG).add_input(&local_log).add_survey(survey.clone());
        let findings = if is_fetched_too { fixture.add_host_log(&format_compromise()) } else { fixture }.investigate();
        let times = Vec::from_iter(findings.sessions.iter().map(|session| session.sighted.time));
        assert_eq!(times, [Some(get_time(0))]);
        assert_eq!(findings.graph.events.iter().filter(|it| it.is_failed_login()).map(|it| it.count).sum::<u64>(), 10);
        assert_eq!(get_disposition(&findings, "a"), Confirmed);
        assert!(findings.recommendations.iter().all(|remark| !remark.contains("no zone")));
    }
}

#[test]
fn a_time_from_before_a_change_to_daylight_saving_time_keeps_its_own_offset() {
    let log = convert_to_syslog(&format_compromise(), 0);
    let get_login_time = |rule: &str, taken: &str, offset_hours: i64| {
        let survey = json!({"taken": taken, "utc_offset_seconds": offset_hours * 3600, "time_zone_rule": rule});
        Fixture::new(HOST_CONFIG).add_input(&log).add_survey(survey).investigate().sessions[0].sighted.time.unwrap()
    };
    let rule = "CET-1CEST,M3.5.0,M10.5.0/3";
    let (in_summer, in_winter) = ("2026-07-01T00:00:00Z", "2026-12-01T00:00:00Z");
    assert_eq!(get_login_time(rule, in_summer, 2), get_login_time(rule, in_winter, 1));
    assert_ne!(get_login_time("", in_summer, 2), get_login_time("", in_winter, 1));
}

#[test]
fn an_unknown_zone_is_a_remark_and_no_gap() {
    let findings = Fixture::new("").add_input(&convert_to_syslog(&format_compromise(), 0)).investigate();
    assert!(
        findings.recommendations.iter().any(|remark| remark.contains("web-1 state no zone")),
        "{:?}",
        findings.recommendations
    );
    assert!(findings.coverage_gaps.is_empty());
}

#[test]
fn a_lateral_login_in_an_unknown_zone_is_a_question() {
    let format_lateral_login = |seconds| format_login("db-1", seconds, "postgres", "10.0.0.1");
    for (log, expected_disposition) in [
        (format_lateral_login(30), Confirmed),
        (convert_to_syslog(&format_lateral_login(30), 0), Suspected),
        (convert_to_syslog(&format_lateral_login(30), TOKYO_OFFSET_SECONDS), Suspected),
        (convert_to_syslog(&format_lateral_login(-2 * DAY_SECONDS), 0), Observed),
    ] {
        let findings = Fixture::new(TWO_HOSTS).add_input(&format_compromise()).add_input(&log).investigate();
        assert_eq!(get_disposition(&findings, "db-1"), expected_disposition, "{log}");
    }
}

#[test]
fn the_answer_about_a_lateral_login_confirms_its_account() {
    let test_engine = TestEngine::with_source(TWO_HOSTS, EvidenceSource::from_bytes("web.log", format_compromise()));
    test_engine.add_source(EvidenceSource::from_bytes(
        "db.log",
        convert_to_syslog(&format_login("db-1", 30, "postgres", "10.0.0.1"), 0),
    ));
    assert!(test_engine.complete_response().question.unwrap().text.contains("db-1"));
    test_engine.submit_feedback("db-1 is compromised");
    assert_eq!(test_engine.get_disposition("postgres"), Confirmed);
}
