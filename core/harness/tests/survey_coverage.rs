//! A survey reads what can hold a foothold however much noise there is, and records a gap for what it cannot read.

use std::io::Read;

use serde_json::json;
use stair_harness::Verdict;
use stair_sandbox::Service;
use stair_types::facts::survey::{File, PersistenceKind, Section, Survey};

use crate::support::*;

fn find_file<'a>(survey: &'a Survey, path: &str) -> Option<&'a File> {
    survey.files.iter().find(|file| file.path == path)
}

#[track_caller]
fn assert_gap(survey: &Survey, expected_text: &str, section: Section) {
    assert!(survey.gaps.iter().any(|gap| gap.contains(expected_text)), "{expected_text}: {:#?}", survey.gaps);
    assert!(survey.incomplete_sections.contains(&section), "{:?}", survey.incomplete_sections);
}

/// Call it before the harness connects.
fn restart_sshd_without(fixture: &TestHost, capabilities: &str) {
    fixture.run_shell("kill $(cat /run/sshd.pid)");
    fixture.host.wait_for_script("! ss -ltn | grep -q ':22 '").unwrap();
    fixture.run_shell(&format!("setpriv --bounding-set {capabilities} /usr/sbin/sshd"));
    fixture.host.wait_for_script("ss -ltn | grep -q ':22 '").unwrap();
}

fn assert_artifacts_found_among_noise(fixture: &TestHost) {
    fixture.run_shell(r#"mkdir -p /srv/data /opt/bin /etc/noise /var/www/html/up
        echo marker >/tmp/.old; echo marker >/etc/noise/old; echo marker >/opt/bin/old; chmod +x /opt/bin/old
        printf '#!/bin/sh\n: marker\n' >/srv/data/old
        printf 'GIF89a\0\0<?php echo "marker";' >/var/www/html/up/old.gif
        { echo '<?php'; seq 9000 | sed 's/^/# /'; echo 'echo "marker";'; seq 9000 | sed 's/^/# /'; } >/var/www/html/long.php
        { seq 300; echo marker; seq 300; } | sed 's/^/: /' >/etc/profile.d/long.sh
        sleep 1.1
        for directory in /tmp /etc/noise /opt/bin /srv/data /var/www/html/up; do
            for index in $(seq 450); do echo noise >$directory/new-$index; done
        done
        chmod +x /opt/bin/*"#);
    let survey = fixture.run_survey();
    assert_eq!((&survey.gaps[..], &survey.incomplete_sections[..]), (&[][..], &[][..]));
    let expected_paths = [
        "/tmp/.old",
        "/etc/noise/old",
        "/opt/bin/old",
        "/srv/data/old",
        "/var/www/html/up/old.gif",
        "/var/www/html/long.php",
    ];
    for path in expected_paths {
        let text = find_file(&survey, path).and_then(|file| file.text.as_deref());
        assert!(text.is_some_and(|text| text.contains("marker")), "{path}");
    }
    assert!(survey.entries.iter().any(|entry| entry.value == ": marker"));
    let data_file_count = survey.files.iter().filter(|file| file.path.starts_with("/srv/data/new-")).count();
    assert_eq!(data_file_count, 100);
}

#[test]
fn newer_files_do_not_displace_a_malicious_file() {
    assert_artifacts_found_among_noise(&TestHost::new(&[Service::Nginx]));
}

#[test]
fn newer_files_do_not_displace_a_malicious_file_with_busybox() {
    assert_artifacts_found_among_noise(&TestHost::with_busybox(&[Service::Nginx]));
}

#[test]
fn each_named_path_is_described_or_absent_or_in_a_gap() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(
        "mkdir -p /var/lib/app /srv/removed/.ssh; echo data >/var/lib/app/state; ln -s /etc/hosts /srv/link
        ssh-keygen -q -t ed25519 -N '' -f /run/key; cp /run/key.pub /srv/removed/.ssh/authorized_keys",
    );
    let (state, keys) = ("/var/lib/app/state", "/srv/removed/.ssh/authorized_keys");
    let unnamed = fixture.run_survey();
    assert!(find_file(&unnamed, state).is_none() && !unnamed.entries.iter().any(|entry| entry.path == keys));

    let absent = ["/srv/gone", "/srv/gone too/a\nb", "/etc/hosts/child"];
    let paths = [&[state, keys, "/bin/ls", "/srv/link", "/srv/removed"], &absent[..]].concat();
    for capability in ["survey_host", "validate_clean"] {
        let survey = fixture.assert_succeeds(capability, json!({"paths": paths})).report.survey.unwrap();
        assert_eq!(survey.absent_paths, absent);
        assert_eq!(find_file(&survey, state).unwrap().text.as_deref(), Some("data\n"));
        assert!(find_file(&survey, "/bin/ls").is_some());
        assert!(survey.entries.iter().any(|entry| entry.path == keys && entry.kind == PersistenceKind::SshKey));
        let expected_gaps = [
            "/srv/link was not examined, since it is a symbolic link",
            "/srv/removed was not examined, since it is not a regular file",
        ];
        assert_eq!(survey.gaps, expected_gaps);
        assert!(survey.has_all_sections() && survey.incomplete_sections == [Section::Files]);
    }
}

#[test]
fn a_step_with_many_paths_stays_short() {
    let test_workspace = TestWorkspace::new("[hosts.web-1]\nvia = 'command'\ntarget = 'false'");
    let paths = Vec::from_iter((0..2000).map(|index| format!("/srv/{index}")));
    for (capability, manual) in ["survey_host", "validate_clean"].into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let step = test_workspace
            .catalogue
            .build_step(&test_workspace.workspace, &build_call(capability, json!({"paths": paths})), manual)
            .unwrap();
        assert!(step.title.len() < 40 && step.command.len() < 800, "{step:?}");
        assert!(step.command.contains("/srv/0, /srv/1, /srv/2 and 1997 more"), "{}", step.command);
    }
}

#[test]
fn missing_cap_sys_ptrace_is_a_gap_and_fails_the_diagnosis() {
    let fixture = TestHost::new(&[Service::Nginx]);
    restart_sshd_without(&fixture, "-sys_ptrace");
    assert_gap(&fixture.run_survey(), "CAP_SYS_PTRACE", Section::Processes);
    let checks = fixture.harness.diagnose("web-1");
    assert!(checks.iter().any(|check| check.verdict == Verdict::Failed && check.finding.contains("CAP_SYS_PTRACE")));

    let healthy = TestHost::new(&[Service::Nginx]).harness.diagnose("web-1");
    assert!(healthy.iter().all(|check| check.verdict != Verdict::Failed), "{healthy:#?}");
}

#[test]
fn unreadable_files_are_gaps_and_are_not_absent() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(
        "useradd -m deploy; chmod 700 /home/deploy; touch /home/deploy/file
        for file in /tmp/private /var/log/auth.log.1; do echo text >$file; chown deploy $file; chmod 600 $file; done",
    );
    restart_sshd_without(&fixture, "-dac_override");
    let survey = fixture
        .assert_succeeds("survey_host", json!({"paths": ["/home/deploy/file", "/tmp/private"]}))
        .report
        .survey
        .unwrap();
    assert_eq!(survey.absent_paths, [""; 0]);
    assert_gap(&survey, "/home/deploy/file was not examined", Section::Files);
    assert_gap(&survey, "/tmp/private could not be read", Section::Files);
    assert_gap(&survey, "some directories could not be listed", Section::Files);
    assert_gap(&survey, "not every location of keys", Section::Keys);
    assert_gap(&survey, "/var/log/auth.log.1 could not be read", Section::Logs);
    let checks = fixture.harness.diagnose("web-1");
    assert!(checks.iter().any(|check| check.verdict == Verdict::Failed && check.finding.contains("CAP_DAC_OVERRIDE")));
}

#[test]
fn what_cannot_be_parsed_or_queried_is_a_gap_with_stable_text() {
    let fixture = TestHost::new(&[Service::Nginx]);
    // sshd reads its configuration only at start, so logins still work.
    fixture.run_shell(
        r"echo 'short::0:0' >>/etc/passwd; printf ': mar\0ker\n' >/etc/profile.d/nul.sh
        echo '@include /opt/rules' >>/etc/sudoers; echo NoSuchOption >>/etc/ssh/sshd_config
        echo 'nonsense;' >/etc/nginx/conf.d/bad.conf; truncate -s 17M /etc/cron.d/large",
    );
    let survey = fixture.run_survey();
    assert_gap(&survey, "/etc/passwd has a line", Section::Accounts);
    assert_gap(&survey, "/etc/profile.d/nul.sh was read in part", Section::Persistence);
    assert_gap(&survey, "it includes /opt/rules", Section::Accounts);
    assert_gap(&survey, "sshd -T", Section::Keys);
    assert_gap(&survey, "a web server rejects its configuration", Section::Web);
    assert_gap(&survey, "/etc/cron.d/large was not read whole", Section::Persistence);
    assert_eq!(fixture.run_survey().gaps, survey.gaps);
}

#[test]
fn a_walk_that_times_out_is_a_gap() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(r"printf '#!/bin/sh\nexit 124\n' >/usr/local/sbin/find; chmod +x /usr/local/sbin/find");
    let survey = fixture.assert_succeeds("list_changed_files", json!({})).report.survey.unwrap();
    assert_gap(&survey, "within 120 seconds", Section::Files);
}

#[test]
fn a_large_log_is_read_from_its_first_line() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(
        "{ echo first line; yes 'Jan  2 00:00:00 web-1 sshd[1]: noise' | head -n 1500000; } >/var/log/auth.log.1",
    );
    let report = fixture.assert_succeeds("list_logins", json!({})).report;
    assert_eq!(report.survey.unwrap().gaps, [""; 0]);
    let log = report.logs.iter().find(|log| log.name == "/var/log/auth.log.1").unwrap();
    let mut start = [0; 11];
    flate2::read::GzDecoder::new(log.bytes.as_slice()).read_exact(&mut start).unwrap();
    assert_eq!(&start, b"first line\n");
    // A gzip stream ends with the size of its text.
    let text_size = u32::from_le_bytes(*log.bytes.last_chunk().unwrap());
    assert_eq!(text_size.to_string(), fixture.run_shell("stat -c %s /var/log/auth.log.1").trim());

    let preserved = fixture.assert_succeeds("preserve_logs", json!({})).report.preserved;
    assert!(preserved.iter().any(|copy| copy.name == "/var/log/auth.log.1.gz" && copy.bytes == log.bytes));

    let result = fixture.assert_succeeds("search_logs", json!({"text": "noise"})).report.result;
    assert!(result.contains("only the last 2000 matching lines of /var/log/auth.log.1"), "{result}");
}
