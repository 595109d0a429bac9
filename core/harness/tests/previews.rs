//! What an approver is shown is what happens on the host.

use regex::Regex;
use serde_json::{Value, json};
use stair_harness::Executor;
use stair_sandbox::{RESPONDER, Service};

use crate::support::*;

fn render_preview(responder: &TestHarness, capability: &str, arguments: &Value) -> String {
    responder.approve_call(&build_call(capability, arguments.clone())).unwrap().get_step().command.clone()
}

#[test]
fn running_a_firewall_preview_by_hand_gives_the_same_rules() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell("echo 1 >/proc/sys/net/ipv4/ip_forward");
    let varying = Regex::new(r"stair_\w+| (timeout|expires) \d+[dh]\w*").unwrap();
    let take_rules =
        || varying.replace_all(&fixture.run_shell("nft -s list ruleset; nft flush ruleset"), "").into_owned();
    for (capability, arguments) in [
        ("block_address", json!({"addresses": [ATTACKER, "100.64.0.0/24", "2001:db8::/64"]})),
        ("block_outbound", json!({"addresses": [ATTACKER]})),
        ("isolate_host", json!({})),
        ("rate_limit_port", json!({"port": 80})),
        ("restrict_port", json!({"port": 80, "clients": [LEGITIMATE_CLIENT]})),
    ] {
        fixture.assert_succeeds(capability, arguments.clone());
        let applied = take_rules();
        let shown = render_preview(&fixture, capability, &arguments);
        fixture.run_shell(&shown.replace("STAIR_ADDRESS", RESPONDER).replace(", KNOWN_CLIENTS", ""));
        assert!(applied.contains("drop"));
        assert_eq!(take_rules(), applied, "{shown}");
    }
}

#[test]
fn the_lines_that_a_preview_adds_and_removes_are_those_that_change() {
    let fixture = TestHost::new(&[Service::Nginx]);
    fixture.run_shell(r"useradd ana; echo ana:sesame | chpasswd; printf 'one\ntwo\n' >/etc/cron.d/jobs");
    fixture.run_shell("echo 'PermitEmptyPasswords yes' >>/etc/ssh/sshd_config");
    let lines_in_etc = || {
        fixture.run_shell(
            "cat /etc/hosts /etc/shadow /etc/passwd /etc/cron.d/* /etc/ssh/sshd_config /etc/nginx/*.rules || :",
        )
    };
    let placeholder = Regex::new("ACTION|CHANGE|NEW_HASH|HASH|TODAY|DAY|AGES|EXPIRY|FIELDS").unwrap();
    for (capability, arguments) in [
        ("sinkhole_domain", json!({"domains": ["evil.example"]})),
        ("remove_job", build_entry_arguments("/etc/cron.d/jobs", "two")),
        ("rotate_password", json!({"accounts": ["ana"]})),
        ("lock_account", json!({"accounts": ["ana"]})),
        ("remove_account", json!({"accounts": ["ana"]})),
        ("harden_sshd", json!({"key_only": ["bo"]})),
        ("set_service_option", json!({"service": "sshd", "option": "MaxSessions", "value": "7"})),
        ("deny_endpoint", json!({"paths": ["/old.php"]})),
        ("filter_requests", json!({"path": "/", "attacks": ["path_traversal"]})),
        ("restrict_endpoint", json!({"path": "/item.php", "parameters": [{"name": "id", "shape": "number"}]})),
    ] {
        let before = lines_in_etc();
        fixture.assert_succeeds(capability, arguments.clone());
        let (after, shown) = (lines_in_etc(), render_preview(&fixture, capability, &arguments));
        let edits = Vec::from_iter(
            shown.lines().map(|line| line.trim_start_matches('#')).filter(|line| line.starts_with(['+', '-'])),
        );
        assert!(!edits.is_empty(), "{shown}");
        for edit in edits {
            let pattern = placeholder.replace_all(&regex::escape(&edit[2..]), ".*").into_owned();
            let pattern = Regex::new(&format!("^{pattern}$")).unwrap();
            let (with, without) = if edit.starts_with('+') { (&after, &before) } else { (&before, &after) };
            let count = |text: &str, line: &str| text.lines().filter(|other| *other == line).count();
            let is_this_edit = |line: &str| pattern.is_match(line) && count(with, line) > count(without, line);
            assert!(with.lines().any(is_this_edit), "{capability}: {edit}");
        }
    }
}

#[test]
fn a_long_block_is_shown_briefly_with_its_widest_ranges_first() {
    let test_workspace = TestWorkspace::new("[hosts.web-1]\nvia = 'command'\ntarget = 'false'");
    let singles = (0..1999).map(|number| format!("100.64.{}.{}", number / 100, number % 100 * 2 + 1));
    let addresses = Vec::from_iter(singles.chain(["203.0.0.0/16".into()]));
    let shown = render_preview(&test_workspace, "block_address", &json!({"addresses": addresses}));
    assert!(shown.contains("elements = { 203.0.0.0/16, 100.64.0.1, ") && shown.contains("… 1980 more"), "{shown}");
    assert!(shown.len() < 2200, "{shown}");
}

#[test]
fn a_step_is_refused_if_its_rules_are_no_longer_those_that_were_approved() {
    let host = "[hosts.web-1]\nvia = 'command'\ntarget = 'false'";
    let approved = TestWorkspace::new(host).approve_call(&build_call("isolate_host", json!({}))).unwrap();
    let later = TestWorkspace::new(&format!("{host}\n[policy]\ntrusted = ['192.0.2.0/24']"));
    let report =
        later.harness.execute(&approved, later.allocate_action_id(), &later.profile, &mut |_| panic!("it began"));
    assert!(report.result.contains("has changed since"), "{}", report.result);
}
