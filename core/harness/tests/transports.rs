//! Every way to a host, and hosts that hang, flood, fill up or drop the connection.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Instant;

use serde_json::json;
use stair_api::{ActionStatus, ErrorKind};
use stair_harness::Executor;
use stair_sandbox::{Host, Service};
use stair_types::schema::FailureCause;

use crate::catalogue::CUSTOM_MANIFEST;
use crate::support::*;

/// The words that run a program on the host, as its hypervisor could.
fn build_enter_command(host: &Host) -> Vec<String> {
    let command = host.build_command("env");
    std::iter::once(command.get_program()).chain(command.get_args()).map(|word| word.to_str().unwrap().into()).collect()
}

/// Reaches the host through a pipeline around its shell, which is `"$@"`.
fn set_transport_pipeline(fixture: &mut TestHost, pipeline: &str) {
    let args = [vec!["-c".into(), pipeline.into(), "pipeline".into()], build_enter_command(&fixture.host)].concat();
    fixture.responder.set_host("via", "command");
    fixture.responder.set_host("target", "sh");
    fixture.responder.set_host("args", args);
}

#[test]
fn one_login_serves_a_whole_response() {
    let fixture = TestHost::new(&[]);
    fixture.run_survey();
    for number in 1..4 {
        fixture.undo_change(
            &fixture.assert_succeeds("block_address", json!({"addresses": [format!("203.0.113.{number}")]})),
        );
    }
    assert_eq!(fixture.run_shell("grep -c Accepted /var/log/auth.log"), "1\n");
    fixture.run_shell("kill $(pgrep -f '^sshd: root')");
    fixture.assert_succeeds("list_processes", json!({}));
}

#[test]
fn a_command_reaches_a_host() {
    let mut fixture = TestHost::new(&[]);
    let words = build_enter_command(&fixture.host);
    fixture.responder.set_host("via", "command");
    fixture.responder.set_host("target", words.join(" "));
    fixture.responder.set_host("args", Vec::<String>::new());
    let attacker = fixture.create_client(&[ATTACKER]);
    fixture.assert_round_trip("block_address", json!({"addresses": [ATTACKER]}), || !can_connect(&attacker, HOST, 22));
    assert_eq!(fixture.run_survey().hostname, "web-1");
}

/// No engine or cluster runs here, so stand-ins check the command lines and enter a range host. They are found on the
/// PATH of a second test process, since this one's is shared by all tests.
#[test]
fn docker_and_kubectl_are_called_as_they_expect() {
    if let Some(directory) = std::env::var_os("STAIR_TEST_WORKSPACE") {
        let responder = TestHarness::new(directory.into());
        return drop(responder.assert_succeeds("quarantine_file", json!({"paths": ["/tmp/file"]})));
    }
    let mut fixture = TestHost::new(&[]);
    for (program, expected) in [("docker", "exec -i -u 0 --flag box sh"), ("kubectl", "exec -i --flag box -- sh")] {
        let stand_in = fixture.workspace.root.join(program);
        let script =
            format!("#!/bin/sh\n[ \"$*\" = '{expected}' ] && exec {} sh", build_enter_command(&fixture.host).join(" "));
        std::fs::write(&stand_in, script).unwrap();
        std::fs::set_permissions(&stand_in, std::fs::Permissions::from_mode(0o755)).unwrap();
        fixture.responder.set_host("via", program);
        fixture.responder.set_host("target", "box");
        fixture.responder.set_host("args", vec!["--flag"]);
        fixture.run_shell("touch /tmp/file");
        let mut second = Command::new(std::env::current_exe().unwrap());
        second
            .args(["--exact", "transports::docker_and_kubectl_are_called_as_they_expect"])
            .env("STAIR_TEST_WORKSPACE", &fixture.workspace.root);
        let output = second
            .env("PATH", format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", fixture.workspace.root.display()))
            .output()
            .unwrap();
        assert!(
            output.status.success() && !fixture.is_successful("test -e /tmp/file"),
            "{}",
            String::from_utf8_lossy(&output.stdout)
        );
    }
}

#[test]
fn the_local_machine_is_read() {
    let test_workspace = TestWorkspace::new("[hosts.web-1]\nvia = 'local'");
    let survey = test_workspace.assert_succeeds("list_accounts", json!({})).report.survey.unwrap();
    assert_eq!(survey.hostname, std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim());
}

#[test]
fn an_unreachable_host_is_named_with_the_cause() {
    let mut fixture = TestHost::new(&[]);
    fixture.run_shell(": >/root/.ssh/authorized_keys");
    assert!(
        fixture
            .assert_fails(
                "survey_host",
                json!({}),
                ActionStatus::Failed,
                "cannot reach web-1: root@10.0.0.10: Permission denied"
            )
            .report
            .unreachable
    );
    fixture.responder.set_host("target", "-oProxyCommand=true");
    fixture.assert_refused("survey_host", json!({}), "starts with a dash");
    TestWorkspace::new("[hosts.web-1]\nvia = 'command'\ntarget = 'no-such-program'").assert_refused(
        "survey_host",
        json!({}),
        "cannot run no-such-program",
    );
}

#[test]
fn a_host_that_exceeds_the_timeout_or_size_limit_is_disconnected() {
    for program in ["sleep 600 #", "yes", "yes >&2", "cat"] {
        let test_workspace = TestWorkspace::new(&format!(
            "[hosts.web-1]\nvia = 'command'\ntarget = 'sh'\nargs = ['-c', '{program}', 'sh']\ntimeout_seconds = 1"
        ));
        let start = Instant::now();
        assert!(
            test_workspace.assert_fails("survey_host", json!({}), ActionStatus::Failed, "cut off").report.unreachable
        );
        assert!(start.elapsed().as_secs() < 20);
    }
    let mut fixture = TestHost::new(&[]);
    set_transport_pipeline(&mut fixture, r#"exec "$@""#);
    fixture.run_shell("printf '#!/bin/sh\\nexec yes' >/usr/local/sbin/date; chmod +x /usr/local/sbin/date");
    fixture.assert_refused("list_processes", json!({}), "more than 256 MiB");
    fixture.run_shell("printf '#!/bin/sh\\nexec sleep 600' >/usr/local/sbin/date");
    fixture.responder.set_host("timeout_seconds", 3);
    fixture.assert_refused("list_processes", json!({}), "did not answer within 3 seconds");
}

#[test]
fn nothing_is_changed_unless_the_intent_is_stored() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell("useradd ana; echo ana:sesame | chpasswd");
    let before = fixture.capture_state();
    let execution = fixture.execute_with_hook("rotate_password", json!({"accounts": ["ana"]}), || {
        Err(ErrorKind::Internal.error("disk full"))
    });
    assert_eq!(execution.report.status, ActionStatus::Failed);
    assert_eq!(fixture.harness.inspect(execution.get_intent()).status, ActionStatus::Failed);
    assert_eq!(std::fs::read_dir(fixture.workspace.get_state_directory().join("credentials")).unwrap().count(), 0);
    fixture.assert_state(&before);
}

#[test]
fn a_request_that_arrives_after_its_change_was_abandoned_does_nothing() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell("touch /tmp/file");
    let (step, mut profile) = (
        fixture.approve_call(&build_call("quarantine_file", json!({"paths": ["/tmp/file"]}))).unwrap(),
        fixture.profile.clone(),
    );
    profile.confirmed.insert(stair_harness::ConfirmedTarget::PlantedFile("/tmp/file".into()));
    let successor = TestHarness::new(fixture.workspace.root.clone());
    let report = fixture.harness.execute(&step, fixture.allocate_action_id(), &profile, &mut |intent| {
        assert_eq!(successor.harness.inspect(&intent).status, ActionStatus::Failed);
        Ok(())
    });
    assert!(report.status == ActionStatus::Failed && fixture.is_successful("test -e /tmp/file"), "{}", report.result);
}

#[test]
fn a_connection_cut_at_any_byte_leaves_one_effect_or_none() {
    let mut fixture = TestHost::new(&[]);
    fixture.responder.define_capabilities(CUSTOM_MANIFEST);
    let notes = json!({"notes": ["once"]});
    set_transport_pipeline(&mut fixture, r#"tee sent | "$@" | tee received"#);
    fixture.harness.is_reachable("web-1");
    let connected = ["sent", "received"].map(|file| fixture.workspace.root.join(file).metadata().unwrap().len());
    let mut outcomes = std::collections::BTreeSet::new();
    for (direction, step) in [(0, 130), (1, 70)] {
        for bytes in (connected[direction]..).step_by(step) {
            // After the cut, the host stays out of reach for as long as this file is there.
            let (once, cut) = ("mkdir down || exit", format!("dd bs=1 count={bytes} 2>/dev/null"));
            let pipeline = match direction {
                0 => format!(r#"{once}; {cut} | "$@""#),
                _ => format!(r#"{once}; "$@" | {{ {cut}; kill 0; }}"#),
            };
            set_transport_pipeline(&mut fixture, &pipeline);
            let execution = fixture.execute_call("note", notes.clone());
            std::fs::remove_dir(fixture.workspace.root.join("down")).unwrap();
            set_transport_pipeline(&mut fixture, r#"exec "$@""#);
            let first = execution.report.status;
            let last = execution
                .intent
                .filter(|_| first == ActionStatus::Unknown)
                .map_or(first, |intent| fixture.harness.inspect(&intent).status);
            let effect = fixture.run_shell("cat /srv/notes 2>/dev/null || :; rm -f /srv/notes");
            assert_eq!(
                (last, &*effect),
                if effect.is_empty() { (ActionStatus::Failed, "") } else { (ActionStatus::Succeeded, "once") },
                "{pipeline}"
            );
            outcomes.insert((first, last));
            if execution.report.result.contains("and taken back") {
                break;
            }
        }
    }
    assert_eq!(outcomes.len(), 3, "{outcomes:?}");
}

#[test]
fn changes_from_several_processes_are_serialized_on_a_host() {
    let mut fixture = TestHost::new(&[]);
    let alone = "mkdir /srv/busy; sleep 0.1; rmdir /srv/busy; touch \"/srv/$notes\"";
    let manifest = CUSTOM_MANIFEST.replace(r#"printf %s "$notes" >>/srv/notes"#, alone);
    fixture.responder.define_capabilities(&manifest.replace("test -e /srv/notes", r#"test -e "/srv/$notes""#));
    let work = |worker: u32| {
        let responder = TestHarness::new(fixture.workspace.root.clone());
        (0..5)
            .for_each(|round| drop(responder.assert_succeeds("note", json!({"notes": [format!("{worker}-{round}")]}))));
    };
    std::thread::scope(|scope| (0..4).for_each(|worker| drop(scope.spawn(move || work(worker)))));
    assert!(fixture.is_successful("[ $(ls /run/stair/claims | wc -l) -le 17 ]"));
}

#[test]
fn a_change_whose_shell_is_killed_midway_is_rolled_back() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(
        r#"touch /tmp/first /tmp/second; cat >/usr/local/sbin/mv <<'END'
#!/bin/sh
case $* in *second*file) kill -KILL $(pgrep -f '^sshd: root') $PPID; exit 1 ;; esac
exec /usr/bin/mv "$@"
END
        chmod +x /usr/local/sbin/mv"#,
    );
    let before = fixture.capture_state();
    let report = fixture.execute_call("quarantine_file", json!({"paths": ["/tmp/first", "/tmp/second"]})).report;
    assert_eq!(
        (report.status, report.cause),
        (ActionStatus::Failed, Some(FailureCause::Interrupted)),
        "{}",
        report.result
    );
    fixture.assert_state(&before);
}

#[test]
fn a_host_with_a_full_disk_keeps_its_files_intact_and_can_still_block() {
    let mut fixture = TestHost::new(&[Service::Nginx]);
    fixture.run_shell("seq 20000 >/etc/cron.d/long; touch /var/lib/stair");
    let before = fixture.capture_state();
    set_transport_pipeline(&mut fixture, r#"trap '' XFSZ; ulimit -f 8; exec "$@""#);
    fixture.assert_refused("remove_job", build_entry_arguments("/etc/cron.d/long", "7"), "the host is as it was");
    fixture.assert_state(&before);
    let attacker = fixture.create_client(&[ATTACKER]);
    fixture.assert_round_trip("block_address", json!({"addresses": [ATTACKER]}), || !can_connect(&attacker, HOST, 22));
}
