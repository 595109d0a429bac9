use serde_json::json;
use stair_sandbox::{RESPONDER, Service};
use stair_types::facts::survey::{File, PackageStatus, Password, PersistenceKind, Survey};

use crate::support::*;

const INTRUSION_SCRIPT: &str = r#"
    useradd -m -s /bin/sh -G sudo deploy; echo deploy:hunter2 | chpasswd
    mkdir -p /home/deploy/.ssh /var/tmp/.x /var/www/html/up /etc/systemd/system /srv/old
    ssh-keygen -q -t ed25519 -N secret -f /home/deploy/.ssh/id_ed25519
    ssh-keygen -q -t ecdsa -m PEM -N '' -f /srv/old/backup; rm /srv/old/backup.pub; chmod 644 /srv/old/backup
    echo "command=\"echo a b\" $(cat /home/deploy/.ssh/id_ed25519.pub)" >/home/deploy/.ssh/authorized_keys
    echo 'svc:$1$x$y:0:0::/root:/bin/sh' >>/etc/passwd
    echo '*/5 * * * * /var/tmp/.x/run >/dev/null' | crontab -u deploy -
    printf '#!/bin/sh\n/var/tmp/.x/kworker 600\n' >/var/tmp/.x/run
    echo '@reboot root /var/tmp/.x/run' >/etc/cron.d/sync
    echo 'echo from at' | at now + 1 day 2>/dev/null
    printf 'if true; then\n  ~/.agent &\nfi\n' >>/home/deploy/.bashrc
    echo '/var/tmp/.x/run &' >>/etc/bash.bashrc
    printf '[Service]\nUser=deploy\nExecStart=-/var/tmp/.x/run\n' >/etc/systemd/system/sync.service
    echo 'deploy ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/deploy
    cp /usr/bin/dash /var/tmp/.x/sh; chmod 4755 /var/tmp/.x/sh
    echo x >>/usr/bin/tac
    echo '<?php echo "marker";' >/var/www/html/up/a.php.jpg; touch -d 2020-01-01 /var/www/html/up/a.php.jpg
    cp /usr/bin/socat /var/tmp/.x/kworker
    SSH_CONNECTION='203.0.113.9 5 10.0.0.10 22' setsid /var/tmp/.x/kworker TCP-LISTEN:4444,fork STDOUT &
    echo 'Jan  1 00:00:00 web-1 sshd[1]: older line' | gzip >/var/log/auth.log.2.gz
    echo 'Jan  2 00:00:00 web-1 sshd[1]: old line' >/var/log/auth.log.1
"#;

fn get_file<'a>(survey: &'a Survey, path: &str) -> &'a File {
    survey.files.iter().find(|file| file.path == path).unwrap_or_else(|| panic!("{path} is not listed"))
}

fn assert_intrusion_found(fixture: TestHost) {
    let clean = fixture.run_survey();
    assert_eq!(clean.gaps, [""; 0]);
    assert_eq!(
        Vec::from_iter(clean.entries.iter().filter(|entry| entry.kind == PersistenceKind::Startup)),
        [&clean.entries[0]; 0]
    );
    assert_eq!(
        Vec::from_iter(
            clean.processes.iter().filter(|process| process.client.is_some() || process.command.contains('@'))
        ),
        [&clean.processes[0]; 0]
    );
    assert_eq!((clean.hostname.as_str(), clean.addresses.len()), ("web-1", 2));
    assert_eq!((clean.access.address, clean.access.account.as_str()), (RESPONDER.parse().ok(), "root"));
    assert_eq!(clean.access.key, stair_harness::compute_key_fingerprint(fixture.sandbox.get_public_key()));

    fixture.run_shell(INTRUSION_SCRIPT);
    fixture.host.wait_for_script("ss -ltn | grep -q :4444").unwrap();
    fixture.run_shell("rm /var/tmp/.x/kworker");
    let report = fixture.assert_succeeds("survey_host", json!({})).report;
    let survey = report.survey.unwrap();

    let fingerprint = |path: &str| {
        fixture
            .run_shell(&format!("install -m 600 {path} /run/copy; ssh-keygen -lf /run/copy | cut -d' ' -f2"))
            .trim()
            .to_owned()
    };
    let key = fingerprint("/home/deploy/.ssh/id_ed25519.pub");
    let new = survey.entries.iter().filter(|entry| !clean.entries.contains(entry));
    let mut new: Vec<String> =
        new.map(|entry| format!("{} {} {}", entry.kind, entry.account.as_deref().unwrap(), entry.value)).collect();
    new.sort();
    let expected = [
        "job deploy /var/tmp/.x/run >/dev/null",
        "job root /var/tmp/.x/run",
        "job root echo from at",
        &format!("ssh_key deploy {key}"),
        "startup deploy /var/tmp/.x/run",
        "startup deploy fi",
        "startup deploy if true; then",
        "startup deploy ~/.agent &",
        "startup root /var/tmp/.x/run &",
        "sudo_rule deploy ALL=(ALL) NOPASSWD: ALL",
    ];
    assert_eq!(new, expected);

    let account = |name: &str| survey.accounts.iter().find(|account| account.name == name).unwrap();
    assert_eq!(
        (account("deploy").password, &account("deploy").groups[..]),
        (Password::Set, &["deploy".into(), "sudo".into()][..])
    );
    assert_eq!(
        (account("svc").uid, account("svc").password, account("svc").in_backup),
        (0, Password::Set, Some(false))
    );

    let process = survey.processes.iter().find(|process| process.program == "/var/tmp/.x/kworker").unwrap();
    assert!(process.program_deleted && process.client == ATTACKER.parse().ok());
    assert!(process.started.duration_since(get_file(&survey, "/usr/bin/tac").changed).as_secs().abs() < 20);
    assert!(survey.sockets.iter().any(|socket| socket.local.port() == 4444 && socket.pids == [process.pid]));

    assert_eq!(get_file(&survey, "/var/tmp/.x/sh").mode, 0o4755);
    assert_eq!(get_file(&survey, "/var/tmp/.x/sh").copy_of.as_deref(), Some("/usr/bin/dash"));
    assert_eq!(get_file(&survey, "/usr/bin/tac").packaged, PackageStatus::Modified);
    assert_eq!(get_file(&survey, "/usr/bin/sudo").packaged, PackageStatus::Intact);
    let shell = get_file(&survey, "/var/www/html/up/a.php.jpg");
    assert_eq!(shell.text.as_deref(), Some("<?php echo \"marker\";\n"));
    assert_eq!(shell.sha256.as_deref(), Some(&fixture.run_shell("sha256sum /var/www/html/up/a.php.jpg")[..64]));
    assert!(shell.changed.duration_since(shell.modified).as_hours() > 24 * 365);
    for (path, key) in [("/home/deploy/.ssh/id_ed25519", key), ("/srv/old/backup", fingerprint("/srv/old/backup"))] {
        assert_eq!((get_file(&survey, path).key.as_ref(), &get_file(&survey, path).text), (Some(&key), &None));
    }
    assert_eq!(get_file(&survey, "/etc/shadow").text, None);

    let [site] = &survey.sites[..] else { panic!("{:?}", survey.sites) };
    assert_eq!(
        (site.root.as_deref(), &site.ports[..], &site.accounts[..]),
        (Some("/var/www/html"), &[80][..], &["www-data".into()][..])
    );
    assert_eq!(survey.services["sshd"]["maxauthtries"], "6");
    assert_eq!(survey.services_down, [""; 0]);
    let logs: Vec<&str> = report.logs.iter().map(|log| log.name.as_str()).collect();
    assert_eq!(logs[..2], ["/var/log/auth.log.2.gz", "/var/log/auth.log.1"]);
    assert!(logs.contains(&"/var/log/auth.log") && logs.iter().any(|log| log.ends_with("/access.log")), "{logs:?}");
}

#[test]
fn a_survey_finds_every_trace_and_nothing_of_stair() {
    assert_intrusion_found(TestHost::new(&[Service::Nginx, Service::Cron]));
}

#[test]
fn a_survey_finds_the_same_with_busybox_and_apache() {
    assert_intrusion_found(TestHost::with_busybox(&[Service::Apache, Service::Cron]));
}

#[test]
fn each_listing_reads_its_own_section() {
    let fixture = TestHost::new(&[Service::Nginx, Service::Redis]);
    fixture.run_shell(INTRUSION_SCRIPT);
    let listed = |capability| fixture.assert_succeeds(capability, json!({})).report.survey.unwrap();
    let kinds = |capability| {
        Vec::from_iter(std::collections::BTreeSet::from_iter(listed(capability).entries.iter().map(|entry| entry.kind)))
    };
    assert!(listed("list_processes").processes.iter().any(|process| process.program == "/usr/sbin/nginx"));
    assert!(listed("list_connections").sockets.iter().any(|socket| socket.local.port() == 6379));
    assert!(
        fixture.assert_succeeds("list_logins", json!({})).report.logs.iter().any(|log| log.name == "/var/log/auth.log")
    );
    assert_eq!(kinds("list_accounts"), [PersistenceKind::SudoRule]);
    assert!(kinds("list_ssh_keys").contains(&PersistenceKind::SshKey));
    assert!(kinds("list_persistence").contains(&PersistenceKind::Startup));
    get_file(&listed("list_changed_files"), "/var/tmp/.x/run");
    get_file(&listed("scan_web_root"), "/var/www/html/up/a.php.jpg");
    assert!(
        fixture
            .assert_succeeds("inspect_file", json!({"path": "/usr/bin/tac"}))
            .report
            .result
            .contains("differs from its package")
    );
    let found = fixture.assert_succeeds("search_logs", json!({"text": "older line"})).report;
    assert_eq!(found.result, "1 line in /var/log/auth.log.2.gz");

    fixture.run_shell(
        "redis-cli config set requirepass hunter2; echo 'requirepass hunter2' >>/etc/redis/redis.conf; nginx -s stop",
    );
    fixture.host.wait_for_script("! ss -ltn | grep -q ':80 '").unwrap();
    let survey = listed("validate_clean");
    assert_eq!((&*survey.services["redis"]["requirepass"], &*survey.services["redis"]["port"]), ("set", "6379"));
    assert_eq!(survey.services_down, ["nginx"]);
}

#[test]
fn stairs_own_changes_are_not_findings() {
    let fixture = TestHost::new(&[Service::Nginx]);
    fixture.run_shell(INTRUSION_SCRIPT);
    fixture
        .run_shell("ssh-keygen -q -t ed25519 -N '' -f /tmp/key; cat /tmp/key.pub >>/home/deploy/.ssh/authorized_keys");
    let before = fixture.run_survey();
    fixture.assert_succeeds(
        "remove_ssh_key",
        build_entry_arguments("/home/deploy/.ssh/authorized_keys", fixture.run_shell("cat /tmp/key.pub").trim()),
    );
    fixture.assert_succeeds("lock_account", json!({"accounts": ["deploy"]}));
    fixture.assert_succeeds("restrict_port", json!({"port": 4444}));
    fixture.assert_succeeds("deny_endpoint", json!({"paths": ["/old.php"]}));
    fixture.assert_succeeds("harden_sshd", json!({}));
    fixture.assert_succeeds("quarantine_file", json!({"paths": ["/var/tmp/.x/sh"]}));

    let after = fixture.run_survey();
    assert_eq!(after.accounts, before.accounts);
    assert_eq!(after.entries.iter().find(|entry| !before.entries.contains(entry)), None);
    assert_eq!(after.files.iter().find(|file| file.changed > before.taken), None);
    assert_eq!(get_file(&after, "/etc/shadow").changed, get_file(&before, "/etc/shadow").changed);

    fixture.run_shell("echo >>/home/deploy/.ssh/authorized_keys");
    assert!(get_file(&fixture.run_survey(), "/home/deploy/.ssh/authorized_keys").changed > before.taken);
}

#[test]
fn evidence_is_copied_exactly_even_from_a_deleted_program() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell("head -c 300000 /dev/urandom >/tmp/blob; cp /usr/bin/sleep /tmp/miner; setsid /tmp/miner 601 &");
    let process = fixture.find_process_identity("miner 601");
    fixture.run_shell("rm /tmp/miner");
    let has = |execution: &Execution, path: &str| {
        execution.report.preserved.iter().any(|copy| copy.bytes == fixture.host.read_file(path).unwrap())
    };
    let names = |execution: &Execution| {
        execution.report.preserved.iter().map(|copy| copy.name.clone()).collect::<Vec<_>>().join("\n")
    };

    let all = fixture
        .assert_succeeds("preserve_evidence", json!({"paths": ["/tmp/blob", "/tmp/gone"], "processes": [process]}));
    assert!(has(&all, "/tmp/blob") && has(&all, "/usr/bin/sleep") && all.report.result.contains("/tmp/gone was gone"));
    assert!(names(&all).contains("/var/log/auth.log") && names(&all).contains("volatile state"));
    assert!(has(&fixture.assert_succeeds("preserve_file", json!({"paths": ["/tmp/blob"]})), "/tmp/blob"));
    assert!(has(&fixture.assert_succeeds("preserve_process", json!({"processes": [process]})), "/usr/bin/sleep"));
    assert!(names(&fixture.assert_succeeds("preserve_logs", json!({}))).contains("/var/log/auth.log"));
    let state = fixture.assert_succeeds("preserve_volatile_state", json!({})).report.preserved.remove(0).bytes;
    assert!(String::from_utf8_lossy(&state).contains("/tmp/miner 601"));
}

#[test]
fn an_account_put_above_root_does_not_get_roots_files() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell("sed -i '1i svc:x:0:0::/root:/bin/sh' /etc/passwd");
    assert_eq!(
        get_file(&fixture.assert_succeeds("list_accounts", json!({})).report.survey.unwrap(), "/etc/passwd").owner,
        "root"
    );
}
