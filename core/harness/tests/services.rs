use serde_json::{Value, json};
use stair_sandbox::Service;

use crate::support::*;

fn build_option_arguments(service: &str, option: &str, value: &str) -> Value {
    json!({"service": service, "option": option, "value": value})
}

#[test]
fn options_are_set_live_and_in_their_files() {
    let fixture = TestHost::new(&[Service::Nginx, Service::Redis, Service::Postfix]);
    fixture.assert_round_trip(
        "set_service_option",
        build_option_arguments("sshd", "PasswordAuthentication", "no"),
        || fixture.is_successful("sshd -T | grep -qx 'passwordauthentication no'"),
    );
    fixture.assert_round_trip("set_service_option", build_option_arguments("redis", "maxclients", "77"), || {
        fixture.is_successful(
            "redis-cli config get maxclients | grep -qx 77; grep -qx 'maxclients 77' /etc/redis/redis.conf",
        )
    });
    fixture.assert_round_trip("set_service_option", build_option_arguments("redis", "requirepass", "generate"), || {
        fixture.is_successful("redis-cli ping | grep -q NOAUTH")
    });
    fixture.assert_round_trip(
        "set_service_option",
        build_option_arguments("postfix", "mynetworks", "127.0.0.0/8 10.0.0.0/24"),
        || fixture.run_survey().services["postfix"]["mynetworks"] == "127.0.0.0/8 10.0.0.0/24",
    );
    fixture.host.write_file("/var/www/html/ini.php", "<?php echo ini_get('max_input_vars');").unwrap();
    fixture.assert_round_trip("set_service_option", build_option_arguments("php", "max_input_vars", "77"), || {
        fixture.run_shell("curl -s localhost/ini.php") == "77"
    });

    let before = fixture.capture_state();
    fixture.assert_refused(
        "set_service_option",
        build_option_arguments("sshd", "NoSuchOption", "1"),
        "sshd rejects the configuration",
    );
    fixture.assert_refused("set_service_option", build_option_arguments("redis", "nosuchoption", "1"), "Redis refused");
    fixture.assert_refused(
        "set_service_option",
        build_option_arguments("redis", "requirepass", "hunter2"),
        "is logged",
    );
    fixture.assert_state(&before);
}

#[test]
fn a_service_is_started_unless_it_rejects_its_configuration() {
    let fixture = TestHost::new(&[Service::Nginx]);
    let nginx = json!({"service": "nginx"});
    fixture.run_shell("nginx -s stop");
    fixture.host.wait_for_script("! pgrep nginx").unwrap();
    fixture.assert_succeeds("restart_service", nginx.clone());
    fixture.assert_succeeds("restart_service", nginx.clone());
    fixture.assert_succeeds("restart_service", json!({"service": "sshd"}));
    assert!(fixture.run_survey().processes.iter().all(|process| process.client.is_none()));
    fixture.run_shell("echo nonsense >/etc/nginx/conf.d/bad.conf");
    fixture.assert_refused("restart_service", nginx, "rejects its configuration");
    assert!(fixture.is_successful("curl -fs localhost/"));
    fixture.assert_refused("restart_service", json!({"service": "nothing"}), "no service called nothing");
}

#[test]
fn only_the_named_senders_mail_is_purged() {
    let fixture = TestHost::new(&[Service::Postfix]);
    fixture.run_shell(
        "postconf -e defer_transports=smtp; postfix reload 2>/dev/null
        for sender in spam spam shop; do echo hello | sendmail -f $sender@example.com someone@example.org; done",
    );
    fixture.host.wait_for_script("[ $(find /var/spool/postfix/deferred -type f | wc -l) = 3 ]").unwrap();
    let spam = json!({"senders": ["spam@example.com"]});
    assert!(fixture.assert_succeeds("purge_mail", spam.clone()).report.result.starts_with("2 queued messages"));
    fixture.assert_succeeds("purge_mail", spam);
    assert_eq!(fixture.run_shell("grep -l spam@example.com /var/lib/stair/*/*.mail/* | wc -l").trim(), "2");
    assert_eq!(Vec::from_iter(fixture.run_survey().mail_queue), [("shop@example.com".into(), 1)]);
}

#[test]
fn a_protected_file_is_not_written_though_the_call_does_not_name_it() {
    let mut fixture = TestHost::new(&[]);
    fixture.responder.profile.protected = vec!["/etc/hosts".into(), "ssh".into()];
    fixture.assert_refused("sinkhole_domain", json!({"domains": ["bad.example"]}), "/etc/hosts is protected");
    fixture.assert_refused("restart_service", json!({"service": "sshd.service"}), "is protected");
}

#[test]
fn another_accounts_redis_is_not_treated_as_the_hosts() {
    let fixture = TestHost::new(&[Service::Redis]);
    fixture.run_shell("cd /tmp; setpriv --reuid nobody redis-server --port 1025 --daemonize yes");
    fixture.host.wait_for_script("redis-cli -p 1025 ping").unwrap();
    let survey = fixture.run_survey();
    assert_eq!(survey.services["redis"]["port"], "6379");
    assert!(survey.gaps.iter().any(|gap| gap.contains("Redis that runs as nobody")), "{:?}", survey.gaps);
}
