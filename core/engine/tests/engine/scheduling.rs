//! Nothing that is needed is dropped or kept waiting, and no loop runs for ever.

use serde_json::json;
use stair_api::*;
use stair_types::schema::FailureCause;

use crate::scripted_host::*;
use crate::support::*;

const ALLOW_BLOCKS: &str = "[[policy.rules]]\ncapabilities = ['block_*']\ndecision = 'allow'";

fn build_alerts(title: &str, hosts: impl Iterator<Item = String>) -> EvidenceSource {
    let alerts = hosts.map(|host| {
        format!("{}\n", json!({"Time": "2026-03-02T10:00:30Z", "Host": host, "Alert": title, "Severity": "critical"}))
    });
    EvidenceSource::from_bytes("alerts.json", alerts.collect::<String>())
}

fn build_ransomware_alert() -> EvidenceSource {
    build_alerts("Ransomware detected", ["web-1".into()].into_iter())
}

fn build_brute_force_log(address: &str) -> EvidenceSource {
    AuthLog::default().with_failures(9, "root", address).into_source()
}

fn list_capabilities(proposal: &Proposal) -> Vec<&str> {
    proposal.steps.iter().map(|step| step.call.capability.as_str()).collect()
}

#[test]
fn a_trusted_address_that_only_an_implant_calls_stays_trusted() {
    let host = ScriptedHost::with_implant();
    host.set_fact("sockets", json!([{"local": "10.0.0.10:40000", "peer": "198.51.100.99:443", "pids": [4242]}]));
    for (settings, expected) in [("", true), ("policy.trusted = ['198.51.100.99']", false)] {
        let fixture = host.open_engine(settings, AuthLog::new_compromise().into_source());
        fixture.get_proposal();
        let view = fixture.get_view();
        let is_confirmed = |node: &Node| node.name == "198.51.100.99" && node.state == Disposition::Confirmed;
        assert_eq!(view.nodes.iter().any(is_confirmed), expected, "{settings}");
    }
}

#[test]
fn a_list_over_the_limit_is_split() {
    let fixture =
        TestEngine::with_source("", build_alerts("Ransomware detected", (0..2001).map(|index| format!("ws{index}"))));
    let steps = fixture.get_proposal().steps;
    let isolations = steps.iter().filter(|step| step.call.capability == "isolate_machines");
    let counts: Vec<_> = isolations.map(|step| step.call.arguments["machines"].as_array().unwrap().len()).collect();
    assert_eq!(counts, [2000, 1]);
}

#[test]
fn a_compromise_replaces_a_waiting_proposal_and_another_scanner_does_not() {
    let fixture = TestEngine::with_source("", build_brute_force_log("198.51.100.7"));
    let first = fixture.get_proposal();
    fixture.add_source(build_brute_force_log("198.51.100.8"));
    assert_eq!(fixture.get_proposal().id, first.id);
    fixture.add_source(AuthLog::new_compromise().into_source());
    let second = fixture.get_proposal();
    assert!(
        list_blocked_addresses(&second.steps).contains(&"203.0.113.9".into())
            && list_capabilities(&second).contains(&"lock_account")
    );
    fixture.add_source(build_brute_force_log("198.51.100.9"));
    assert_eq!(fixture.get_proposal().id, second.id);
}

#[test]
fn an_allowed_block_runs_at_once_whatever_else_waits() {
    let host = ScriptedHost::default();
    let fixture = host.open_engine(ALLOW_BLOCKS, AuthLog::new_compromise().into_source());
    let waiting = fixture.get_proposal();
    assert_eq!((list_capabilities(&waiting), host.count_operations("block_address")), (vec!["lock_account"], 1));
    fixture.add_source(build_brute_force_log("198.51.100.7"));
    assert_eq!((fixture.get_proposal().id, host.count_operations("block_address")), (waiting.id, 2));
    assert_eq!(fixture.get_view().summary.status, Status::Waiting);
    fixture.submit(Command::Approve { proposal: waiting.id });
    assert_eq!(host.count_operations("lock_account"), 1);
}

#[test]
fn an_alert_is_surveyed_and_contained_while_a_scanners_block_waits() {
    let host = ScriptedHost::default();
    let fixture = host.open_engine("", build_brute_force_log("198.51.100.7"));
    fixture.get_proposal();
    fixture.add_source(build_ransomware_alert());
    assert!(list_capabilities(&fixture.get_proposal()).contains(&"isolate_host"));
    assert_eq!(host.count_operations("survey_host"), 2);
}

#[test]
fn interrupted_surveys_do_not_use_up_the_capability() {
    let host = ScriptedHost::with_implant();
    host.0.lock().failures = vec![("survey_host", Some(FailureCause::Interrupted)); 12];
    let fixture = host.open_engine("", AuthLog::new_compromise().into_source());
    fixture.complete_response();
    assert_eq!(fixture.get_view().summary.status, Status::Recovered);
    assert!(fixture.get_view().actions.iter().all(|action| !action.step.manual));
}

#[test]
fn a_survey_that_keeps_failing_is_left_to_a_person_once() {
    let host = ScriptedHost::default();
    host.0.lock().failures = vec![("survey_host", None); 2];
    let fixture = host.open_engine("", build_brute_force_log("198.51.100.7"));
    for _ in 0..2 {
        fixture.submit(Command::Approve { proposal: fixture.get_proposal().id });
    }
    assert_eq!(fixture.advance_response().outcome, PlanOutcome::Done);
    assert_eq!(
        (fixture.get_view().list_pending_manual_steps().count(), fixture.get_view().summary.status),
        (1, Status::Waiting)
    );
}

#[test]
fn an_endless_run_of_unattended_steps_stops_and_says_so() {
    let host = ScriptedHost::default();
    host.0.lock().failures = vec![("survey_host", Some(FailureCause::Interrupted)); 100];
    let fixture = host.open_engine("", AuthLog::new_compromise().into_source());
    assert_eq!(
        fixture.submit_as("first", Command::Advance { incident: fixture.id }).unwrap_err().kind,
        ErrorKind::Stuck
    );
    let view = fixture.get_view();
    assert!(view.timeline.last().unwrap().text.starts_with("Stair stopped after 50"));
    assert_eq!(view.summary.status, Status::Waiting);
}

#[test]
fn ransomware_on_a_reachable_host_is_frozen_and_isolated() {
    let host = ScriptedHost::with_implant();
    let fixture = host.open_engine("", AuthLog::new_compromise().into_source());
    fixture.add_source(build_ransomware_alert());
    let containment = fixture.get_proposal();
    for expected in ["suspend_process", "isolate_host"] {
        assert!(list_capabilities(&containment).contains(&expected), "{}", containment.title);
    }
    fixture.complete_response();
    assert_eq!((fixture.get_view().summary.status, host.count_operations("undo isolate_host")), (Status::Recovered, 1));
}

#[test]
fn ransomware_that_the_survey_does_not_find_stays_isolated() {
    let host = ScriptedHost::default();
    let fixture = host.open_engine("", build_ransomware_alert());
    while let Some(proposal) = fixture.advance_response().proposal {
        fixture.submit(Command::Approve { proposal: proposal.id });
    }
    assert_eq!((host.count_operations("isolate_host"), host.count_operations("undo isolate_host")), (1, 0));
    assert_eq!(fixture.get_view().summary.status, Status::Waiting);
}

#[test]
fn containment_that_expires_before_recovery_is_proposed_again() {
    let beacon = "Timestamp,Alert,Severity,Host,Destination IP\n2026-03-02 10:00:30,Cobalt Strike beacon,Critical,web-1,198.51.100.77\n";
    for (capability, source) in [
        ("block_outbound", EvidenceSource::from_bytes("alerts.csv", beacon)),
        ("isolate_host", build_ransomware_alert()),
        ("block_address", AuthLog::new_compromise().into_source()),
    ] {
        let host = ScriptedHost::default();
        host.0.lock().expiring = vec![capability];
        let fixture = host.open_engine("", source);
        fixture.submit(Command::Approve { proposal: fixture.get_proposal().id });
        assert_eq!(list_capabilities(&fixture.get_proposal()), [capability]);
    }
}

#[test]
fn an_expired_rate_limit_is_proposed_again_when_the_flood_returns() {
    let build_flood_alert = |time: jiff::Timestamp| {
        let row = format!("{time},SYN flood denial of service,High,web-1,80");
        EvidenceSource::from_bytes("alerts.csv", format!("Timestamp,Alert,Severity,Host,Destination Port\n{row}\n"))
    };
    let host = ScriptedHost::default();
    let fixture = host.open_engine("", build_flood_alert(jiff::Timestamp::now()));
    fixture.complete_response();
    assert_eq!(host.count_operations("rate_limit_port"), 1);
    let expiry = fixture.get_view().list_active_changes().find_map(|action| action.expires).unwrap();
    fixture.add_source(build_flood_alert(expiry + jiff::SignedDuration::from_hours(1)));
    assert_eq!(list_capabilities(&fixture.get_proposal()), ["rate_limit_port"]);
}

#[test]
fn an_expired_block_of_a_scanner_that_has_gone_is_not_proposed_again() {
    let host = ScriptedHost::default();
    host.0.lock().expiring = vec!["block_address"];
    host.open_engine("", build_brute_force_log("198.51.100.7")).complete_response();
    assert_eq!(host.count_operations("block_address"), 1);
}

#[test]
fn a_block_that_the_host_lost_is_not_active_and_is_proposed_again() {
    let host = ScriptedHost::default();
    let fixture = host.open_engine("", build_brute_force_log("198.51.100.7"));
    fixture.complete_response();
    let block = fixture.get_view().list_active_changes().next().unwrap().id;
    host.set_fact("lost_changes", json!([block]));
    let call =
        CapabilityCall { capability: "survey_host".into(), host: Some("web-1".into()), arguments: Arguments::new() };
    fixture.submit(Command::Propose { incident: fixture.id, call });
    assert_eq!(list_blocked_addresses(&fixture.get_proposal().steps), ["198.51.100.7"]);
    assert_eq!(fixture.get_view().list_active_changes().count(), 0);
}

#[test]
fn eviction_waits_after_a_rejection_that_is_not_understood() {
    let host = ScriptedHost::with_implant();
    let fixture = host.open_engine("", AuthLog::new_compromise().into_source());
    let (containment, reason) = (fixture.get_proposal(), "finance is closing the quarter over that link");
    let Outcome::Recorded { message } =
        fixture.submit(Command::Reject { proposal: containment.id, reason: reason.into() })
    else {
        panic!("not a message")
    };
    assert!(message.contains("Not understood") && message.contains("Eviction waits"), "{message}");
    assert_eq!(fixture.advance_response().outcome, PlanOutcome::Done);
    let view = fixture.get_view();
    assert_eq!((&view.notes[0].not_understood[..], view.summary.status), (&[reason.to_owned()][..], Status::Waiting));

    fixture.submit_feedback("192.0.2.1 is legitimate");
    let repeated = fixture.get_proposal();
    assert_eq!(repeated.steps, containment.steps);
    fixture.submit(Command::Reject { proposal: repeated.id, reason: String::new() });
    assert_eq!(fixture.get_proposal().deliberation.stage, Stage::Eviction);
}

#[test]
fn a_configuration_file_is_never_restored_from_its_package() {
    for (path, expected) in
        [("/etc/nginx/sites-available/default", "repair_configuration"), ("/usr/bin/ps", "restore_file")]
    {
        let host = ScriptedHost::default();
        host.set_fact("files", json!([build_file(path, "root", "modified")]));
        let fixture = host.open_engine("", build_brute_force_log("198.51.100.7"));
        fixture.complete_response();
        fixture.submit_feedback(&format!("{path} on web-1 is hostile"));
        let eviction = std::iter::repeat_with(|| fixture.get_proposal()).take(5).find(|proposal| {
            fixture.submit(Command::Approve { proposal: proposal.id });
            proposal.deliberation.stage == Stage::Eviction
        });
        assert_eq!(list_capabilities(&eviction.unwrap()), [expected]);
    }
}

#[test]
fn a_compromise_from_an_address_that_was_called_shared_is_not_ignored() {
    let fixture = TestEngine::with_source("", build_brute_force_log("203.0.113.9"));
    fixture.submit_feedback("203.0.113.9 is shared");
    assert_eq!(fixture.get_disposition("203.0.113.9"), Disposition::Cleared);
    fixture.add_source(AuthLog::new_compromise().into_source());
    assert_eq!(list_capabilities(&fixture.get_proposal()), ["lock_account"]);
}
