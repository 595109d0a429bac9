//! sshd's options are read in any case, and a reload suits how its service was started and is verified.

use serde_json::json;
use stair_api::ActionStatus;
use stair_sandbox::{InitSystem, Service};

use crate::support::*;

/// Prints the names of `sshd -T` in mixed case, as OpenSSH 10.4 does.
const MIXED_CASE_SSHD: &str = r#"#!/bin/sh
[ "$1" = -T ] || exec /usr/sbin/sshd "$@"
/usr/sbin/sshd "$@" | sed 's/^maxauthtries/MaxAuthTries/; s/^logingracetime/LoginGraceTime/
    s/^permitemptypasswords/PermitEmptyPasswords/; s/^authorizedkeysfile/AuthorizedKeysFile/'
"#;

#[test]
fn mixed_case_options_are_read_and_hardening_never_loosens() {
    let fixture = TestHost::new(&[]);
    fixture.host.write_file("/usr/local/sbin/sshd", MIXED_CASE_SSHD).unwrap();
    fixture.run_shell(r"chmod +x /usr/local/sbin/sshd; mkdir /srv/keys /srv/match
        ssh-keygen -q -t ed25519 -N '' -f /run/key; cp /run/key.pub /srv/keys/root; cp /run/key.pub /srv/match/root
        printf 'MaxAuthTries 2\nAuthorizedKeysFile .ssh/authorized_keys /srv/keys/%%u\n' >/etc/ssh/sshd_config.d/strict.conf
        printf 'Match Address 192.0.2.77\nauthorizedKeysFile /srv/match/%%u\n' >>/etc/ssh/sshd_config");
    let survey = fixture.run_survey();
    assert_eq!(survey.services["sshd"]["maxauthtries"], "2");
    for path in ["/srv/keys/root", "/srv/match/root"] {
        assert!(survey.entries.iter().any(|entry| entry.path == path), "{path}");
    }
    fixture.assert_succeeds("harden_sshd", json!({}));
    let limits = fixture.run_shell("/usr/sbin/sshd -T | grep -E '^(logingracetime|maxauthtries) ' | sort");
    assert_eq!(limits, "logingracetime 30\nmaxauthtries 2\n");

    fixture.run_shell("sed -i 's/MaxAuthTries/UnknownName/' /usr/local/sbin/sshd");
    fixture.assert_refused("harden_sshd", json!({}), "could loosen it");
}

#[test]
fn a_socket_activated_sshd_is_restarted_and_uses_the_new_option() {
    let fixture = TestHost::boot(InitSystem::Systemd, &[]);
    fixture.run_shell("systemctl stop ssh; systemctl start ssh.socket");
    let client = fixture.create_client(&[LEGITIMATE_CLIENT]);
    let probe = format!("ssh -o BatchMode=yes -o PubkeyAuthentication=no nobody@{HOST} true 2>&1 | grep -q password");
    let option = json!({"service": "sshd", "option": "PasswordAuthentication", "value": "no"});
    assert!(client.is_script_successful(&probe).unwrap());
    let change = fixture.assert_succeeds("set_service_option", option);
    assert_eq!(fixture.run_shell("systemctl is-active ssh.socket ssh"), "active\nactive\n");
    assert!(!client.is_script_successful(&probe).unwrap());
    fixture.undo_change(&change);
    assert!(client.is_script_successful(&probe).unwrap());
    assert!(!fixture.is_successful("journalctl -u ssh | grep -q SIGHUP"));
}

#[test]
fn an_sshd_that_its_reload_ends_is_started_again_and_the_step_fails() {
    let fixture = TestHost::new(&[]);
    let option = json!({"service": "sshd", "option": "ListenAddress", "value": "10.0.0.99"});
    fixture.assert_fails("set_service_option", option, ActionStatus::Failed, "sshd did not come back");
    assert!(can_connect(&fixture.create_client(&[LEGITIMATE_CLIENT]), HOST, 22));
}

#[test]
fn a_configuration_that_nginx_does_not_load_fails_the_step() {
    let fixture = TestHost::new(&[Service::Nginx, Service::Redis]);
    // `nginx -t` ignores a port that is in use, and the master then keeps its old configuration.
    fixture.run_shell("echo 'server { listen 127.0.0.1:6379; }' >/etc/nginx/conf.d/conflict.conf");
    fixture.assert_fails("deny_endpoint", json!({"paths": ["/old.php"]}), ActionStatus::Failed, "nginx did not load");
}
