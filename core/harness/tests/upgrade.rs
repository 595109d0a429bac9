//! Changes in format 1, with one nftables table each and no host identity. `fixtures/format-1` holds the intents, files
//! and ruleset that the release left after it answered the range case web-shell-1.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use stair_api::ActionStatus;
use stair_harness::Executor;
use stair_types::schema::Intent;

use crate::support::*;

const BLOCKED_ADDRESS: &str = "192.0.2.29";

fn load_intent(capability: &str) -> Intent {
    let mut intents: Value = serde_json::from_str(include_str!("fixtures/format-1/intents.json")).unwrap();
    intents[capability]["call"]["host"] = json!("web-1");
    serde_json::from_value(intents[capability].take()).unwrap()
}

/// The recorded expiry time is moved to `remaining_seconds` from now.
fn install_state(fixture: &TestHost, remaining_seconds: i64) {
    let files: Vec<Value> = serde_json::from_str(include_str!("fixtures/format-1/files.json")).unwrap();
    for file in files {
        let [path, mode, owner, content] = ["path", "mode", "owner", "content"].map(|key| file[key].as_str().unwrap());
        fixture.host.write_file(path, content).unwrap();
        fixture.run_shell(&format!("chown {owner} {path}; chmod {mode} {path}"));
    }
    fixture.host.write_file("/run/ruleset.nft", include_str!("fixtures/format-1/ruleset.nft")).unwrap();
    let end = Timestamp::now().as_second() + remaining_seconds;
    fixture.run_shell(&format!("nft -f /run/ruleset.nft; sed -i 's/[0-9]*$/{end}/' /var/lib/stair/*/rule"));
    fixture.run_shell("mkdir -p /var/www/html/files/avatars");
}

#[test]
fn a_block_and_a_quarantine_in_format_1_are_undone() {
    let fixture = TestHost::new(&[]);
    let client = fixture.create_client(&[BLOCKED_ADDRESS]);
    install_state(&fixture, 86_400);
    let block = load_intent("block_address");
    assert!(!can_connect(&client, HOST, 22));
    assert_eq!(fixture.harness.inspect(&block).status, ActionStatus::Succeeded);
    assert_eq!(fixture.run_shell("ls /var/www/html/files/avatars"), "");

    fixture.harness.undo(&block).unwrap();
    assert!(can_connect(&client, HOST, 22));
    assert_eq!(fixture.run_shell("nft list ruleset"), "");
    fixture.harness.undo(&load_intent("quarantine_file")).unwrap();
    assert_eq!(
        fixture.run_shell(
            "stat -c '%a %U %s' /tmp/.tundra /var/www/html/files/avatars/indigo.php /var/www/html/topaz.php"
        ),
        "755 www-data 75\n644 www-data 30\n644 www-data 30\n"
    );
}

#[test]
fn extending_a_block_in_format_1_moves_it_to_the_shared_table() {
    let fixture = TestHost::new(&[]);
    let client = fixture.create_client(&[BLOCKED_ADDRESS]);
    install_state(&fixture, 86_400);
    let block = load_intent("block_address");
    fixture.harness.extend(&block, Timestamp::now() + SignedDuration::from_hours(24 * 30 + 1)).unwrap();
    assert!(!can_connect(&client, HOST, 22));
    assert_eq!(fixture.run_shell("nft list tables"), "table inet stair_firewall\n");
    assert!(fixture.is_successful("nft list ruleset | grep -q 'timeout 30d' && test -e /etc/stair-firewall.sh"));
    fixture.harness.undo(&block).unwrap();
    assert!(can_connect(&client, HOST, 22));
}

#[test]
fn an_expired_table_in_format_1_is_deleted_by_the_next_block() {
    let fixture = TestHost::new(&[]);
    install_state(&fixture, -1);
    fixture.assert_succeeds("block_address", json!({"addresses": [ATTACKER]}));
    assert_eq!(fixture.run_shell("nft list tables"), "table inet stair_firewall\n");
}

#[test]
fn an_intent_in_format_1_needs_its_record_or_its_rule_on_the_host() {
    let fixture = TestHost::new(&[]);
    let block = load_intent("block_address");
    let error = fixture.harness.undo(&block).unwrap_err();
    assert!(error.message.contains("may not be the machine that was changed"), "{error}");
    assert_eq!(fixture.harness.inspect(&block).status, ActionStatus::Unknown);
    assert!(!fixture.is_successful("test -e /var/lib/stair"));

    install_state(&fixture, 86_400);
    fixture.run_shell("rm -r /var/lib/stair");
    fixture.harness.undo(&block).unwrap();
    assert_eq!(fixture.run_shell("nft list ruleset"), "");
}
