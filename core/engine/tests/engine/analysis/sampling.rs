//! Long runs of one event: every login is a session, and times that were not stored confirm nothing.

use std::sync::Arc;

use serde_json::{Value, json};
use stair_api::Disposition::{Confirmed, Observed, Suspected};
use stair_api::{Disposition, EvidenceKind};
use stair_state::CitedSighting;
use stair_types::facts::Activity;
use stair_types::schema::EvidenceContent;

use super::fixture::*;

/// Stores `log` with only the first 8 and the last 24 sightings of each aggregated event, as format 1 did.
fn add_sampled_input(fixture: Fixture, log: &str) -> Fixture {
    let mut digest = parse_log(log);
    for behaviour in digest.behaviours.iter_mut().filter(|behaviour| behaviour.sightings.len() > 32) {
        behaviour.sightings.drain(8..behaviour.sightings.len() - 24);
    }
    fixture.add_evidence(EvidenceKind::Input, EvidenceContent::Digest(digest))
}

fn format_hourly_sessions(hours: std::ops::Range<i64>, source: &str) -> String {
    hours.map(|hour| format_session(hour * 3600 + 20, hour * 3600 + 40, "deploy", source)).collect()
}

fn build_job_survey(changed_seconds: i64) -> Value {
    json!({"entries": [build_job("sync")], "files": [build_file(CRONTAB, changed_seconds)]})
}

fn get_job_disposition(fixture: Fixture, changed_seconds: i64) -> Disposition {
    get_disposition(&fixture.add_survey(build_job_survey(changed_seconds)).investigate(), "sync")
}

#[test]
fn a_change_among_a_legitimate_user_s_unsampled_logins_is_not_confirmed() {
    for (hours, expected_disposition) in [(-50..50, Suspected), (-150..-50, Confirmed)] {
        let fixture = Fixture::new(HOST_CONFIG).add_input(&format_compromise());
        let fixture = add_sampled_input(fixture, &format_hourly_sessions(hours, LEGITIMATE_SOURCE));
        assert_eq!(get_job_disposition(fixture, 30), expected_disposition);
    }
}

#[test]
fn a_change_among_the_attacker_s_unsampled_requests_is_a_question() {
    let format_request = |minute: i64| {
        let time = get_time(minute * 60).strftime("%d/%b/%Y:%H:%M:%S +0000");
        format!("{ATTACKER} - - [{time}] \"GET /ping.php?host=x%3Bid HTTP/1.1\" 200 5 \"-\" \"curl\"\n")
    };
    for (changed_seconds, expected_disposition) in [(40 * 60 + 30, Suspected), (DAY_SECONDS, Observed)] {
        let mut file = build_file(CRONTAB, changed_seconds);
        file["owner"] = json!("www-data");
        let site = json!({"server": "nginx", "ports": [80], "root": "/srv", "accounts": ["www-data"], "upstreams": []});
        let fixture = add_sampled_input(Fixture::new(HOST_CONFIG), &(0..100).map(format_request).collect::<String>());
        let fixture = fixture.add_survey(json!({"entries": [build_job("sync")], "files": [file], "sites": [site]}));
        assert_eq!(get_disposition(&fixture.investigate(), "sync"), expected_disposition);
    }
}

#[test]
fn a_login_among_its_source_s_unsampled_failures_is_suspected() {
    let failures: String = (-100..100).map(|hour| format_failure("web-1", hour * 3600, "deploy", ATTACKER)).collect();
    let fixture = add_sampled_input(Fixture::new(""), &failures);
    let findings = fixture.add_input(&format_login("web-1", 10, "deploy", ATTACKER)).investigate();
    assert!(!findings.sessions[0].is_legitimate());
    assert!(get_disposition(&findings, ATTACKER) >= Suspected);
}

#[test]
fn each_of_40_000_logins_is_a_session() {
    const REPEAT_COUNT: i64 = 20_000;
    // The attacker shares an address with a legitimate user, so that its verdict is never final.
    let log = format_session(-9 * DAY_SECONDS, -9 * DAY_SECONDS + 5, "ops", ATTACKER)
        + &format_session(-10_000 * 70 + 20, -10_000 * 70 + 40, "deploy", LEGITIMATE_SOURCE)
        + &format_compromise();
    let mut fixture = Fixture::new(HOST_CONFIG).add_input(&log).add_survey(build_job_survey(30));
    for ((what, _), merged) in Arc::make_mut(&mut fixture.ledger.aggregates) {
        if matches!(what.activity, Activity::Login { .. }) && what.account.as_deref() == Some("deploy") {
            let first = merged.sightings[0].clone();
            let build_repeat = |index: i64| {
                let shift = |time| time + jiff::SignedDuration::from_secs(index * 70);
                CitedSighting { time: first.time.map(shift), until: first.until.map(shift), ..first.clone() }
            };
            merged.sightings = Arc::new((0..REPEAT_COUNT).map(build_repeat).collect());
            merged.count = REPEAT_COUNT as u64;
        }
    }
    let findings = fixture.investigate();
    assert_eq!(findings.sessions.len() as i64, 2 * REPEAT_COUNT + 1);
    assert_eq!(findings.sessions.iter().filter(|session| session.hostile).count() as i64, REPEAT_COUNT);
    // The legitimate user's login number 10,001 covers the change too.
    assert_ne!(get_disposition(&findings, "sync"), Confirmed);
}
