//! Each limit is lossless for the verdict or records a gap.

use std::collections::HashSet;

use stair_intake::limits::{Limits, MAX_MENTIONS, MAX_RECORD_BYTES};
use stair_intake::{Intake, gaps};
use stair_types::facts::{Activity, AggregatedEvent, ParsedInput, Threat, WebAttack};

use crate::containers::compress_gzip;
use crate::support::*;

const ATTACKER: &str = "203.0.113.9";

fn read_with_small_limits(input: &str) -> ParsedInput {
    let mut intake = Intake::new("absent".as_ref()).unwrap();
    intake.limits = Limits {
        detailed_behaviours: 10,
        context_behaviours: 100,
        essential_behaviours: 400,
        complete_sightings: 1000,
        preferred_sightings: 100,
        attack_sample_bytes: 10_000,
    };
    intake.read(&mut input.as_bytes(), &create_clock()).unwrap()
}

fn format_address(index: usize) -> String {
    format!("198.{}.{}.{}", 18 + index / 65_536, index / 256 % 256, index % 256)
}

fn format_syslog(program: &str, message: &str) -> String {
    format!("2026-03-02T08:14:07Z web-1 {program}: {message}\n")
}

fn format_attempt(outcome: &str, account: &str, source: &str) -> String {
    format_syslog("sshd[7]", &format!("{outcome} password for {account} from {source} port 4000 ssh2"))
}

fn format_request(target: &str) -> String {
    format!("{ATTACKER} - - [02/Mar/2026:08:14:07 +0000] \"GET {target} HTTP/1.1\" 200 5\n")
}

fn format_alert(index: usize) -> String {
    let source = format_address(index);
    format!(
        r#"{{"timestamp":"2026-03-02T08:14:07Z","event_type":"alert","src_ip":"{source}","src_port":50000,"dest_ip":"10.0.0.5","dest_port":80,"alert":{{"signature":"ET SCAN Nmap","severity":3}}}}"#
    ) + "\n"
}

fn list_lines(behaviour: &AggregatedEvent) -> Vec<u64> {
    behaviour.sightings.iter().map(|sighting| sighting.line).collect()
}

fn count_records(parsed: &ParsedInput) -> u64 {
    parsed.behaviours.iter().map(|behaviour| behaviour.count).sum::<u64>() + parsed.unlisted
}

#[test]
fn every_source_of_200_000_alerts_is_retained() {
    let parsed = parse_input((0..200_000).map(format_alert).collect::<String>());
    let sources: HashSet<_> = parsed.behaviours.iter().map(|behaviour| &behaviour.what.remote).collect();
    assert_eq!((sources.len(), parsed.unlisted, parsed.gaps.len()), (200_000, 0, 0));
}

#[test]
fn evicted_failures_are_restored_if_their_source_logs_in() {
    let mut input = String::new();
    for index in 0..1200 {
        if index % 100 == 0 {
            input += &format_attempt("Failed", "deploy", ATTACKER);
        }
        input += &format_attempt("Failed", "root", &format_address(index)).repeat(2);
    }
    let parsed = read_with_small_limits(&(input + &format_attempt("Accepted", "deploy", ATTACKER)));
    let attacker_behaviours =
        parsed.behaviours.iter().filter(|behaviour| format_machine(&behaviour.what.remote) == ATTACKER);
    assert_eq!(attacker_behaviours.map(|it| (it.count, it.sightings.len())).collect::<Vec<_>>(), [(12, 12), (1, 1)]);
    assert_eq!(parsed.gaps, [gaps::EVICTED_CONTEXT]);
    assert_eq!(count_records(&parsed), parsed.records.read);
}

#[test]
fn alerts_past_their_limit_record_a_gap_and_evict_no_login() {
    let alerts: String = (0..1000).map(format_alert).collect();
    let parsed = read_with_small_limits(&(format_attempt("Accepted", "deploy", ATTACKER) + &alerts));
    assert!(matches!(parsed.behaviours[0].what.activity, Activity::Login { .. }));
    assert_eq!(parsed.gaps, [gaps::EVICTED_ESSENTIAL]);
    assert_eq!(count_records(&parsed), 1001);
}

#[test]
fn logins_and_commands_are_sampled_only_with_a_gap() {
    let command = format_syslog("sudo", "ops : TTY=pts/0 ; PWD=/ ; USER=root ; COMMAND=/bin/ls");
    for line in [format_attempt("Accepted", "ops", "192.0.2.1"), command, format_request("/a.php?cmd=whoami")] {
        let parsed = read_with_small_limits(&line.repeat(1000));
        assert_eq!(list_lines(&parsed.behaviours[0]), (1..=1000).collect::<Vec<_>>());
        assert_eq!(parsed.gaps, [""; 0]);
        assert_eq!(read_with_small_limits(&line.repeat(1100)).gaps, [gaps::SAMPLED_HISTORY]);
    }
}

#[test]
fn every_command_of_a_web_shell_is_retained_or_a_gap_is_recorded() {
    let format_requests =
        |count| (0..count).map(|index| format_request(&format!("/a.php?cmd=cat%20/tmp/{index}"))).collect::<String>();
    let parsed = read_with_small_limits(&format_requests(100));
    assert_eq!((parsed.behaviours[0].samples.len(), parsed.gaps.len()), (100, 0));
    assert_eq!(read_with_small_limits(&format_requests(500)).gaps, [gaps::SAMPLED_HISTORY]);
}

#[test]
fn failures_before_a_login_are_not_overwritten_by_later_ones() {
    let failures = format_attempt("Failed", "deploy", ATTACKER).repeat(100);
    let parsed = parse_input(format!("{failures}{}{failures}", format_attempt("Accepted", "deploy", ATTACKER)));
    let expected: Vec<_> = (1..=8).chain(77..=100).chain(102..=109).chain(178..=201).collect();
    assert_eq!(list_lines(&parsed.behaviours[0]), expected);
}

#[test]
fn summarised_user_names_are_reported_and_still_show_three_accounts() {
    let noise = (0..20).map(|index| format_attempt("Failed", "root", &format_address(index)));
    let guesses = (0..30).map(|index| format_attempt("Failed", &format!("invalid user u{index}"), ATTACKER));
    let parsed = read_with_small_limits(&noise.chain(guesses).collect::<String>());
    assert_eq!((parsed.behaviours.len(), parsed.gaps.len()), (23, 0));
    assert!(parsed.problems[0].1.contains("summarised"), "{:?}", parsed.problems);
}

#[test]
fn an_attack_after_padding_in_a_request_is_detected() {
    for padding in ["a".repeat(100_000), "/*a".repeat(30_000)] {
        let behaviour = parse_single_behaviour(&format_request(&format!("/?id={padding}'%20union%20select%201,2--")));
        let Activity::Request { parameters, .. } = &behaviour.what.activity else { panic!("{behaviour:?}") };
        assert_eq!(parameters[0].attack, Some(WebAttack::SqlInjection));
        assert!(behaviour.samples[0].ends_with("1,2--"));
    }
}

#[test]
fn an_attack_after_padding_in_a_command_is_detected() {
    let (padding, header) = ("a".repeat(7000), "type=EXECVE msg=audit(1772439247.000:9):");
    let inputs = [
        format!("{header} argc=3 a0=\"xmrig\" a1=\"{padding}\" a2=\"--donate-level\"\n"),
        format!("{header} argc=2 a0=\"xmrig\" a1_len=7014 a1[0]=\"{padding}--donate\"\n{header} a1[1]=\"-level\"\n"),
    ];
    for input in inputs {
        assert!(matches!(
            parse_single_behaviour(&input).what.activity,
            Activity::Alert { threat: Threat::Malware, .. }
        ));
    }
}

#[test]
fn a_long_sudo_command_is_retained_to_its_end() {
    let command = format!("/bin/sh {} /tmp/first", "a".repeat(7000));
    let parsed = parse_input(
        format_syslog("sudo", &format!("ops : TTY=pts/0 ; PWD=/ ; USER=git ; COMMAND={command}"))
            + &format_syslog("sudo", "ops : (command continued) /tmp/second"),
    );
    let expected = [command.as_str(), "/tmp/second"].map(|command| Activity::Elevated {
        to: "git".into(),
        command: command.into(),
        directory: Some("/".into()),
        allowed: true,
    });
    assert_eq!(parsed.behaviours.into_iter().map(|behaviour| behaviour.what.activity).collect::<Vec<_>>(), expected);
}

#[test]
fn every_line_of_a_wrapped_message_is_read() {
    let message = format_attempt("Failed", "root", ATTACKER) + &format_attempt("Accepted", "root", ATTACKER);
    let record = serde_json::json!({"log": message, "stream": "stdout", "time": "2026-03-02T08:14:07Z"});
    let parsed = parse_input(record.to_string());
    assert_eq!(parsed.behaviours.len(), 2, "{parsed:?}");
}

#[test]
fn input_that_is_not_analysed_records_a_gap() {
    let login = format_attempt("Accepted", "ops", "192.0.2.1");
    let compressed = compress_gzip((0..2000).map(format_alert).collect::<String>().as_bytes());
    let hashes: String = (1..=MAX_MENTIONS + 1).map(|index| format!(" {index:032x}")).collect();
    let cases: [(Vec<u8>, &str); 7] = [
        (format!("{}\n{login}", "a".repeat(2 * MAX_RECORD_BYTES)).into(), gaps::OVERSIZED_RECORDS),
        (compressed[..compressed.len() / 2].to_vec(), gaps::TRUNCATED_INPUT),
        (format!("{login}{{\"colour\": \"blue\"}}\n").into(), gaps::UNREADABLE_RECORDS),
        (format!("{login}<<{ATTACKER}>> 7 9\n").into(), gaps::UNREADABLE_RECORDS),
        (format!("7 9 <<{ATTACKER}>> 3\n").into(), gaps::UNKNOWN_FORMAT),
        (
            format!("{{\"alerts\": [{}], \"events\": [{}]}}", format_alert(1).trim(), format_alert(2).trim()).into(),
            gaps::SKIPPED_LISTS,
        ),
        (format!("Malicious files:{hashes}\n").into(), gaps::TRUNCATED_RECORDS),
    ];
    for (input, expected) in cases {
        let parsed = parse_input(input);
        assert!(parsed.gaps.iter().any(|gap| gap == expected), "expected {expected:?} in {:?}", parsed.gaps);
    }
}

#[test]
fn clean_input_has_no_gap() {
    let stack_trace = format_attempt("Accepted", "ops", "192.0.2.1")
        + "2026-03-02T08:14:07Z web-1 Backup Agent failed\nStack trace:\n  thrown in main\n";
    for (name, input) in list_samples().into_iter().chain([("stack trace".into(), stack_trace)]) {
        assert_eq!(parse_input(input).gaps, [""; 0], "{name}");
    }
}

#[test]
fn a_stored_digest_with_unlisted_records_has_a_gap() {
    let json =
        r#"{"records": {"read": 9, "unreadable": 0}, "formats": [], "problems": [], "behaviours": [], "unlisted": 9}"#;
    let parsed: ParsedInput = serde_json::from_str(json).unwrap();
    assert_eq!(parsed.list_gaps().collect::<Vec<_>>(), [stair_types::facts::UNLISTED_RECORDS_GAP]);
}
