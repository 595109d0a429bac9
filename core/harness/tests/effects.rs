//! Guards follow a capability's effects and the types of its targets.

use serde_json::{Value, json};
use stair_harness::{ConfirmedTarget, EvaluationProfile, guards};

use crate::support::*;

fn build_profile() -> EvaluationProfile {
    let confirmed = [
        ConfirmedTarget::PlantedAccount("backdoor".into()),
        ConfirmedTarget::CompromisedAccount("deploy".into()),
        ConfirmedTarget::PlantedFile("/srv/shell.php".into()),
        ConfirmedTarget::TamperedFile("/srv/index.php".into()),
        ConfirmedTarget::Entry { path: "/etc/crontab".into(), text: "job".into() },
    ];
    EvaluationProfile {
        confirmed: confirmed.into(),
        protected: vec!["web-1".into()],
        clients: vec![(LEGITIMATE_CLIENT.parse().unwrap(), 5432)],
        legitimate_requests: vec!["/item.php?id=1".into()],
        ..EvaluationProfile::default()
    }
}

/// `expected_refusal` is empty for a call that must pass.
#[track_caller]
fn check_call(responder: &TestHarness, capability: &str, arguments: Value, expected_refusal: &str) {
    let (manifest, call) = (responder.catalogue.get(capability).unwrap(), build_call(capability, arguments));
    let result = guards::check_call(&responder.workspace, manifest, &call, &build_profile(), None);
    let refusal = result.err().map(|error| error.message).unwrap_or_default();
    assert!(
        refusal.contains(expected_refusal) && refusal.is_empty() == expected_refusal.is_empty(),
        "{manifest:?} with {:?}: {refusal:?}",
        call.arguments
    );
}

#[test]
fn only_what_the_attacker_created_is_removed() {
    let test_workspace = TestWorkspace::new("");
    for (capability, arguments, expected_refusal) in [
        ("remove_account", json!({"accounts": ["backdoor"]}), ""),
        ("remove_account", json!({"accounts": ["deploy"]}), "lock it instead"),
        ("remove_account", json!({"accounts": ["job"]}), "not confirmed"),
        ("lock_account", json!({"accounts": ["deploy"]}), ""),
        ("revoke_sudo", json!({"accounts": ["deploy"]}), ""),
        ("rotate_password", json!({"accounts": ["root"]}), ""),
        ("quarantine_file", json!({"paths": ["/srv/shell.php"]}), ""),
        ("quarantine_file", json!({"paths": ["/srv/index.php"]}), "repair it instead"),
        ("restore_file", json!({"paths": ["/srv/index.php"], "from": "/srv/copy"}), ""),
        ("remove_job", build_entry_arguments("/etc/crontab", "job"), ""),
        ("remove_job", build_entry_arguments("/etc/cron.d/other", "job"), "not confirmed"),
    ] {
        check_call(&test_workspace, capability, arguments, expected_refusal);
    }
}

#[test]
fn a_custom_capability_gets_the_guards_of_its_effects_goals_and_parameters() {
    const MANIFEST: &str = "[custom]\nsummary = 's'\ntitle = 't'\nstages = ['containment']\nimpact = 'low'\n\
        manual = 'm'\nrun = { on = 'host', apply = ':', check = ':', undo = ':' }\n";
    let account = "{ name = 'accounts', kind = 'account' }";
    let path = "{ name = 'paths', kind = 'path', guard = 'destroys' }";
    let port = "{ name = 'port', kind = 'port' }, { name = 'allow', kind = 'network', required = false }";
    let url = "{ name = 'path', kind = 'url_path' }";
    let root = json!({"accounts": "root"});
    for (declaration, parameters, arguments, expected_refusal) in [
        ("effects = ['locks_account']", account, root.clone(), "without root"),
        ("effects = ['locks_account']", "{ name = 'user', kind = 'line' }", json!({"user": "a root"}), "without root"),
        ("effects = ['removes_account']", account, json!({"accounts": "deploy"}), "lock it instead"),
        ("effects = ['modifies_account']", account, root.clone(), ""),
        ("effects = []\nachieves = ['account_locked']", account, root.clone(), "without root"),
        ("effects = []", account, root.clone(), ""),
        // Manifests with no `effects` key.
        ("", account, root.clone(), "without root"),
        ("", path, json!({"paths": "/srv/index.php"}), "repair it instead"),
        ("", path, json!({"paths": "/srv/shell.php"}), ""),
        ("", "{ name = 'file', kind = 'path', guard = 'alters' }", json!({"file": "/etc/shadow"}), "depends on"),
        ("achieves = ['account_locked']", "{ name = 'accounts', kind = 'name' }", root.clone(), "without root"),
        ("achieves = ['password_rotated']", account, root.clone(), ""),
        ("achieves = ['host_isolated']", "", json!({}), "web-1 is protected"),
        (
            "achieves = ['source_blocked']",
            "{ name = 'ip', kind = 'network' }",
            json!({"ip": LEGITIMATE_CLIENT}),
            "legitimate",
        ),
        ("achieves = ['port_restricted']", port, json!({"port": 5432}), "would be shut out"),
        ("achieves = ['port_restricted']", port, json!({"port": 5432, "allow": LEGITIMATE_CLIENT}), ""),
        ("achieves = ['endpoint_closed']", url, json!({"path": "/item.php"}), "legitimate request"),
        ("achieves = ['requests_filtered']", url, json!({"path": "/item.php"}), ""),
    ] {
        let test_workspace = TestWorkspace::new("");
        test_workspace
            .write_file("capabilities/own.toml", &format!("{MANIFEST}{declaration}\nparameters = [{parameters}]"));
        check_call(&TestHarness::new(test_workspace.workspace.root.clone()), "custom", arguments, expected_refusal);
    }
}
