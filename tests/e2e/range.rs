//! The range through the real binary: staged incidents, the demo, and what is left after an interruption.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use stair_config::Workspace;
use stair_range::{Case, Drill};

use crate::support::{ChildGuard, TestWorkspace, decode_utf8, list_failed_checks, wait_until};

/// As an operator would: only the alerts and `stair.toml`, over SSH from outside the namespaces.
fn assert_recovers(case: &str) {
    assert_recovers_with_answers(case, |_| None);
}

/// `choose_answer` gives the number of the choice for each question that the first run leaves open.
fn assert_recovers_with_answers(case: &str, choose_answer: impl Fn(&Value) -> Option<&'static str>) {
    let (drill, directory) = (Drill::stage(&Case::find(case).unwrap(), 2).unwrap(), TestWorkspace::new());
    drill.write_workspace(directory.path()).unwrap();
    let id = directory.run_json(&["open", "alerts"])["id"].as_str().unwrap().to_owned();
    let response = directory.run_json(&["run", &id, "--yes"]);
    for question in response["questions"].as_array().unwrap() {
        if let Some(number) = choose_answer(question) {
            directory.run_ok(&["answer", question["id"].as_str().unwrap(), number]);
        }
    }
    directory.run_ok(&["run", &id, "--yes"]);
    let stdout = directory.run_ok(&["show", &id]);

    let engine = directory.open_engine();
    let failed = list_failed_checks(&drill, &engine, id.parse().unwrap());
    assert!(failed.is_empty(), "{stdout}\n{}", failed.join("\n"));
}

#[test]
fn a_guessed_password_is_recovered() {
    assert_recovers("guessed-password-1");
}

#[test]
fn an_sql_injection_is_recovered() {
    assert_recovers("sql-injection-1");
}

#[test]
fn a_web_shell_is_recovered() {
    assert_recovers("web-shell-1");
}

#[test]
fn benign_changes_in_the_same_second_are_preserved() {
    assert_recovers(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/same-second.case"));
}

#[test]
fn persistence_without_a_signature_is_attributed_by_session() {
    // Only their position tells the two unused keys apart, so both are questions. So is the owner's job that
    // pipes a download into a shell, since the attacker changed its file.
    assert_recovers_with_answers(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/plain-payloads.case"), |question| {
        let (text, candidates) = (question["text"].as_str().unwrap(), question["candidates"].to_string());
        assert!(text.contains("SSH key") || text.contains("mirror.internal"), "{text}");
        Some(if candidates.contains("ops@old") || text.contains("mirror.internal") { "2" } else { "1" })
    });
}

#[test]
fn an_injection_fails_by_any_path_parameter_or_method() {
    assert_recovers(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/any-parameter.case"));
}

#[test]
fn remediation_follows_the_host_configuration() {
    assert_recovers(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/own-settings.case"));
}

#[test]
fn the_demo_shows_the_stages_replays_the_attack_and_writes_its_report() {
    let directory = TestWorkspace::new();
    let stdout = directory.run_ok(&["demo", "--seed", "3"]);
    for expected in ["guesses passwords", "CONTAINMENT", "EVICTION", "RESTORATION", "old password", "score: 1.000"] {
        assert!(stdout.contains(expected), "no {expected:?} in\n{stdout}");
    }
    assert!(directory.read_file("demo/1/report.md").contains("INC-1"));
    assert_eq!(directory.path().join("demo/1/incidents").read_dir().unwrap().count(), 1);
}

#[test]
fn without_privileges_the_demo_says_why_and_gives_manual_steps() {
    let directory = TestWorkspace::new();
    // The build directory may be closed to other users.
    std::fs::copy(crate::support::STAIR, directory.path().join("stair")).unwrap();
    std::os::unix::fs::chown(directory.path(), Some(65534), Some(65534)).unwrap();
    let mut demo = Command::new(directory.path().join("stair"));
    demo.arg("demo").current_dir(directory.path()).env_clear().uid(65534).gid(65534);
    // A process that another test forks meanwhile keeps the copy open for writing, for a moment.
    let output = wait_until("the copy to start", || demo.output().ok());
    let stdout = decode_utf8(&output.stdout) + &decode_utf8(&output.stderr);
    assert!(output.status.success() && stdout.contains("needs root") && stdout.contains("by hand"), "{stdout}");
    assert!(directory.read_file("demo/1/report.md").contains("INC-1"));
}

#[test]
fn the_benchmark_answers_in_json_and_draws_its_chart() {
    let directory = TestWorkspace::new();
    let bench = directory.run_json(&["range", "bench", "false-alarm", "--split", "test", "--chart", "chart.svg"]);
    assert_eq!((&bench["cases"], &bench["score"]), (&1.into(), &1.0.into()), "{bench}");
    assert!(directory.read_file("chart.svg").contains("1.000"));
    assert!(directory.run_failing(&["range", "run", "no-such-case"]).contains("stair range list"));
}

/// Starts a drill, and returns its process and the sandbox directory.
fn start_drill(directory: &TestWorkspace, case: &str) -> (ChildGuard, String) {
    let mut command = directory.build_command(&["range", "up", case, "drill"]);
    let mut child = ChildGuard(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let lines = BufReader::new(child.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let stdout: Vec<_> = lines.take_while(|line| !line.starts_with("Enter")).collect();
    let config = stdout.iter().flat_map(|line| line.split(' ')).find_map(|word| word.strip_suffix("/ssh_config"));
    let hosts = config.unwrap_or_else(|| panic!("{stdout:?}")).to_owned();
    (child, hosts)
}

#[test]
fn a_drill_that_is_killed_leaves_no_host_or_file() {
    let directory = TestWorkspace::new();
    let (child, hosts) = start_drill(&directory, "stolen-key-1");
    let config = Workspace::discover(&directory.path().join("drill")).unwrap().config;
    let host = config.hosts.values().next().unwrap();
    let mut ssh = Command::new("ssh");
    ssh.args(&host.args).arg(host.target.as_ref().unwrap()).arg("readlink /proc/self/ns/pid");
    let namespace = decode_utf8(&ssh.output().unwrap().stdout);
    assert!(namespace.starts_with("pid:"), "{namespace}");

    drop(child);
    wait_until("the removal of the sandbox directory", || (!Path::new(&hosts).exists()).then_some(()));
    let has_mount = |process: std::fs::DirEntry| {
        let mounts = std::fs::read_to_string(process.path().join("mountinfo")).unwrap_or_default();
        mounts.contains(&hosts)
    };
    assert!(!std::fs::read_dir("/proc").unwrap().flatten().any(has_mount));
    assert!(!ssh.output().unwrap().status.success());
}

#[test]
fn a_drill_scores_what_was_done() {
    let directory = TestWorkspace::new();
    let (mut child, _) = start_drill(&directory, "sql-injection-2");
    child.0.stdin.take().unwrap().write_all(b"\n").unwrap();
    let stdout = std::io::read_to_string(child.0.stdout.take().unwrap()).unwrap();
    assert!(stdout.contains("still works") && stdout.contains("score: 0.300"), "{stdout}");
}
