//! A host that has booted systemd, with logind, and with the journal as its only log.

use serde_json::json;
use stair_api::ActionStatus;
use stair_harness::Executor;
use stair_sandbox::{InitSystem, Service};
use stair_types::facts::survey::{PersistenceKind, Survey};

use crate::support::*;

const CREATE_DEPLOY_SCRIPT: &str = "useradd -m -s /bin/sh deploy; echo deploy:hunter2 | chpasswd";
const AS_DEPLOY: &str = "runuser -u deploy -- env XDG_RUNTIME_DIR=/run/user/1000";

/// The line that starts `command`, as the survey reports it.
fn find_startup_entry(survey: &Survey, command: &str) -> serde_json::Value {
    let found =
        survey.entries.iter().find(|entry| entry.kind == PersistenceKind::Startup && entry.value.contains(command));
    let found = found.unwrap_or_else(|| panic!("the survey misses {command}"));
    build_entry_arguments(&found.path, &found.text)
}

/// Undo only queues a unit's start.
fn check_after_jobs_finish(fixture: &TestHost, systemctl: &str, test: &str) -> bool {
    fixture.host.wait_for_script(&format!("[ -z \"$({systemctl} list-jobs --no-legend)\" ]")).unwrap();
    fixture.is_successful(test)
}

#[test]
fn services_are_restarted_and_reconfigured_even_after_a_crash_loop() {
    let fixture = TestHost::boot(InitSystem::Systemd, &[Service::Nginx]);
    let nginx = json!({"service": "nginx"});
    fixture.run_shell("systemctl stop nginx");
    fixture.assert_succeeds("restart_service", nginx.clone());
    fixture.assert_succeeds("restart_service", nginx.clone());
    fixture.assert_succeeds("restart_service", json!({"service": "sshd"}));
    fixture.assert_succeeds("restart_service", json!({"service": "php"}));
    fixture.host.write_file("/var/www/html/old.php", "old").unwrap();
    fixture.assert_round_trip("deny_endpoint", json!({"paths": ["/old.php"]}), || {
        !fixture.is_successful("curl -fs localhost/old.php")
    });
    fixture
        .assert_round_trip("harden_sshd", json!({}), || fixture.is_successful("sshd -T | grep -qx 'maxauthtries 4'"));
    assert_eq!(fixture.run_shell("systemctl is-active ssh nginx php8.2-fpm"), "active\n".repeat(3));
    fixture.assert_refused("restart_service", json!({"service": "nothing"}), "no service called nothing");

    fixture.run_shell(
        r"printf '[Unit]\nStartLimitIntervalSec=1h\n[Service]\nType=exec\nRestart=always\nExecStart=/srv/app 601\n' \
        >/etc/systemd/system/app.service; systemctl start app || :",
    );
    fixture.host.wait_for_script("systemctl is-failed app").unwrap();
    let app = json!({"service": "app"});
    fixture.assert_refused("restart_service", app.clone(), "app did not restart");
    fixture.host.wait_for_script("systemctl is-failed app").unwrap();
    fixture.run_shell("cp /usr/bin/sleep /srv/app");
    fixture.assert_succeeds("restart_service", app);
    assert!(fixture.is_successful("systemctl is-active app"));
}

#[test]
fn units_are_found_stopped_and_restored_without_running_their_stop_commands() {
    let fixture = TestHost::boot(InitSystem::Systemd, &[]);
    fixture.run_shell(&format!(
        r"{CREATE_DEPLOY_SCRIPT}; loginctl enable-linger deploy; cd /etc/systemd/system
        unit() {{ printf '[Service]\nRestart=always\nRestartSec=1h\nExecStart=%s\nExecStop=%s\n[Install]\nWantedBy=default.target\n' $@; }}
        IFS=,; unit '/bin/sleep 601,/bin/touch /srv/marker' >agent.service; unit '/bin/true 602,/bin/true' >waiting.service
        printf '[Service]\nExecStart=/bin/true 603\n' >sync.service
        printf '[Timer]\nOnCalendar=yearly\n[Install]\nWantedBy=timers.target\n' >sync.timer
        systemctl enable --quiet --now agent waiting sync.timer
        systemd-run --quiet --unit=passing --on-calendar=yearly /bin/true 604
        mkdir -p ~deploy/.config/systemd/user; unit '/bin/sleep 605,/bin/true' >~deploy/.config/systemd/user/own.service
        chown -R deploy ~deploy"
    ));
    let as_deploy = format!("{AS_DEPLOY} systemctl --user");
    fixture.host.wait_for_script(&format!("{as_deploy} enable --now own")).unwrap();
    let survey = fixture.run_survey();
    for (command, systemctl, unit) in [
        ("601", "systemctl", "agent"),
        ("602", "systemctl", "waiting"),
        ("603", "systemctl", "sync.timer"),
        ("604", "systemctl", "passing.timer"),
        ("605", as_deploy.as_str(), "own"),
    ] {
        fixture.assert_round_trip("remove_startup_entry", find_startup_entry(&survey, command), || {
            let is_gone = check_after_jobs_finish(
                &fixture,
                systemctl,
                &format!("{systemctl} is-active {unit} | grep -qx inactive"),
            );
            assert_eq!(is_gone, !fixture.is_successful(&format!("{systemctl} cat {unit}")), "{unit}");
            is_gone
        });
    }
    fixture.assert_succeeds("remove_startup_entry", find_startup_entry(&survey, "601"));
    assert!(!fixture.is_successful("pgrep -xf '/bin/sleep 601' || test -e /srv/marker"));
}

#[test]
fn a_restricted_port_is_restricted_again_by_its_unit_which_is_no_finding() {
    let fixture = TestHost::boot(InitSystem::Systemd, &[]);
    let (attacker, before, survey) =
        (fixture.create_client(&[ATTACKER]), fixture.capture_state(), fixture.run_survey());
    assert_eq!(survey.gaps, [""; 0]);
    let restriction = fixture.assert_succeeds("restrict_port", json!({"port": 22}));
    assert_eq!(fixture.run_survey().entries, survey.entries);
    fixture.run_shell("nft flush ruleset");
    assert!(can_connect(&attacker, HOST, 22));
    fixture.run_shell("systemctl start multi-user.target");
    assert!(!can_connect(&attacker, HOST, 22));
    assert_eq!(fixture.harness.inspect(restriction.get_intent()).status, ActionStatus::Succeeded);
    fixture.undo_change(&restriction);
    // systemctl removes the directory with its last link.
    fixture.run_shell("mkdir -p /etc/systemd/system/multi-user.target.wants");
    fixture.assert_state(&before);
}

#[test]
fn logins_are_read_from_the_journal_and_their_sessions_are_ended() {
    let fixture = TestHost::boot(InitSystem::Systemd, &[]);
    fixture.run_shell(CREATE_DEPLOY_SCRIPT);
    fixture
        .create_client(&[ATTACKER])
        .run_script(&format!("sshpass -p hunter2 ssh deploy@{HOST} sleep 601 &"))
        .unwrap();
    fixture.find_process_identity("sleep 601");
    let login = format!("Accepted password for deploy from {ATTACKER}");
    fixture
        .host
        .wait_for_script(&format!("journalctl | grep -q '{login}'; loginctl list-sessions | grep -q deploy"))
        .unwrap();
    let holds_login = |copies: &[stair_harness::CollectedFile], name: &str| {
        copies.iter().any(|copy| copy.name.contains(name) && String::from_utf8_lossy(&copy.bytes).contains(&login))
    };
    assert!(holds_login(&fixture.assert_succeeds("list_logins", json!({})).report.logs, "journal"));
    assert!(holds_login(
        &fixture.assert_succeeds("search_logs", json!({"text": ATTACKER})).report.preserved,
        "the journal"
    ));
    assert!(holds_login(&fixture.assert_succeeds("preserve_logs", json!({})).report.preserved, "journal"));

    let accounts = json!({"accounts": ["deploy", "root"]});
    assert!(fixture.assert_succeeds("end_sessions", accounts.clone()).report.result.starts_with("1 session of"));
    assert!(fixture.assert_succeeds("end_sessions", accounts).report.result.starts_with("0 sessions"));
    fixture.host.wait_for_script("! loginctl list-sessions | grep -q deploy && ! pgrep -xf 'sleep 601'").unwrap();
}
