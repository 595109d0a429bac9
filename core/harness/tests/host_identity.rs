//! A change is undone, extended and inspected only on the machine that it was made on.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use stair_api::ActionStatus;
use stair_harness::Executor;
use stair_sandbox::Service;

use crate::support::*;

#[test]
fn another_machine_and_a_clone_are_refused_and_the_change_stays_undoable() {
    let mut fixture = TestHost::new(&[]);
    let other = fixture.sandbox.create_host("db-1", &["10.0.0.11"], &[Service::Ssh]).unwrap();
    let attacker = fixture.create_client(&[ATTACKER]);
    let block = fixture.assert_succeeds("block_address", json!({"addresses": [ATTACKER]}));
    fixture.responder.set_host("target", "root@10.0.0.11");
    let check_refusal = |cause: &str| {
        let intent = block.get_intent();
        let report = fixture.harness.inspect(intent);
        assert_eq!((report.status, report.unreachable), (ActionStatus::Unknown, true));
        let extension = fixture.harness.extend(intent, Timestamp::now() + SignedDuration::from_hours(1));
        for message in
            [report.result, extension.unwrap_err().message, fixture.harness.undo(intent).unwrap_err().message]
        {
            assert!(message.contains("is not the machine") && message.contains(cause), "{message}");
        }
        assert!(!other.is_script_successful("ls /var/lib/stair/*/undone || nft list tables | grep stair").unwrap());
    };
    check_refusal("expected web-1, found db-1");

    // The clone has the same name, machine id and records.
    let archive = fixture.host.capture_output("tar cf - -C / var/lib/stair etc/machine-id").unwrap().stdout;
    assert!(other.capture_output_with_input("tar xf - -C /", &[], &archive).unwrap().status.success());
    let clone = fixture.sandbox.create_host("web-1", &["10.0.0.12"], &[Service::Ssh]).unwrap();
    assert!(clone.capture_output_with_input("tar xf - -C /", &[], &archive).unwrap().status.success());
    check_refusal("adopted");
    fixture.responder.set_host("target", "root@10.0.0.12");
    assert!(fixture.harness.undo(block.get_intent()).unwrap_err().message.contains("mac address"));
    clone.run_script("for change in /var/lib/stair/INC-*; do touch $change/adopted; done").unwrap();
    fixture.undo_change(&block);

    assert!(!can_connect(&attacker, HOST, 22));
    fixture.responder.set_host("target", format!("root@{HOST}"));
    fixture.undo_change(&block);
    assert!(can_connect(&attacker, HOST, 22));
}

#[test]
fn the_same_machine_is_accepted_with_a_new_machine_id_or_without_its_records() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell("echo first >/etc/machine-id");
    let [first, second] = [ATTACKER, LEGITIMATE_CLIENT]
        .map(|address| fixture.assert_succeeds("block_address", json!({"addresses": [address]})));
    fixture.run_shell("echo second >/etc/machine-id; rm -r /run/stair");
    fixture.undo_change(&first);
    fixture.run_shell("echo first >/etc/machine-id; rm -r /var/lib/stair");
    fixture.undo_change(&second);
    assert_eq!(fixture.run_shell("nft list ruleset; find /etc -name 'stair*'"), "");
}
