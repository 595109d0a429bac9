//! Firewall rules in large numbers, across a reboot, and after their expiry.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use stair_harness::Executor;
use stair_sandbox::{InitSystem, Service};

use crate::support::*;

const FLUSH_IPTABLES: &str = "for program in iptables ip6tables; do $program -F; $program -X; done";

#[test]
fn blocks_share_one_base_chain_for_each_hook() {
    let fixture = TestHost::new(&[]);
    // Linux allows 1,024 for each hook.
    fixture.run_shell(
        "{ echo 'table inet other {'
        seq -f 'chain c%g { type filter hook input priority 0; }' 1023; echo '}'; } | nft -f -",
    );
    let addresses = [ATTACKER, LEGITIMATE_CLIENT, "192.0.2.29"];
    let blocks = addresses.map(|address| fixture.assert_succeeds("block_address", json!({"addresses": [address]})));
    fixture.undo_change(&blocks[1]);
    assert_eq!(
        addresses.map(|address| can_connect(&fixture.create_client(&[address]), HOST, 22)),
        [false, true, false]
    );
}

/// `reboot` removes the rules, and runs what the host runs at boot. `run_hourly_job` returns when that job has ended.
fn check_reboot_and_expiry(fixture: &TestHost, reboot: impl Fn(), run_hourly_job: &str) {
    let (attacker, legitimate_client) =
        (fixture.create_client(&[ATTACKER]), fixture.create_client(&[LEGITIMATE_CLIENT]));
    let (state_before, survey_before) = (fixture.capture_state(), fixture.run_survey());
    let [expiring, lasting] = [LEGITIMATE_CLIENT, ATTACKER]
        .map(|address| fixture.assert_succeeds("block_address", json!({"addresses": [address]})));
    assert!(!lasting.report.result.contains("reboot"), "{}", lasting.report.result);
    let survey = fixture.run_survey();
    assert_eq!((&survey.entries, &survey.gaps), (&survey_before.entries, &survey_before.gaps));
    assert!(survey.files.iter().all(|file| !file.path.contains("stair")));

    let expire = |block: &Execution| {
        let intent = block.get_intent();
        // A slow host can report the rule as expired before the request ends.
        let result = fixture.harness.extend(intent, Timestamp::now() + SignedDuration::from_secs(2));
        assert!(result.as_ref().err().is_none_or(|error| error.message.contains("the firewall rule")), "{result:?}");
        let record = format!("/var/lib/stair/{}/rule", intent.undo["id"].as_str().unwrap());
        fixture.host.wait_for_script(&format!("[ $(date +%s) -gt $(cut -d ' ' -f 3 {record}) ]")).unwrap();
    };
    expire(&expiring);
    reboot();
    fixture.host.wait_for_script("[ $(ls /var/lib/stair/*/rule | wc -l) = 1 ]").unwrap();
    assert!(!can_connect(&attacker, HOST, 22) && can_connect(&legitimate_client, HOST, 22));
    assert_eq!(fixture.run_survey().gaps, survey_before.gaps);

    expire(&lasting);
    fixture.run_shell(run_hourly_job);
    assert!(can_connect(&attacker, HOST, 22));
    fixture.assert_state(&state_before);
    fixture.undo_change(&lasting);
}

fn check_with_cron(fixture: &TestHost, flush_rules: &str) {
    let reboot = || {
        fixture.run_shell(&format!("{flush_rules}; rm -rf /run/crond.reboot /run/stair"));
        fixture.host.start_service(Service::Cron).unwrap();
    };
    check_reboot_and_expiry(fixture, reboot, "$(sed -n 's/^@hourly root //p' /etc/cron.d/stair-firewall)");
}

#[test]
fn cron_restores_and_expires_nftables_rules() {
    check_with_cron(&TestHost::new(&[]), "nft flush ruleset");
}

#[test]
fn cron_restores_and_expires_iptables_rules_with_busybox() {
    check_with_cron(&TestHost::with_busybox(&[]), FLUSH_IPTABLES);
}

#[test]
fn systemd_restores_and_expires_rules() {
    let fixture = TestHost::boot(InitSystem::Systemd, &[]);
    let reboot = || drop(fixture.run_shell("nft flush ruleset; rm -rf /run/stair; systemctl start multi-user.target"));
    let run_hourly_job =
        "systemctl is-active stair-firewall-expiry.timer; systemctl start stair-firewall-expiry.service";
    check_reboot_and_expiry(&fixture, reboot, run_hourly_job);
    assert_eq!(fixture.run_shell("systemctl list-units --all --no-legend 'stair*'"), "");
}

#[test]
fn a_survey_lists_a_boot_entry_that_someone_else_modified() {
    let fixture = TestHost::new(&[]);
    fixture.assert_succeeds("block_address", json!({"addresses": [ATTACKER]}));
    fixture.run_shell(
        "echo '@daily root /srv/marker' >>/etc/cron.d/stair-firewall; echo /srv/marker >>/etc/stair-firewall.sh",
    );
    let survey = fixture.run_survey();
    assert!(survey.entries.iter().any(|entry| entry.value == "/srv/marker"));
    assert!(survey.files.iter().any(|file| file.path == "/etc/stair-firewall.sh"));
}

#[test]
fn a_block_holds_without_a_boot_entry_and_says_so() {
    let mut fixture = TestHost::new(&[]);
    let attacker = fixture.create_client(&[ATTACKER]);
    let check_block = |fixture: &TestHost, cause: &str| {
        let block = fixture.assert_succeeds("block_address", json!({"addresses": [ATTACKER]}));
        let result = &block.report.result;
        assert!(result.contains("a reboot removes the rule") && result.contains(cause), "{result}");
        assert!(!can_connect(&attacker, HOST, 22) && !fixture.is_successful("test -e /etc/stair-firewall.sh"));
        fixture.undo_change(&block);
    };
    fixture.run_shell("mv /usr/sbin/cron /usr/sbin/cron.aside");
    check_block(&fixture, "no systemd, cron");
    fixture.run_shell("mv /usr/sbin/cron.aside /usr/sbin/cron");
    let policy = toml::toml! { protected = ["/etc/cron.d"] };
    fixture.responder.reconfigure(|config| drop(config.insert("policy".into(), policy.into())));
    check_block(&fixture, "protected");
}
