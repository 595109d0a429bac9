//! No value in a step's text stands where a shell would run it.

use std::process::Command;

use regex::Regex;
use serde_json::json;

use crate::catalogue::build_call_with_text;
use crate::support::*;

/// Each only creates a file called `marker` in the working directory, if it is run.
const HOSTILE_VALUES: [&str; 10] = [
    "touch marker",
    "x; touch marker",
    "$(touch marker)",
    "`touch marker`",
    "x'; touch marker; '",
    "x\"; touch marker; \"",
    "x\u{2019}; touch marker; \u{2018}",
    "x\\'; touch marker #",
    "x\r\u{2019}; touch marker #",
    "x\n  touch marker\n",
];

const CUSTOM_MANIFEST: &str = r#"
[custom]
summary = "s"
title = "t"
stages = ["containment"]
impact = "none"
manual_only = true
parameters = [{ name = "names", kind = "text", list = true }]
manual = '''
Run:
  {names.each}
  {names.plain}
  echo {host} {names.plain} "{names}" '{names}' `echo {names}`
  cat <<END
  # {names.plain}
  END'''
"#;

/// The steps of every manifest, manual and not, with `value` as each parameter and as the host.
fn render_steps(value: &str) -> Vec<stair_api::Step> {
    let test_workspace = TestWorkspace::new("");
    test_workspace.write_file("capabilities/own.toml", CUSTOM_MANIFEST);
    test_workspace.write_file("stair.toml", "[hosts.web-1]\nvia = 'command'\ntarget = 'false'");
    let responder = TestHarness::new(test_workspace.workspace.root.clone());
    let mut steps = Vec::new();
    for manifest in responder.catalogue.iter() {
        for host in ["web-1", value] {
            let call = stair_api::CapabilityCall { host: Some(host.into()), ..build_call_with_text(manifest, value) };
            match responder.catalogue.build_step(&responder.workspace, &call, false) {
                Ok(step) => steps.push(step),
                Err(error) => assert!(value.contains('\n'), "{error}"),
            }
        }
    }
    steps
}

/// The indented lines and the listed values of a manual step, or all lines of any other, that hold the value.
fn collect_pasted_lines(step: &stair_api::Step) -> impl Iterator<Item = &str> {
    let lines = step.command.lines().filter(|line| !step.manual || line.starts_with([' ', '#']));
    lines.filter(|line| line.contains("marker"))
}

#[test]
fn a_posix_shell_runs_no_value() {
    let directory = tempfile::tempdir().unwrap();
    // With an empty PATH no real command runs, and `touch` is the only function.
    let creates_marker = |shell: &str, script: &str| {
        let script = format!("PATH=/nonexistent; touch() {{ : >marker; }}\n{script}");
        Command::new(shell).args(["-c", &script]).current_dir(&directory).output().unwrap();
        std::fs::remove_file(directory.path().join("marker")).is_ok()
    };
    assert!(creates_marker("sh", "echo $(touch marker)"));
    for value in HOSTILE_VALUES {
        // The preview of `restore_file` redirects to its path, so no step that Stair runs itself is executed here.
        let steps: Vec<_> = render_steps(value).into_iter().filter(|step| step.manual).collect();
        let quote = |line: &str| format!("(eval {})\n", shlex::try_quote(line).unwrap());
        let mut script: String = steps.iter().flat_map(collect_pasted_lines).map(quote).collect();
        let custom = steps.iter().filter(|step| step.call.capability == "custom");
        script.extend(custom.map(|step| quote(&step.command)));
        assert!(script.contains("marker"));
        for shell in ["sh", "bash"] {
            assert!(!creates_marker(shell, &script), "{shell} ran {value:?}");
        }
    }
}

#[test]
fn every_value_is_inside_a_powershell_string_or_comment() {
    let single = "'\u{2018}-\u{201b}";
    let inert = Regex::new(&format!(r#"[{single}][^{single}]*[{single}]|"[{single}]"|(?:^|\s)#[^\r]*"#)).unwrap();
    for step in HOSTILE_VALUES.iter().flat_map(|value| render_steps(value)) {
        for line in collect_pasted_lines(&step) {
            assert!(!inert.replace_all(line, "").contains("touch marker"), "{}: {line}", step.call.capability);
        }
    }
}

#[test]
fn a_listed_value_is_unchanged_and_outside_the_commands() {
    let test_workspace = TestWorkspace::new("");
    let command_line = "vssadmin delete shadows /for='C:'";
    let call = build_call("examine_windows", json!({"machines": ["WS-7"], "named": [command_line]}));
    let text = test_workspace.catalogue.build_step(&test_workspace.workspace, &call, true).unwrap().command;
    assert!(text.contains(&format!("\n# - {command_line}\nThen run:\n  Get-CimInstance")), "{text}");
}

#[test]
fn a_value_cannot_be_an_option() {
    let test_workspace = TestWorkspace::new("");
    let error = test_workspace.catalogue.build_step(
        &test_workspace.workspace,
        &build_call("kill_process", json!({"processes": ["-1"]})),
        true,
    );
    assert!(error.unwrap_err().message.contains("no leading dash"));
}
