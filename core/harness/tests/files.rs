use serde_json::json;
use stair_api::{ActionStatus, ErrorKind};
use stair_harness::Executor;
use stair_sandbox::Service;

use crate::support::*;

fn check_file_capabilities(fixture: TestHost) {
    fixture.run_shell(
        r"cp /usr/bin/dash /tmp/sh; chmod 4757 /tmp/sh; echo good >/srv/copy; echo bad >/srv/page
        printf '1 * * * * root backup\n* * * * * root /tmp/sh\n2 * * * * root report' >/etc/cron.d/jobs
        printf 'if true; then\n  /tmp/sh &\nfi\n' >>/etc/profile",
    );
    let paths = json!({"paths": ["/tmp/sh"]});
    fixture.assert_round_trip("quarantine_file", paths, || !fixture.is_successful("test -e /tmp/sh"));
    for (remove, mode) in [("setuid", "757\n"), ("world_write", "4755\n"), ("world_read", "4753\n")] {
        fixture.assert_round_trip("fix_permissions", json!({"paths": ["/tmp/sh"], "remove": remove}), || {
            fixture.run_shell("stat -c %a /tmp/sh") == mode
        });
    }
    fixture.assert_round_trip("restore_file", json!({"paths": ["/srv/page"], "from": "/srv/copy"}), || {
        fixture.run_shell("cat /srv/page") == "good\n"
    });
    fixture.assert_round_trip(
        "remove_job",
        build_entry_arguments("/etc/cron.d/jobs", "* * * * * root /tmp/sh"),
        || fixture.run_shell("cat /etc/cron.d/jobs") == "1 * * * * root backup\n2 * * * * root report",
    );
    let lines = ["if true; then", "  /tmp/sh &", "fi"].map(|text| json!({"path": "/etc/profile", "text": text}));
    fixture.assert_round_trip("remove_startup_entry", json!({"entries": lines}), || {
        fixture.is_successful("cmp /etc/profile /usr/share/base-files/profile")
    });

    fixture.run_shell("setsid sh -c 'sleep 601 & sleep 602; :' & setsid sleep 603 &");
    fixture.find_process_identity("sleep 602");
    let tree = json!({"processes": [fixture.find_process_identity("sleep 601 &")]});
    let stopped = || {
        fixture
            .run_shell("cat /proc/[0-9]*/status 2>/dev/null | grep -c '^State:.T' || :")
            .trim()
            .parse::<u32>()
            .unwrap()
    };
    fixture.assert_round_trip("suspend_process", tree.clone(), || stopped() >= 2);
    let kill = fixture.assert_succeeds("kill_process", tree.clone());
    fixture.assert_succeeds("kill_process", tree);
    assert!(!fixture.is_successful("pgrep -f '^sleep 60[12]'") && fixture.is_successful("pgrep -f '^sleep 603'"));
    assert_eq!(fixture.harness.undo(kill.get_intent()).unwrap_err().kind, ErrorKind::Invalid);
}

#[test]
fn files_and_processes_are_changed_and_restored() {
    check_file_capabilities(TestHost::new(&[]));
}

#[test]
fn files_and_processes_are_changed_and_restored_with_busybox() {
    check_file_capabilities(TestHost::with_busybox(&[]));
}

#[test]
fn a_reused_pid_a_service_and_our_own_sshd_are_not_killed() {
    let fixture = TestHost::new(&[Service::Nginx]);
    fixture.run_shell("setsid sleep 601 &");
    let identity = fixture.find_process_identity("sleep 601");
    fixture.assert_succeeds("kill_process", json!({"processes": [format!("{identity}0")]}));
    assert!(fixture.is_successful("pgrep -xf 'sleep 601'"));
    fixture.assert_refused(
        "kill_process",
        json!({"processes": [fixture.find_process_identity("nginx: master")]}),
        "serves nginx",
    );
    fixture.assert_refused(
        "suspend_process",
        json!({"processes": [fixture.find_process_identity("listener")]}),
        "Stair's own connection",
    );
}

#[test]
fn a_unit_is_removed_with_its_links_and_an_at_job_leaves_the_queue() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(
        r"cd /etc/systemd/system; printf '[Service]\nExecStart=/tmp/run\n' >sync.service; echo '[Timer]' >sync.timer
        ln -s /etc/systemd/system/sync.service multi-user.target.wants/; echo /tmp/run | at now + 1 day 2>/dev/null",
    );
    fixture.assert_round_trip(
        "remove_startup_entry",
        build_entry_arguments("/etc/systemd/system/sync.service", "ExecStart=/tmp/run"),
        || fixture.run_shell("find /etc/systemd -name 'sync.*'").is_empty(),
    );
    let job = fixture.run_shell("ls /var/spool/cron/atjobs/a*");
    fixture.assert_round_trip("remove_job", build_entry_arguments(job.trim(), "/tmp/run"), || {
        fixture.run_shell("atq").is_empty()
    });
}

#[test]
fn a_key_is_removed_from_a_binary_file_and_an_immutable_file_is_moved() {
    let fixture = TestHost::new(&[]);
    let key = fixture.run_shell("ssh-keygen -q -t ed25519 -N '' -f /tmp/key; cat /tmp/key.pub");
    let dump = |key: &str| [&b"REDIS0010\xfa\0\x81\\\xff\n"[..], key.as_bytes(), b"\n\0\x88"].concat();
    fixture.host.write_file("/root/.ssh/authorized_keys2", dump(&key)).unwrap();
    assert!(fixture.run_survey().entries.iter().any(|entry| entry.text == key.trim()));
    fixture.assert_round_trip(
        "remove_ssh_key",
        build_entry_arguments("/root/.ssh/authorized_keys2", key.trim()),
        || fixture.host.read_file("/root/.ssh/authorized_keys2").unwrap() == dump(""),
    );
    fixture.run_shell("chattr +i /tmp/key");
    fixture.assert_succeeds("quarantine_file", json!({"paths": ["/tmp/key"]}));
    assert!(!fixture.is_successful("test -e /tmp/key"));
}

#[test]
fn injected_code_is_removed_and_the_page_still_runs() {
    let fixture = TestHost::new(&[Service::Nginx]);
    let injected = "<?php echo 'marker'; ?><?php";
    fixture
        .host
        .write_file("/var/www/html/index.php", format!("{injected}\nif (true) {{\n  echo 'shop';\n}}\n"))
        .unwrap();
    let page = || fixture.run_shell("curl -s localhost/");
    fixture.assert_round_trip(
        "remove_injected_code",
        build_entry_arguments("/var/www/html/index.php", injected),
        || page() == "shop",
    );
    fixture.assert_refused(
        "remove_injected_code",
        build_entry_arguments("/var/www/html/index.php", "if (true) {"),
        "no longer be valid",
    );
}

#[test]
fn a_program_is_restored_from_its_package() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(r"mkdir -p /tmp/p/DEBIAN /tmp/p/usr/local/bin; cd /tmp; echo original >p/usr/local/bin/tool; chmod 755 p/usr/local/bin/tool
        printf 'Package: tool\nVersion: 1:1.0\nArchitecture: all\nMaintainer: none\nDescription: none\n' >p/DEBIAN/control
        mkdir -p /var/cache/apt/archives; dpkg-deb -b p /var/cache/apt/archives/tool_1%3a1.0_all.deb; dpkg -i /var/cache/apt/archives/tool*");
    let tool = json!({"paths": ["/usr/local/bin/tool"]});
    fixture.assert_refused("quarantine_file", tool.clone(), "as its package ships it");
    fixture.run_shell("echo replaced >/usr/local/bin/tool");
    fixture.assert_round_trip("restore_file", tool, || fixture.run_shell("cat /usr/local/bin/tool") == "original\n");
    fixture.assert_refused("restore_file", json!({"paths": ["/tmp/p/DEBIAN/control"]}), "no package owns");
}

#[test]
fn a_change_that_breaks_a_service_is_reverted_and_earlier_containment_stays() {
    let fixture = TestHost::new(&[Service::Nginx]);
    fixture.assert_succeeds("block_address", json!({"addresses": [ATTACKER]}));
    let before = fixture.capture_state();
    fixture.assert_fails(
        "quarantine_file",
        json!({"paths": ["/var/www/html/index.html"]}),
        ActionStatus::Reverted,
        "broke nginx (403)",
    );
    fixture.assert_state(&before);
}

#[test]
fn a_change_that_fails_midway_leaves_nothing() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell("echo a >/tmp/first; mkdir /tmp/second");
    let before = fixture.capture_state();
    fixture.assert_refused(
        "quarantine_file",
        json!({"paths": ["/tmp/first", "/tmp/second"]}),
        "/tmp/second is a folder; the host is as it was",
    );
    fixture.assert_state(&before);
}

#[test]
fn undo_reverts_only_our_own_change_and_notices_drift() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(r"printf 'one\ntwo\nthree\n' >/etc/cron.d/jobs; echo old >/tmp/file");
    let removal = fixture.assert_succeeds("remove_job", build_entry_arguments("/etc/cron.d/jobs", "two"));
    fixture.run_shell("sed -i '1i zero' /etc/cron.d/jobs");
    fixture.undo_change(&removal);
    assert_eq!(fixture.run_shell("cat /etc/cron.d/jobs"), "zero\none\ntwo\nthree\n");

    let quarantine = fixture.assert_succeeds("quarantine_file", json!({"paths": ["/tmp/file"]}));
    fixture.run_shell("echo new >/tmp/file; useradd ana; echo ana:sesame | chpasswd");
    assert!(fixture.harness.undo(quarantine.get_intent()).unwrap_err().message.contains("has taken the place"));
    assert_eq!(fixture.run_shell("cat /tmp/file"), "new\n");

    let rotation = fixture.assert_succeeds("rotate_password", json!({"accounts": ["ana"]}));
    fixture.run_shell("echo ana:own | chpasswd");
    assert_eq!(fixture.harness.undo(rotation.get_intent()).unwrap_err().kind, ErrorKind::Stale);
}

#[test]
fn a_path_swapped_for_a_symbolic_link_touches_nothing_else() {
    let fixture = TestHost::new(&[]);
    let calls = [
        ("quarantine_file", json!({"paths": ["/tmp/x/file"]})),
        ("fix_permissions", json!({"paths": ["/tmp/x/file"], "remove": "world_read"})),
        ("remove_job", build_entry_arguments("/tmp/x/file", "line")),
        ("restore_file", json!({"paths": ["/tmp/x/file"], "from": "/etc/hostname"})),
    ];
    fixture.run_shell(r"mkdir /srv/precious; printf 'line\nmore\n' >/srv/precious/file");
    let precious = || fixture.run_shell("stat -c '%a %z' /srv/precious/*; cat /srv/precious/*");
    let before = precious();
    for swap in ["ln -sf /srv/precious/file /tmp/x/file", "rm -r /tmp/x; ln -s /srv/precious /tmp/x"] {
        for (capability, arguments) in &calls {
            fixture.run_shell("rm -rf /tmp/x; cp -r /srv/precious /tmp/x");
            let execution = fixture.execute_with_hook(capability, arguments.clone(), || {
                fixture.run_shell(swap);
                Ok(())
            });
            assert_eq!(precious(), before, "{capability} after {swap}: {}", execution.report.result);
        }
        let copies = fixture.assert_succeeds("preserve_file", json!({"paths": ["/tmp/x/file"]})).report.preserved;
        assert!(copies.iter().all(|copy| copy.name != "/tmp/x/file"));
    }
}
