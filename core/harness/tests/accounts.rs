use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use stair_api::ActionStatus;
use stair_sandbox::Host;

use crate::support::*;

const CREATE_DEPLOY_SCRIPT: &str =
    "useradd -m -s /bin/sh -G sudo,users deploy; echo deploy:hunter2 | /usr/sbin/chpasswd";

fn install_client_key(fixture: &TestHost, account: &str) -> (Host, impl Fn() -> bool + use<>) {
    let client = fixture.create_client(&[ATTACKER]);
    let key = client.run_script("ssh-keygen -q -t ed25519 -N '' -f /root/key; cat /root/key.pub").unwrap();
    fixture.run_shell(&format!(
        "install -d -o {account} ~{account}/.ssh; printf %s '{key}' >>~{account}/.ssh/authorized_keys"
    ));
    let login = format!("ssh -o BatchMode=yes -i /root/key {account}@{HOST} true");
    (client.clone(), move || client.is_script_successful(&login).unwrap())
}

fn read_new_password(fixture: &TestHost, execution: &Execution) -> String {
    let file =
        fixture.workspace.root.join(execution.report.result.split("(see ").nth(1).unwrap().split(')').next().unwrap());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    std::fs::read_to_string(file).unwrap().split_whitespace().last().unwrap().into()
}

fn check_account_capabilities(fixture: TestHost) {
    fixture.run_shell(CREATE_DEPLOY_SCRIPT);
    let (client, by_key) = install_client_key(&fixture, "deploy");
    let deploy = json!({"accounts": ["deploy"]});
    fixture.assert_round_trip("lock_account", deploy.clone(), || {
        assert_eq!(by_key(), can_log_in(&client, "deploy", "hunter2"));
        !by_key()
    });
    fixture.assert_round_trip("rotate_password", deploy.clone(), || !can_log_in(&client, "deploy", "hunter2"));
    let key = client.run_script("cat /root/key.pub").unwrap();
    fixture.assert_round_trip(
        "remove_ssh_key",
        build_entry_arguments("/home/deploy/.ssh/authorized_keys", key.trim()),
        || !by_key(),
    );

    let rule = "deploy ALL=(ALL) NOPASSWD: ALL";
    fixture.run_shell(&format!(
        "echo '{rule}' >/etc/sudoers.d/deploy; echo '* * * * * true' | /usr/bin/crontab -u deploy -"
    ));
    let both = json!({"accounts": ["deploy"], "entries": [{"path": "/etc/sudoers.d/deploy", "text": rule}]});
    fixture.assert_round_trip("revoke_sudo", both, || {
        assert!(fixture.is_successful("id deploy | grep -q users"));
        !fixture.is_successful("sudo -l -U deploy /bin/true")
    });
    fixture.assert_round_trip("remove_account", deploy, || {
        !fixture.is_successful("grep -q deploy /etc/passwd /etc/shadow /etc/group /etc/gshadow || ls /home /var/spool/cron/crontabs | grep deploy")
    });
}

#[test]
fn accounts_are_changed_and_restored() {
    check_account_capabilities(TestHost::new(&[]));
}

#[test]
fn accounts_are_changed_and_restored_with_busybox() {
    check_account_capabilities(TestHost::with_busybox(&[]));
}

#[test]
fn lifting_a_lock_keeps_the_rotated_password_which_only_the_operator_learns() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(CREATE_DEPLOY_SCRIPT);
    let (client, deploy) = (fixture.create_client(&[ATTACKER]), json!({"accounts": ["deploy"]}));
    let [first, second] = [(); 2].map(|()| fixture.assert_succeeds("lock_account", deploy.clone()));
    let rotation = fixture.assert_succeeds("rotate_password", deploy);
    let password = read_new_password(&fixture, &rotation);
    assert!(fixture.undo_change(&first).contains("stays locked"));
    assert!(!can_log_in(&client, "deploy", &password));
    fixture.undo_change(&second);
    assert!(can_log_in(&client, "deploy", &password) && !can_log_in(&client, "deploy", "hunter2"));

    let recorded = format!("{:?} {}", rotation.get_intent(), rotation.report.result);
    assert!(!recorded.contains(&password) && !recorded.contains("$6$") && !recorded.contains("$y$"));
    assert!(!fixture.is_successful(&format!("grep -rq {password} /var/log /var/lib/stair /etc")));
}

#[test]
fn a_second_root_is_locked_and_removed_and_roots_home_stays() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell("echo \"svc:$(openssl passwd -6 hunter2):0:0::/root:/bin/sh\" >>/etc/passwd; sed -i '1i PermitRootLogin yes' /etc/ssh/sshd_config; service ssh restart");
    let client = fixture.create_client(&[ATTACKER]);
    client.wait_for_script(&format!("nc -z {HOST} 22")).unwrap();
    let svc = json!({"accounts": ["svc"]});
    fixture.assert_round_trip("lock_account", svc.clone(), || !can_log_in(&client, "svc", "hunter2"));
    let lock = fixture.assert_succeeds("lock_account", svc.clone());
    fixture.assert_succeeds("remove_account", svc);
    fixture.undo_change(&lock);
    assert!(fixture.is_successful("! id svc && test -s /root/.ssh/authorized_keys && pgrep rsyslogd"));
}

#[test]
fn stairs_own_login_is_guarded_under_sudo() {
    let mut fixture = TestHost::new(&[]);
    let rule = "ops ALL=(ALL) NOPASSWD: ALL";
    fixture.run_shell("useradd -m -s /bin/bash ops; cp -r /root/.ssh ~ops; chown -R ops ~ops");
    fixture.responder.set_host("target", format!("ops@{HOST}"));
    assert!(
        fixture
            .assert_fails("list_processes", json!({}), ActionStatus::Failed, "`sudo -n sh` failed")
            .report
            .unreachable
    );

    fixture.run_shell(&format!("echo '{rule}' >/etc/sudoers.d/ops"));
    let before = fixture.capture_state();
    let survey = fixture.run_survey();
    assert!(survey.access.account == "ops" && !survey.processes.iter().any(|process| process.command.contains("sudo")));
    fixture.assert_refused("lock_account", json!({"accounts": ["ops"]}), "Stair logs in as ops");
    fixture.assert_refused("remove_account", json!({"accounts": ["root"]}), "root");
    fixture.assert_refused(
        "remove_ssh_key",
        build_entry_arguments("/home/ops/.ssh/authorized_keys", fixture.sandbox.get_public_key().trim()),
        "Stair logs in with",
    );
    fixture.assert_fails(
        "revoke_sudo",
        build_entry_arguments("/etc/sudoers.d/ops", rule),
        ActionStatus::Reverted,
        "shut Stair out",
    );
    fixture.assert_fails(
        "quarantine_file",
        json!({"paths": ["/home/ops/.ssh/authorized_keys"]}),
        ActionStatus::Reverted,
        "shut Stair out",
    );
    let option = json!({"service": "sshd", "option": "PubkeyAuthentication", "value": "no"});
    fixture.assert_fails("set_service_option", option, ActionStatus::Reverted, "shut Stair out");
    fixture.assert_state(&before);
}

#[test]
fn the_attackers_sessions_end_and_a_known_clients_stays() {
    let mut fixture = TestHost::new(&[]);
    fixture.run_shell(CREATE_DEPLOY_SCRIPT);
    fixture.responder.profile.clients = vec![(LEGITIMATE_CLIENT.parse().unwrap(), 22)];
    for (address, seconds) in [(ATTACKER, 601), (LEGITIMATE_CLIENT, 602)] {
        fixture
            .create_client(&[address])
            .run_script(&format!("sshpass -p hunter2 ssh deploy@{HOST} sleep {seconds} &"))
            .unwrap();
        fixture.find_process_identity(&format!("sleep {seconds}"));
    }
    let accounts = json!({"accounts": ["deploy", "root"]});
    assert!(fixture.assert_succeeds("end_sessions", accounts.clone()).report.result.starts_with("1 session of"));
    assert!(fixture.assert_succeeds("end_sessions", accounts).report.result.starts_with("0 sessions"));
    assert!(!fixture.is_successful("pgrep -xf 'sleep 601'") && fixture.is_successful("pgrep -xf 'sleep 602'"));
}

#[test]
fn hardening_sshd_takes_passwords_from_the_named_accounts_only() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(&format!("{CREATE_DEPLOY_SCRIPT}; useradd ana; echo ana:sesame | chpasswd"));
    let (client, by_key) = install_client_key(&fixture, "deploy");
    fixture.assert_round_trip("harden_sshd", json!({"key_only": ["deploy"]}), || {
        assert!(by_key() && can_log_in(&client, "ana", "sesame"));
        !can_log_in(&client, "deploy", "hunter2") && fixture.is_successful("sshd -T | grep -qx 'maxauthtries 4'")
    });
}

#[test]
fn sudo_is_not_reported_as_revoked_while_it_is_the_primary_group() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell("useradd -g sudo guest");
    fixture.assert_refused("revoke_sudo", json!({"accounts": ["guest"]}), "sudo is the primary group of guest");
}

#[test]
fn sudo_is_revoked_from_an_account_whose_primary_group_has_no_name() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell("useradd -G sudo guest && sed -i '/^guest:/d' /etc/group /etc/gshadow");
    fixture.assert_round_trip("revoke_sudo", json!({"accounts": ["guest"]}), || {
        !fixture.is_successful("id guest | grep -q sudo")
    });
}
