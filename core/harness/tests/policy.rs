//! Approval, policy and the guards, none of which needs a host.

use jiff::Timestamp;
use serde_json::json;
use stair_api::{Channel, ErrorKind, Result, Step};
use stair_harness::{EvaluationProfile, guards, policy};

use crate::support::*;

const HOSTS: &str =
    "[hosts.web-1]\nvia = 'command'\ntarget = 'false'\n[hosts.db-1]\nvia = 'command'\ntarget = 'false'\n";

fn build_step(test_workspace: &TestWorkspace, capability: &str, host: &str) -> Step {
    let arguments = if capability.starts_with("block") { json!({"addresses": [ATTACKER]}) } else { json!({}) };
    let call = stair_api::CapabilityCall { host: Some(host.into()), ..build_call(capability, arguments) };
    test_workspace.catalogue.build_step(&test_workspace.workspace, &call, false).unwrap()
}

fn approve_capability(
    test_workspace: &TestWorkspace,
    capability: &str,
    approvers: &[(&str, Channel)],
) -> Result<usize> {
    let proposal = build_proposal(vec![build_step(test_workspace, capability, "web-1")], approvers);
    policy::approve_proposal(&test_workspace.workspace.config, &proposal, Timestamp::now()).map(|steps| steps.len())
}

#[test]
fn the_strictest_matching_rule_wins_whatever_the_order() {
    let rules = [
        "capabilities = ['block_*']\ndecision = 'allow'",
        "hosts = ['db-*']\nimpacts = ['low', 'medium', 'high']\ndecision = 'two_approvers'",
        "capabilities = ['isolate_host']\nhosts = ['db-1']\ndecision = 'forbid'\nreason = 'it holds the orders'",
    ];
    for rules in [rules, [rules[2], rules[1], rules[0]]] {
        let test_workspace =
            TestWorkspace::new(&format!("{HOSTS}[[policy.rules]]\n{}", rules.join("\n[[policy.rules]]\n")));
        let needed = |capability, host| {
            policy::count_step_approvals(
                &test_workspace.workspace.config,
                &build_step(&test_workspace, capability, host),
            )
        };
        assert_eq!(needed("block_address", "web-1"), Ok(0));
        assert_eq!(needed("block_address", "db-1"), Ok(2));
        assert_eq!(needed("isolate_host", "web-1"), Ok(1));
        assert_eq!(needed("survey_host", "db-1"), Ok(0));
        assert_eq!(needed("survey_host", "unknown-host"), Ok(1));
        assert!(needed("isolate_host", "db-1").unwrap_err().message.ends_with("it holds the orders"));
    }
}

#[test]
fn a_change_needs_named_approvers_other_than_stair() {
    let test_workspace =
        TestWorkspace::new(&format!("{HOSTS}[[policy.rules]]\nimpacts = ['high']\ndecision = 'two_approvers'"));
    for nobody in [&[][..], &[("Stair", Channel::Stair)], &[(" ", Channel::Slack)]] {
        assert_eq!(
            approve_capability(&test_workspace, "block_address", nobody).unwrap_err().kind,
            ErrorKind::Forbidden
        );
    }
    assert_eq!(approve_capability(&test_workspace, "survey_host", &[]), Ok(1));
    assert_eq!(approve_capability(&test_workspace, "block_address", &[("ana", Channel::Editor)]), Ok(1));
    assert!(
        approve_capability(&test_workspace, "isolate_host", &[("ana", Channel::Cli), ("Ana", Channel::Slack)]).is_err()
    );
    for two in [[("ana", Channel::Cli), ("bo", Channel::Slack)], [("bo", Channel::Slack), ("ana", Channel::Cli)]] {
        assert_eq!(approve_capability(&test_workspace, "isolate_host", &two), Ok(1));
    }
}

#[test]
fn an_approval_expires_and_a_rejection_stands() {
    let test_workspace = TestWorkspace::new(HOSTS);
    let mut proposal = build_proposal(
        vec![build_step(&test_workspace, "block_address", "web-1")],
        &[("ana", Channel::Cli), ("bo", Channel::Cli)],
    );
    assert_eq!(
        policy::approve_proposal(&test_workspace.workspace.config, &proposal, proposal.expires).unwrap_err().kind,
        ErrorKind::Stale
    );
    proposal.decisions[1].approved = false;
    assert!(
        policy::approve_proposal(&test_workspace.workspace.config, &proposal, Timestamp::now())
            .unwrap_err()
            .message
            .contains("rejected by bo")
    );
}

#[test]
fn shadow_mode_reads_and_proposes_and_no_rule_or_approval_makes_it_act() {
    let test_workspace =
        TestWorkspace::new(&format!("{HOSTS}[policy]\nshadow = true\n[[policy.rules]]\ndecision = 'allow'"));
    assert_eq!(
        policy::count_step_approvals(
            &test_workspace.workspace.config,
            &build_step(&test_workspace, "block_address", "web-1")
        ),
        Ok(1)
    );
    assert!(
        approve_capability(&test_workspace, "block_address", &[("ana", Channel::Cli)])
            .unwrap_err()
            .message
            .contains("shadow mode")
    );
    assert_eq!(approve_capability(&test_workspace, "survey_host", &[]), Ok(1));
}

#[test]
fn nothing_that_is_protected_or_only_suspected_is_destroyed() {
    let test_workspace = TestWorkspace::new(&format!("{HOSTS}[policy]\nprotected = ['postgres', '/srv/data/']"));
    let confirmed = ["/tmp/x", "/srv/data/x", "/srv/database", "/etc/passwd", "postgres", "1:5"]
        .iter()
        .flat_map(|name| build_planted_targets(&json!(name)))
        .collect();
    let profile = EvaluationProfile { confirmed, protected: vec!["nginx".into()], ..EvaluationProfile::default() };
    let check = |capability, arguments| {
        let manifest = test_workspace.catalogue.get(capability).unwrap();
        guards::check_call(&test_workspace.workspace, manifest, &build_call(capability, arguments), &profile, None)
            .map_err(|error| error.message)
    };
    assert_eq!(check("quarantine_file", json!({"paths": ["/tmp/x", "/srv/database"]})), Ok(()));
    assert_eq!(check("suspend_process", json!({"processes": ["7:5"]})), Ok(()));
    for (capability, arguments, cause) in [
        ("quarantine_file", json!({"paths": ["/tmp/x", "/tmp/y"]}), "/tmp/y is not confirmed"),
        ("kill_process", json!({"processes": ["7:5"]}), "not confirmed"),
        ("remove_job", build_entry_arguments("/etc/crontab", "* * * * * root backup"), "not confirmed"),
        ("quarantine_file", json!({"paths": ["/srv/data/x"]}), "protected"),
        ("quarantine_file", json!({"paths": ["/etc/passwd"]}), "cannot run without"),
        ("fix_permissions", json!({"paths": ["/var/lib/stair/x"], "remove": "setuid"}), "to Stair"),
        ("kill_process", json!({"processes": ["1:5"]}), "process 1"),
        ("restore_file", json!({"paths": ["/etc/shadow"], "from": "/tmp/x"}), "depends on"),
        ("fix_permissions", json!({"paths": ["/etc/passwd"], "remove": "world_read"}), "depends on"),
        ("remove_account", json!({"accounts": ["postgres"]}), "protected"),
        ("restart_service", json!({"service": "nginx"}), "protected"),
    ] {
        let refusal = check(capability, arguments).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
