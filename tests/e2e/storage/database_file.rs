//! A database file that is lost, half created or read-only.

use std::fs;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use super::{build_compromise_log, execute_sql};
use crate::format_1::extract_fixture;
use crate::support::*;
use crate::team::support::TestServer;

const DATABASE: &str = ".stair/stair.db";

#[test]
fn a_lost_database_is_refused_and_the_notebook_is_kept() {
    for script in [
        ": >.stair/stair.db",
        "rm .stair/stair.db",
        "rm -r .stair",
        "rm .stair/stair.db; sqlite3 .stair/stair.db 'PRAGMA journal_mode = WAL'",
    ] {
        let workspace = TestWorkspace::with_config("");
        workspace.open_incident(&build_brute_force_log());
        let notebook = workspace.read_file("incidents/INC-1.md");
        assert!(
            Command::new("sh").args(["-ec", script]).current_dir(workspace.path()).output().unwrap().status.success()
        );
        workspace.write_file("other.log", build_compromise_log(2));
        let serve = ["serve", "--listen", "127.0.0.1:0"];
        for arguments in [&["open", "other.log"][..], &["list"], &["changes"], &["verify"], &["backup", "copy"], &serve]
        {
            let error = workspace.run_failing(arguments);
            assert!(error.contains("stair.db is missing or empty"), "{script}, {arguments:?}: {error}");
        }
        assert_eq!(workspace.read_file("incidents/INC-1.md"), notebook);
    }
}

#[test]
fn a_server_acknowledges_no_alert_after_its_database_is_deleted() {
    let server = TestServer::start("");
    server.post_alerts(build_compromise_log(1));
    fs::remove_file(server.directory.path().join(DATABASE)).unwrap();
    assert_eq!(server.try_post_alerts(build_compromise_log(2)).unwrap().status(), 503);
    assert_eq!(server.send_get("/health", "").status(), 503);
}

#[test]
fn an_interrupted_creation_is_completed() {
    for sql in ["SELECT 1", "PRAGMA journal_mode = WAL"] {
        let workspace = TestWorkspace::new();
        workspace.write_file(DATABASE, "");
        execute_sql(&workspace, sql);
        assert_eq!(workspace.open_incident(&build_brute_force_log()), "INC-1");
    }
}

#[test]
fn processes_can_create_a_workspace_concurrently() {
    for _ in 0..5 {
        let workspace = TestWorkspace::with_config("");
        workspace.write_file("alerts.log", build_brute_force_log());
        let spawn = |arguments: &[&str]| workspace.build_command(arguments).stdout(Stdio::null()).spawn().unwrap();
        let children: Vec<_> = (0..3).flat_map(|_| [spawn(&["open", "alerts.log"]), spawn(&["list"])]).collect();
        for mut child in children {
            assert!(child.wait().unwrap().success());
        }
        assert_eq!(workspace.run_json(&["verify"]).as_array().unwrap().len(), 3);
    }
}

/// Runs `stair --json` on a read-only mount of the workspace, at a path that needs escaping in a URI.
fn run_read_only(workspace: &TestWorkspace, arguments: &[&str]) -> Output {
    const SCRIPT: &str = r#"mkdir 'a?b#%41'; mount --bind -o ro "$0" 'a?b#%41'; cd 'a?b#%41'; exec "$@""#;
    let (directory, mut command) = (TestWorkspace::new(), Command::new("unshare"));
    command.args(["--mount", "--propagation", "private", "sh", "-ec", SCRIPT]).arg(workspace.path());
    command.args([STAIR, "--json"]).args(arguments).current_dir(directory.path()).output().unwrap()
}

fn read_json_read_only(workspace: &TestWorkspace, arguments: &[&str]) -> Value {
    let output = run_read_only(workspace, arguments);
    assert!(output.status.success(), "{arguments:?}: {}", decode_utf8(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn a_read_only_workspace_of_format_1_can_be_read_and_backed_up() {
    let ((workspace, _), (copy, _), backup) = (extract_fixture(), extract_fixture(), TestWorkspace::new());
    for arguments in [&["list"][..], &["show", "INC-1"], &["changes"], &["verify"]] {
        assert_eq!(read_json_read_only(&workspace, arguments), copy.run_json(arguments));
    }
    read_json_read_only(&workspace, &["backup", backup.path().to_str().unwrap()]);
    assert_eq!(backup.run_json(&["verify"]), copy.run_json(&["verify"]));
    assert!(decode_utf8(&run_read_only(&workspace, &["pause", "INC-5"]).stderr).contains("is read-only"));
}

#[test]
fn a_read_only_workspace_includes_its_write_ahead_log() {
    let mut server = TestServer::start("");
    server.wait_for_proposal(server.post_alerts(build_brute_force_log())[0]);
    let while_running = read_json_read_only(&server.directory, &["verify"]);
    server.kill();
    assert!(fs::metadata(server.directory.path().join(".stair/stair.db-wal")).unwrap().len() > 0);
    let after_crash = read_json_read_only(&server.directory, &["verify"]);
    fs::remove_file(server.directory.path().join(".stair/stair.db-shm")).unwrap();
    let without_index = read_json_read_only(&server.directory, &["verify"]);
    let expected = server.directory.run_json(&["verify"]);
    assert_eq!([&while_running, &after_crash, &without_index], [&expected; 3]);
}

#[test]
fn a_workspace_of_format_1_on_a_full_disk_is_read_and_later_migrated() {
    const SCRIPT: &str = r#"
        mkdir small; mount -t tmpfs -o size=12m tmpfs small; cp -a stair.toml .stair small; cd small
        dd if=/dev/zero of=filler bs=4k 2>/dev/null || "$0" --json verify >../verified.json
        "$0" pause INC-5 2>../errors || rm filler
        "$0" pause INC-5"#;
    let ((workspace, _), mut command) = (extract_fixture(), Command::new("unshare"));
    command.args(["--mount", "--propagation", "private", "sh", "-ec", SCRIPT, STAIR]).current_dir(workspace.path());
    let output = command.output().unwrap();
    assert!(decode_utf8(&output.stdout).contains("INC-5 is paused"), "{output:?}");
    assert_eq!(workspace.read_file("verified.json"), workspace.run_ok(&["--json", "verify"]));
    let errors = workspace.read_file("errors");
    assert!(errors.contains("error: the workspace's database") && errors.contains("disk"), "{errors}");
}
