//! Invalid input and configuration each produce an error that names the cause, and lose no data.

use std::net::TcpListener;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};

use serde_json::Value;
use stair_range::{Case, Drill};

use crate::support::*;

#[track_caller]
fn assert_mentions(message: &str, causes: &[&str]) {
    for cause in causes {
        assert!(message.to_lowercase().contains(&cause.to_lowercase()), "{cause:?} is not in:\n{message}");
    }
}

/// Asserts that `open` and `add` reject `file` with `causes`, and change nothing.
#[track_caller]
fn assert_refused(directory: &TestWorkspace, file: &str, causes: &[&str]) {
    let id = directory.open_incident(&build_brute_force_log());
    let (before, notebook) = (directory.run_json(&["show", &id]), directory.read_file("incidents/INC-1.md"));
    assert_mentions(&directory.run_failing(&["open", file]), causes);
    assert_mentions(&directory.run_failing(&["add", &id, file]), causes);
    assert_eq!(directory.run_json(&["list"]).as_array().unwrap().len(), 1);
    assert_eq!(directory.run_json(&["show", &id]), before);
    assert_eq!(directory.read_file("incidents/INC-1.md"), notebook);
}

#[test]
fn empty_input_is_refused() {
    let directory = TestWorkspace::new();
    directory.write_file("nothing.log", "");
    assert_refused(&directory, "nothing.log", &["nothing.log", "empty"]);
    assert_mentions(&directory.run_failing(&["open", "-"]), &["empty"]);
}

#[test]
fn a_missing_file_is_refused() {
    assert_refused(&TestWorkspace::new(), "gone.log", &["gone.log", "No such file"]);
}

#[test]
fn a_file_without_read_permission_is_refused() {
    let directory = TestWorkspace::new();
    let file = directory.write_file("private.log", build_brute_force_log());
    std::fs::set_permissions(file, PermissionsExt::from_mode(0o000)).unwrap();
    let output = directory.build_unprivileged_command(&["open", "private.log"]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(&decode_utf8(&output.stderr), &["private.log", "Permission denied"]);
}

#[test]
fn an_unreadable_subdirectory_is_named_and_the_other_files_are_read() {
    let directory = TestWorkspace::new();
    directory.write_file("logs/auth.log", build_brute_force_log());
    let closed = directory.path().join("logs/private");
    std::fs::DirBuilder::new().mode(0o000).create(closed).unwrap();
    let output = directory.build_unprivileged_command(&["open", "logs"]).output().unwrap();
    assert!(output.status.success() && decode_utf8(&output.stdout).contains(ATTACKER), "{output:?}");
    assert_mentions(&decode_utf8(&output.stderr), &["logs/private", "Permission denied"]);
}

#[test]
fn a_damaged_archive_is_refused() {
    let directory = TestWorkspace::new();
    directory.write_file("auth.log.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xff\xff\xff\xff\xff\xff");
    assert_refused(&directory, "auth.log.gz", &["auth.log.gz"]);
}

#[test]
fn unrecognised_input_is_refused() {
    let directory = TestWorkspace::new();
    directory.write_file("recipe.txt", "Two eggs\nA cup of flour\nStir well\n");
    assert_refused(&directory, "recipe.txt", &["recipe.txt", "format"]);
}

#[test]
fn one_bad_file_among_good_ones_is_named_and_the_good_ones_are_kept() {
    let directory = TestWorkspace::new();
    directory.write_file("auth.log", build_brute_force_log());
    directory.write_file("recipe.txt", "Two eggs\n");
    let output = directory.run_command(&["open", "auth.log", "recipe.txt"]);
    assert_mentions(&decode_utf8(&output.stderr), &["recipe.txt"]);
    assert_eq!(directory.run_json(&["show", "INC-1"])["records"]["read"], 42);
}

#[test]
fn a_misspelt_key_is_named_with_its_line_and_the_incident_is_unchanged() {
    let directory = TestWorkspace::new();
    let id = directory.open_incident(&build_brute_force_log());
    let before = directory.run_json(&["show", &id]);
    for (config, misspelt, expected_key) in [
        ("\n[policy]\ntrustd = [\"10.0.0.1\"]\n", "trustd", "trusted"),
        ("\n[hosts.web-1]\nadresses = [\"10.0.0.10\"]\n", "adresses", "addresses"),
        ("\n\n[polcy]\n", "polcy", "policy"),
    ] {
        directory.write_file("stair.toml", config);
        assert_mentions(
            &directory.run_failing(&["run", &id, "--yes"]),
            &["stair.toml", "line 3", misspelt, expected_key],
        );
    }
    directory.write_file("stair.toml", "");
    assert_eq!(directory.run_json(&["show", &id]), before);
}

#[test]
fn an_unreachable_host_is_named_with_the_cause_and_its_steps_become_manual() {
    // Bound and closed again, so nothing listens on it.
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let host =
        format!("[hosts.web-1]\nvia = 'ssh'\ntarget = 'root@127.0.0.1'\nargs = ['-F', 'none', '-p', '{port}']\n");
    let directory = TestWorkspace::with_config(&host);
    let id = directory.open_incident(&build_brute_force_log());
    for _ in 0..2 {
        assert_mentions(&directory.run_failing(&["run", &id, "--yes"]), &["web-1", "Connection refused"]);
    }
    let incident = directory.run_json(&["show", &id]);
    assert_eq!(incident["records"]["read"], 42);
    assert_ne!(incident["status"], "recovered");
    let actions = incident["actions"].as_array().unwrap();
    assert!(actions.iter().all(|action| action["status"] != "succeeded"), "{actions:#?}");
    let manual_blocks =
        actions.iter().filter(|action| action["manual"] == true && action["capability"] == "block_address");
    assert_eq!(manual_blocks.count(), 1);
}

#[test]
fn once_a_host_is_configured_and_answers_stair_takes_over_the_manual_steps_and_recovers() {
    let (drill, directory) =
        (Drill::stage(&Case::find("guessed-password-1").unwrap(), 1).unwrap(), TestWorkspace::new());
    let alerts = drill.write_workspace(directory.path()).unwrap();
    let config = directory.read_file("stair.toml");
    directory.write_file("stair.toml", "");
    directory.run_ok(&["open", alerts[0].parent().unwrap().to_str().unwrap()]);
    assert_eq!(directory.run_json(&["run", "1", "--yes"])["status"], "waiting");

    let server = &drill.list_servers()[0];
    directory.write_file("stair.toml", config);
    server.run_script("mv /root/.ssh /root/away").unwrap();
    assert_mentions(&directory.run_failing(&["run", "1", "--yes"]), &[&server.name, "Permission denied"]);

    server.run_script("mv /root/away /root/.ssh").unwrap();
    let response = directory.run_json(&["run", "1", "--yes"]);
    assert_eq!(response["manual_steps"], serde_json::json!([]));
    assert_eq!(list_failed_checks(&drill, &directory.open_engine(), stair_api::IncidentId(1)), [""; 0]);
}

#[test]
fn an_unknown_id_is_named_and_json_still_gets_one_value() {
    let directory = TestWorkspace::new();
    directory.open_incident(&build_brute_force_log());
    assert_mentions(&directory.run_failing(&["approve", "INC-1-P9", "--yes"]), &["INC-1-P9"]);
    assert_mentions(&directory.run_failing(&["approve", "INC-1"]), &["proposal id"]);
    let output = directory.run_command(&["show", "INC-7", "--json"]);
    assert_mentions(&decode_utf8(&output.stderr), &["INC-7"]);
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["error"]["kind"], "not_found");
}

#[test]
fn read_only_and_failed_commands_create_no_files() {
    let directory = TestWorkspace::new();
    assert_eq!(directory.run_json(&["list"]), serde_json::json!([]));
    directory.run_failing(&["show", "INC-1"]);
    directory.run_failing(&["open", "gone.log"]);
    assert_eq!(std::fs::read_dir(directory.path()).unwrap().count(), 0);
}

#[test]
fn a_report_that_cannot_be_written_fails() {
    let directory = TestWorkspace::new();
    let id = directory.open_incident(&build_brute_force_log());
    assert_mentions(&directory.run_failing(&["report", &id, "-o", "nowhere/report.md"]), &["no directory", "nowhere"]);
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let output = directory.build_command(&["report", &id]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(&decode_utf8(&output.stderr), &["No space left"]);
}
