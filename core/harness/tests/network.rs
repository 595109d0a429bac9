use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use stair_api::ActionStatus;
use stair_harness::Executor;
use stair_sandbox::{RESPONDER, Service};

use crate::support::*;

fn check_firewall_capabilities(fixture: TestHost) {
    let (attacker, legitimate_client) =
        (fixture.create_client(&[ATTACKER, "2001:db8::9"]), fixture.create_client(&[LEGITIMATE_CLIENT]));
    attacker.run_script("setsid socat TCP-LISTEN:4444,fork,reuseaddr /dev/null &").unwrap();
    attacker.wait_for_script("ss -ltn | grep -q :4444").unwrap();
    fixture.assert_round_trip("block_address", json!({"addresses": ["203.0.113.0/24"]}), || {
        assert!(can_connect(&legitimate_client, HOST, 22));
        !can_connect(&attacker, HOST, 22)
    });
    fixture.assert_round_trip("block_address", json!({"addresses": ["2001:db8::9"]}), || {
        !can_connect(&attacker, "fd00::10", 22)
    });
    fixture.assert_round_trip("block_outbound", json!({"addresses": [ATTACKER]}), || {
        !can_connect(&fixture.host, ATTACKER, 4444)
    });
    fixture.assert_round_trip("isolate_host", json!({}), || {
        !can_connect(&legitimate_client, HOST, 22) && !can_connect(&fixture.host, ATTACKER, 4444)
    });
    fixture.assert_round_trip("restrict_port", json!({"port": 22, "clients": [LEGITIMATE_CLIENT]}), || {
        assert!(can_connect(&legitimate_client, HOST, 22));
        !can_connect(&attacker, HOST, 22)
    });
    let burst = format!("for _ in $(seq 80); do nc -z -w 1 {HOST} 80; done");
    fixture.assert_round_trip("rate_limit_port", json!({"port": 80}), || {
        assert!(can_connect(&legitimate_client, HOST, 80));
        !attacker.is_script_successful(&burst).unwrap()
    });
}

#[test]
fn nftables_rules_hold_and_are_undone() {
    check_firewall_capabilities(TestHost::new(&[Service::Nginx]));
}

#[test]
fn iptables_rules_hold_and_are_undone_with_busybox() {
    check_firewall_capabilities(TestHost::with_busybox(&[Service::Nginx]));
}

#[test]
fn a_block_ends_open_connections_and_covers_forwarded_traffic() {
    let fixture = TestHost::new(&[]);
    let (attacker, inner) = (
        fixture.create_client(&[ATTACKER]),
        fixture.sandbox.create_host("inner", &["10.0.9.1"], &[Service::Ssh]).unwrap(),
    );
    fixture.run_shell("echo 1 >/proc/sys/net/ipv4/ip_forward; for file in /proc/sys/net/ipv4/conf/*/send_redirects; do echo 0 >$file; done");
    attacker
        .run_script(&format!("ip route add 10.0.9.1 via {HOST} dev eth0 onlink; sleep 600 | nc {HOST} 22 &"))
        .unwrap();
    let connected = format!("ss -tn state established dst {ATTACKER} | grep -q :22");
    fixture.host.wait_for_script(&connected).unwrap();
    assert!(can_connect(&attacker, &inner.get_address().to_string(), 22));

    fixture.assert_succeeds("block_address", json!({"addresses": [ATTACKER]}));
    assert!(!fixture.is_successful(&connected));
    assert!(!can_connect(&attacker, "10.0.9.1", 22));
}

#[test]
fn a_long_block_ends_the_connections_of_its_ranges_in_both_families_and_no_others() {
    let fixture = TestHost::new(&[]);
    for (source, target) in [(ATTACKER, HOST), (LEGITIMATE_CLIENT, HOST), ("2001:db8::9", "fd00::10")] {
        fixture.create_client(&[source]).run_script(&format!("sleep 600 | nc {target} 22 &")).unwrap();
    }
    let connected = "ss -Htn state established | grep -oE '203.0.113.9|198.51.100.7|2001:db8::9'";
    fixture.host.wait_for_script(&format!("[ $({connected} | wc -l) = 3 ]")).unwrap();
    let others = (0..500).map(|number| format!("100.64.{}.{}", number / 100, number % 100 * 2 + 1));
    let addresses = Vec::from_iter(others.chain(["203.0.113.0/24".into(), "2001:db8::/64".into()]));
    let result = fixture.assert_succeeds("block_address", json!({"addresses": addresses})).report.result;
    assert!(result.contains("open connections were cut"), "{result}");
    assert_eq!(fixture.run_shell(connected).trim(), LEGITIMATE_CLIENT);

    fixture.run_shell("ip address add 192.0.2.77/32 dev eth0");
    fixture.assert_refused(
        "block_address",
        json!({"addresses": ["192.0.2.0/24"]}),
        "192.0.2.77 is an address of the host itself",
    );
}

#[test]
fn every_one_of_thousands_of_attackers_is_blocked() {
    let fixture = TestHost::new(&[]);
    let addresses: Vec<String> =
        (0..10_000).map(|number| format!("100.64.{}.{}", number / 100, number % 100 * 2 + 1)).collect();
    let (last, neighbour) = (fixture.create_client(&[&addresses[9_999]]), fixture.create_client(&["100.64.99.198"]));
    fixture.assert_succeeds("block_address", json!({"addresses": addresses}));
    assert!(!can_connect(&last, HOST, 22) && can_connect(&neighbour, HOST, 22));
}

#[test]
fn expiry_holds_while_stair_is_down() {
    for fixture in [TestHost::new(&[]), TestHost::with_busybox(&[])] {
        let attacker = fixture.create_client(&[ATTACKER]);
        let block = fixture.assert_succeeds("block_address", json!({"addresses": [ATTACKER]}));
        assert!(!can_connect(&attacker, HOST, 22));
        fixture.harness.extend(block.get_intent(), Timestamp::now() + SignedDuration::from_secs(4)).unwrap();
        let TestHost { responder, .. } = fixture;
        drop(responder);
        attacker.wait_for_script(&format!("nc -z -w 1 {HOST} 22")).unwrap();
    }
}

#[test]
fn the_first_of_two_incidents_to_undo_a_block_leaves_the_others() {
    let fixture = TestHost::new(&[]);
    let (attacker, other) = (
        fixture.create_client(&[ATTACKER]),
        TestHarness::new(fixture.sandbox.create_workspace(&[&fixture.host]).unwrap()),
    );
    let ours = fixture.assert_succeeds("block_address", json!({"addresses": [ATTACKER]}));
    let theirs = other.assert_succeeds("block_address", json!({"addresses": [ATTACKER]}));
    fixture.undo_change(&ours);
    assert!(!can_connect(&attacker, HOST, 22));
    assert!(fixture.harness.extend(ours.get_intent(), Timestamp::now() + SignedDuration::from_hours(1)).is_err());
    other.undo_change(&theirs);
    assert!(can_connect(&attacker, HOST, 22));
}

#[test]
fn our_own_trusted_and_relay_addresses_are_never_blocked() {
    let mut fixture = TestHost::new(&[]);
    fixture
        .responder
        .reconfigure(|config| drop(config.insert("policy".into(), toml::toml! { trusted = ["192.0.2.8/29"] }.into())));
    fixture.responder.profile.never_block = vec![LEGITIMATE_CLIENT.parse().unwrap()];
    let before = fixture.capture_state();
    for (address, cause) in [
        (RESPONDER, "Stair's own address"),
        ("::ffff:10.0.0.2", "Stair's own address"),
        ("10.0.0.0/29", "Stair's own address"),
        ("192.0.2.9", "trusted"),
        ("::ffff:192.0.2.0/120", "trusted"),
        ("198.51.100.0/24", "a relay"),
        (HOST, "our host web-1"),
        ("127.0.0.1", "local"),
        ("0.0.0.0/0", "too wide"),
        ("::/64", "local"),
    ] {
        fixture.assert_refused("block_address", json!({"addresses": [ATTACKER, address]}), cause);
    }
    fixture.responder.profile.clients = vec![(ATTACKER.parse().unwrap(), 22)];
    fixture.assert_refused("restrict_port", json!({"port": 22}), "legitimate client");
    fixture.assert_state(&before);
}

#[test]
fn isolation_that_locks_stair_out_is_rolled_back() {
    let fixture = TestHost::new(&[]);
    let legitimate_client = fixture.sandbox.create_host("directory", &[LEGITIMATE_CLIENT], &[Service::Ssh]).unwrap();
    // As on a host whose logins need a directory server.
    fixture.run_shell(&format!(
        "echo 'account required pam_exec.so /usr/bin/nc -z -w 1 {LEGITIMATE_CLIENT} 22' >>/etc/pam.d/sshd"
    ));
    let before = fixture.capture_state();
    fixture.assert_fails("isolate_host", json!({}), ActionStatus::Reverted, "shut Stair out");
    fixture.assert_state(&before);
    assert!(can_connect(&legitimate_client, HOST, 22));
}

#[test]
fn a_restricted_port_is_restricted_again_at_boot() {
    let fixture = TestHost::new(&[]);
    let attacker = fixture.create_client(&[ATTACKER]);
    fixture.assert_succeeds("restrict_port", json!({"port": 22}));
    fixture.run_shell("nft flush ruleset");
    assert!(can_connect(&attacker, HOST, 22));
    fixture.run_shell("rm -f /run/crond.reboot");
    fixture.host.start_service(Service::Cron).unwrap();
    fixture.host.wait_for_script("nft list tables | grep -q stair").unwrap();
    assert!(!can_connect(&attacker, HOST, 22));
}

#[test]
fn a_port_that_is_forwarded_to_a_container_is_restricted_too() {
    for fixture in [TestHost::new(&[]), TestHost::with_busybox(&[])] {
        let _container = fixture.sandbox.create_host("container", &["10.0.9.1"], &[Service::Ssh]).unwrap();
        let (attacker, legitimate_client) =
            (fixture.create_client(&[ATTACKER]), fixture.create_client(&[LEGITIMATE_CLIENT]));
        fixture.run_shell(
            "echo 1 >/proc/sys/net/ipv4/ip_forward
            iptables -t nat -A PREROUTING -p tcp --dport 2222 -j DNAT --to-destination 10.0.9.1:22
            iptables -t nat -A POSTROUTING -d 10.0.9.1 -j MASQUERADE",
        );
        assert!(can_connect(&attacker, HOST, 2222));
        fixture.assert_succeeds("restrict_port", json!({"port": 2222, "clients": [LEGITIMATE_CLIENT]}));
        assert!(can_connect(&legitimate_client, HOST, 2222) && !can_connect(&attacker, HOST, 2222));
    }
}

#[test]
fn a_sinkhole_wins_over_an_earlier_line() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(&format!("echo '{ATTACKER} evil.example' >>/etc/hosts"));
    fixture.assert_round_trip("sinkhole_domain", json!({"domains": ["evil.example"]}), || {
        !fixture.run_shell("getent ahostsv4 evil.example").contains(ATTACKER)
    });
}

#[test]
fn a_peer_probes_whether_a_port_rule_holds() {
    let mut fixture = TestHost::new(&[Service::Nginx]);
    let other = fixture.sandbox.create_host("db-1", &["10.0.0.11"], &[Service::Ssh]).unwrap();
    fixture.responder = TestHarness::new(fixture.sandbox.create_workspace(&[&fixture.host, &other]).unwrap());
    let open = fixture.assert_succeeds("restrict_port", json!({"port": 80, "clients": ["10.0.0.11"]}));
    assert!(open.report.result.contains("db-1 still reaches port 80"), "{}", open.report.result);
    let closed = fixture.assert_succeeds("restrict_port", json!({"port": 80}));
    assert!(closed.report.result.contains("db-1 no longer reaches port 80"), "{}", closed.report.result);
    fixture.undo_change(&closed);

    // Its packets now come from an address that the inventory does not know.
    fixture.undo_change(&open);
    other
        .run_script(&format!("ip address add 10.0.0.12/32 dev eth0; ip route add {HOST} dev eth0 src 10.0.0.12"))
        .unwrap();
    fixture.assert_fails(
        "restrict_port",
        json!({"port": 80, "clients": ["10.0.0.11"]}),
        ActionStatus::Reverted,
        "shut db-1 out",
    );
}

#[test]
fn a_block_that_was_flushed_is_reported_and_extending_loads_it_again() {
    let fixture = TestHost::new(&[]);
    let attacker = fixture.create_client(&[ATTACKER]);
    let block = fixture.assert_succeeds("block_address", json!({"addresses": [ATTACKER]}));
    assert_eq!(fixture.run_survey().gaps, [""; 0]);
    fixture.run_shell("nft flush ruleset");
    let survey = fixture.run_survey();
    assert_eq!((survey.lost_changes, survey.gaps), (vec![block.get_intent().action], vec![]));
    fixture.harness.extend(block.get_intent(), Timestamp::now() + SignedDuration::from_hours(1)).unwrap();
    assert!(!can_connect(&attacker, HOST, 22));
}
