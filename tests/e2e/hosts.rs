//! Setting up, operators' capabilities, and responses on real hosts that are killed, cut off or run out of disk.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use stair_api::{Action, ActionStatus, Engine, Impact, IncidentId};
use stair_config::Workspace;
use stair_fake_slack::{APP_TOKEN, BOT_TOKEN, CHANNEL, FakeSlack};
use stair_range::sandbox::{self, Sandbox, Service};
use stair_range::{Case, Drill};

use crate::support::*;

const INCIDENT: IncidentId = IncidentId(1);

/// Each check as "subject verdict", after making sure that every failure has a remedy.
fn parse_verdicts(stdout: &[u8]) -> Vec<String> {
    let answer: Value = serde_json::from_slice(stdout).unwrap();
    let checks = answer["groups"].as_array().unwrap().iter().flat_map(|group| group["checks"].as_array().unwrap());
    let verdict = |check: &Value| {
        assert_eq!(check["remedy"].is_string(), check["verdict"] != "good", "{check}");
        format!("{} {}", check["subject"].as_str().unwrap(), check["verdict"].as_str().unwrap())
    };
    checks.map(verdict).collect()
}

#[test]
fn init_writes_a_configuration_that_loads_with_and_without_its_examples() {
    let directory = TestWorkspace::new();
    directory.run_ok(&["init"]);
    directory.run_ok(&["doctor"]);
    let written = directory.read_file("stair.toml");
    let uncommented = written.replace("\n# ", "\n");
    directory.write_file("stair.toml", &uncommented);
    assert!(Workspace::discover(directory.path()).unwrap().config.hosts.contains_key("web-1"));
    assert!(directory.run_failing(&["init"]).contains("exists already"));
    assert_eq!(directory.read_file("stair.toml"), uncommented);
}

#[test]
fn doctor_tests_hosts_the_model_and_slack() {
    let (sandbox, slack) = (Sandbox::start().unwrap(), FakeSlack::start());
    let host = sandbox.create_host("web-1", &["10.0.0.10"], &[Service::Ssh, Service::Nginx]).unwrap();
    let config = |channel: &str, extra_config: &str| {
        format!(
            "{}\n[slack]\nchannel = '{channel}'\napi_url = '{}'\n{extra_config}",
            sandbox::build_config(&[&host]),
            slack.get_api_url()
        )
    };
    let doctor = |config: String| {
        let directory = TestWorkspace::with_config(&config);
        directory
            .build_command(&["doctor", "--json"])
            .env("SLACK_BOT_TOKEN", BOT_TOKEN)
            .env("SLACK_APP_TOKEN", APP_TOKEN)
            .output()
            .unwrap()
    };
    let has_all = |found: Vec<String>, expected: &[&str]| {
        assert!(expected.iter().all(|verdict| found.iter().any(|seen| seen == verdict)), "{found:?}");
    };
    let healthy = doctor(config(CHANNEL, ""));
    assert!(healthy.status.success(), "{}", decode_utf8(&healthy.stdout));
    has_all(
        parse_verdicts(&healthy.stdout),
        &["access good", "firewall good", "service nginx good", "SLACK_APP_TOKEN good", "channel good"],
    );

    host.run_script("nginx -s stop; rm /usr/sbin/nft /usr/sbin/iptables-restore").unwrap();
    host.wait_for_script("! pgrep nginx").unwrap();
    let extra_config = "[hosts.db-1]\nvia = 'command'\ntarget = 'false'\n\
                [model]\nprovider = 'openai-compatible'\nname = 'm'\nbase_url = 'http://127.0.0.1:1'\ntimeout_seconds = 1";
    let unhealthy = doctor(config("C0WRONG", extra_config));
    assert_eq!(unhealthy.status.code(), Some(1));
    has_all(
        parse_verdicts(&unhealthy.stdout),
        &["access failed", "firewall failed", "service nginx failed", "model failed", "channel failed"],
    );
}

#[test]
fn the_example_capability_is_planned_approved_and_undone_like_a_built_in_one() {
    let sandbox = Sandbox::start().unwrap();
    let edge = sandbox.create_host("edge", &["10.0.0.80"], &[]).unwrap();
    let api = "server { listen 81; root /srv/api; dav_methods PUT DELETE; create_full_put_path on;
        if ($http_authorization != 'Bearer secret') { return 401; } }";
    edge.write_file("/etc/nginx/conf.d/api.conf", api).unwrap();
    edge.run_script("install -d -o www-data /srv/api").unwrap();
    edge.start_service(Service::Nginx).unwrap();
    let directory =
        TestWorkspace::with_config("[[policy.rules]]\ncapabilities = ['block_address']\ndecision = 'forbid'");
    directory.write_file("capabilities/edge.toml", include_str!("../../core/harness/examples/capabilities/edge.toml"));
    let id = directory.open_incident(&build_brute_force_log());
    let in_range = |args: &[&str]| {
        let mut command = sandbox.build_command(STAIR);
        command
            .args(args)
            .current_dir(directory.path())
            .env("EDGE_API", "http://10.0.0.80:81")
            .env("EDGE_TOKEN", "secret");
        let output = command.env("no_proxy", "*").output().unwrap();
        assert!(output.status.success(), "{}{}", decode_utf8(&output.stdout), decode_utf8(&output.stderr));
    };
    let is_blocked = || edge.is_script_successful(&format!("test -e /srv/api/blocks/{ATTACKER}")).unwrap();

    in_range(&["run", &id, "--yes"]);
    assert!(is_blocked());
    let actions = directory.run_json(&["show", &id])["actions"].clone();
    let block = actions.as_array().unwrap().iter().find(|action| action["capability"] == "block_at_edge").unwrap();
    in_range(&["undo", block["id"].as_str().unwrap(), "--yes"]);
    assert!(!is_blocked());
}

struct StagedIncident {
    drill: Drill,
    directory: TestWorkspace,
}

impl StagedIncident {
    fn new() -> Self {
        let (drill, directory) =
            (Drill::stage(&Case::find("guessed-password-1").unwrap(), 1).unwrap(), TestWorkspace::new());
        let alerts = drill.write_workspace(directory.path()).unwrap();
        directory.run_ok(&Vec::from_iter(["open"].into_iter().chain(alerts.iter().map(|path| path.to_str().unwrap()))));
        Self { drill, directory }
    }

    /// Starts `stair run --yes`, and returns once a change after the earlier ones is under way.
    fn run_until_a_change(&self) -> Option<ChildGuard> {
        let engine = self.directory.open_engine();
        let earlier = engine.get_incident(INCIDENT).unwrap().actions.len();
        let mut cursor = engine.get_cursor().unwrap();
        let mut run = ChildGuard(
            self.directory
                .build_command(&["run", "INC-1", "--yes"])
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        while run.0.try_wait().unwrap().is_none() {
            let Some(last) = engine.list_events(cursor, Duration::from_millis(5)).unwrap().pop() else { continue };
            cursor = last.cursor;
            let is_changing =
                |action: &Action| action.status == ActionStatus::Running && action.step.impact != Impact::None;
            if engine.get_incident(INCIDENT).unwrap().actions.iter().skip(earlier + 1).any(is_changing) {
                return Some(run);
            }
        }
        None
    }

    fn assert_finishes(&self) {
        self.directory.run_ok(&["run", "INC-1", "--yes"]);
        self.directory.run_ok(&["verify"]);
        let (engine, timeline) = (self.directory.open_engine(), self.directory.run_ok(&["timeline", "INC-1"]));
        let incident = engine.get_incident(INCIDENT).unwrap();
        assert_eq!(incident.summary.status, stair_api::Status::Recovered, "{timeline}");
        assert!(
            !incident
                .actions
                .iter()
                .any(|action| matches!(action.status, ActionStatus::Running | ActionStatus::Unknown)),
            "{timeline}"
        );
        // Every change that is active on a host is recorded as succeeded.
        for host in self.drill.list_servers() {
            let active_changes = host.run_script("for change in /var/lib/stair/INC-*; do [ ! -e $change/begun ] || [ -e $change/undone ] || basename $change; done");
            for change in active_changes.unwrap().lines() {
                let action =
                    incident.actions.iter().find(|action| change.starts_with(&format!("{}-", action.id))).unwrap();
                assert_eq!(action.status, ActionStatus::Succeeded, "{change}\n{timeline}");
            }
        }
        let changes =
            Vec::from_iter(incident.actions.iter().filter(|action| action.in_force).map(|action| &action.step.call));
        assert!(changes.iter().enumerate().all(|(index, call)| !changes[..index].contains(call)), "{timeline}");
        assert_eq!(list_failed_checks(&self.drill, &engine, INCIDENT), [""; 0], "{timeline}");
    }
}

#[test]
fn a_repeatedly_killed_response_finishes_with_each_effect_applied_once() {
    let staged = StagedIncident::new();
    let mut kills = 0;
    while let Some(run) = staged.run_until_a_change().filter(|_| kills < 6) {
        std::thread::sleep(Duration::from_millis(40 * kills));
        let seen = staged.directory.open_engine().list_events(0, Duration::ZERO).unwrap();
        drop(run);
        kills += 1;
        assert!(staged.directory.open_engine().list_events(0, Duration::ZERO).unwrap().starts_with(&seen));
    }
    assert!(kills >= 2);
    staged.assert_finishes();
}

fn list_child_pids(pid: u32) -> Vec<i32> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

#[test]
fn a_response_whose_connection_is_cut_mid_action_finishes_when_the_host_is_back() {
    let staged = StagedIncident::new();
    let (config, moved_config) =
        (staged.drill.get_sandbox().get_ssh_config_path(), staged.directory.path().join("away"));
    let mut cuts = 0;
    while let Some(mut run) = (cuts < 3).then(|| staged.run_until_a_change()).flatten() {
        std::thread::sleep(Duration::from_millis(80 * cuts));
        // Without its configuration ssh exits at once, and contacts no address.
        std::fs::rename(&config, &moved_config).unwrap();
        for ssh in list_child_pids(run.0.id()).into_iter().filter_map(rustix::process::Pid::from_raw) {
            let _ = rustix::process::kill_process(ssh, rustix::process::Signal::KILL);
        }
        run.0.wait().unwrap();
        std::fs::rename(&moved_config, &config).unwrap();
        cuts += 1;
    }
    assert!(cuts >= 1);
    staged.assert_finishes();
}

#[test]
fn a_full_disk_loses_nothing_that_was_acknowledged() {
    const SCRIPT: &str = r#"
        mkdir small; mount -t tmpfs -o size=24m tmpfs small; cp -a stair.toml .stair small; cd small
        for room in 40 120 400 900; do
            before=$("$0" timeline INC-1)
            dd if=/dev/zero of=filler bs=4k 2>/dev/null || truncate -s -${room}K filler
            "$0" run INC-1 --yes >/dev/null 2>>../errors || :
            rm filler
            case $("$0" timeline INC-1) in "$before"*) ;; *) echo 'events were lost' >&2; exit 1 ;; esac
        done
        rm -r ../.stair; cp -a .stair .."#;
    let staged = StagedIncident::new();
    let mut command = Command::new("unshare");
    command
        .args(["--mount", "--propagation", "private", "sh", "-ec", SCRIPT, STAIR])
        .current_dir(staged.directory.path());
    let output = command.env("USER", RESPONDER).output().unwrap();
    assert!(output.status.success(), "{}", decode_utf8(&output.stderr));
    let errors = staged.directory.read_file(Path::new("errors"));
    assert!(errors.contains("full") && !errors.contains("panicked"), "{errors}");
    staged.assert_finishes();
}
