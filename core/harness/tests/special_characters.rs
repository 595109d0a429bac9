//! Quotes, line breaks, leading dashes, substitutions and bytes that are not UTF-8, in arguments and in what hosts say.

use proptest::prelude::*;
use proptest::test_runner::{Config, TestRunner};
use serde_json::json;
use stair_api::{ActionStatus, is_display_control};
use stair_harness::Executor;
use stair_sandbox::Service;

use crate::catalogue::{CUSTOM_MANIFEST, build_call_with_text};
use crate::support::*;

/// Each would leave the file /marker if a shell took it for code.
const SPECIAL_SEQUENCES: [&[u8]; 22] = [
    b"'",
    b"\"",
    b"\n",
    b"-",
    b"--help",
    b"$(cd;cd ..;:>marker)",
    b"`cd;cd ..;:>marker`",
    b"';cd;cd ..;:>marker;'",
    b"\xff",
    b"\x81\x88",
    b"\\",
    b"\\c",
    b"%s",
    b" ",
    b"*",
    b"\x1b[2J",
    b"\r",
    b"|",
    b"{host}",
    b"\xc3\xa9",
    b"\xf4\x8f\xbf\xbf",
    b" -> ",
];

fn generate_special_bytes() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(prop::sample::select(&SPECIAL_SEQUENCES[..]), 1..6).prop_map(|pieces| pieces.concat())
}

/// As a survey carries such bytes.
fn decode_losslessly(bytes: &[u8]) -> String {
    bytes
        .iter()
        .map(|byte| char::from_u32(u32::from(*byte) + if byte.is_ascii() { 0 } else { 0x10_FF00 }).unwrap())
        .collect()
}

fn run_cases<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config { cases, max_shrink_iters: 0, failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn what_an_approver_sees_hides_nothing_and_pastes_as_the_same_text() {
    let test_workspace = TestWorkspace::new("");
    run_cases(64, generate_special_bytes(), |bytes| {
        let text = decode_losslessly(&bytes);
        for manifest in test_workspace.catalogue.iter() {
            let Ok(step) = test_workspace.catalogue.build_step(
                &test_workspace.workspace,
                &build_call_with_text(manifest, &text),
                true,
            ) else {
                continue;
            };
            assert!(
                !step.title.contains(is_display_control)
                    && !step.command.replace('\n', "").contains(is_display_control),
                "{step:?}"
            );
        }
    });
    let fixture = TestHost::new(&[]);
    run_cases(40, generate_special_bytes(), |bytes| {
        let inspect = build_call("inspect_file", json!({"path": format!("/{}", decode_losslessly(&bytes))}));
        let command = fixture.catalogue.build_step(&fixture.workspace, &inspect, false).unwrap().command;
        let functions = "stat() { printf %s \"$@\"; }; sha256sum() { :; }; head() { :; }\n";
        let pasted =
            fixture.host.capture_output_with_input("bash", &[], format!("{functions}{command}").as_bytes()).unwrap();
        assert_eq!(pasted.stdout, [b"/", &bytes[..]].concat(), "{command}");
    });
}

#[test]
fn no_parameter_of_any_capability_is_interpreted_as_code() {
    let mut fixture = TestHost::new(&[Service::Nginx]);
    fixture.responder.define_capabilities(CUSTOM_MANIFEST);
    let before = fixture.capture_state();
    let attempt_all = |text: &str| {
        for manifest in fixture.catalogue.iter().filter(|manifest| !manifest.manual_only) {
            let call = build_call_with_text(manifest, text);
            let takes_text = call != build_call_with_text(manifest, "other");
            if !takes_text || fixture.approve_call(&call).is_err() {
                continue;
            }
            let execution = fixture.execute_call(&manifest.name, json!(call.arguments));
            assert!(
                execution.report.status != ActionStatus::Unknown && !execution.report.unreachable,
                "{call:?}: {}",
                execution.report.result
            );
            assert!(!execution.report.result.contains(is_display_control), "{}", execution.report.result);
            if let Some(intent) = execution.intent.filter(|_| !manifest.irreversible) {
                fixture.harness.undo(&intent).unwrap();
            }
        }
        assert!(!fixture.is_successful("test -e /marker"));
    };
    attempt_all(&format!(
        "x{}",
        decode_losslessly(
            &[
                SPECIAL_SEQUENCES[0],
                SPECIAL_SEQUENCES[1],
                SPECIAL_SEQUENCES[5],
                SPECIAL_SEQUENCES[8],
                SPECIAL_SEQUENCES[10]
            ]
            .concat()
        )
    ));
    run_cases(3, generate_special_bytes(), |bytes| attempt_all(&decode_losslessly(&bytes)));
    fixture.assert_state(&before);
}

fn assert_names_and_lines_round_trip(fixture: TestHost, cases: u32) {
    fixture.run_shell("mkdir /tmp/odd");
    run_cases(
        cases,
        (prop::collection::btree_set(generate_special_bytes(), 8), generate_special_bytes()),
        |(names, mut line)| {
            line.retain(|byte| *byte != b'\n');
            let job = [b"* * * * * root x", &line[..]].concat();
            fixture.host.write_file("/etc/cron.d/odd", [b"# kept\n", &job[..], b"\n"].concat()).unwrap();
            let listed: Vec<u8> = names.iter().flat_map(|name| [name, &b"\0"[..]].concat()).collect();
            let create = r#"cd /tmp/odd; /usr/bin/xargs -0 -n 1 sh -c 'printf %s "$1" >"./$1"; cp /usr/bin/sleep "../$1.run"; "../$1.run" 600 &' sh"#;
            assert!(fixture.host.capture_output_with_input(create, &[], &listed).unwrap().status.success());

            let survey = fixture.run_survey();
            let files = Vec::from_iter(survey.files.iter().filter(|file| file.path.starts_with("/tmp/odd/")));
            assert_eq!(files.len(), names.len());
            assert!(
                files
                    .iter()
                    .all(|file| file.text.as_deref() == file.path.strip_prefix("/tmp/odd/") && file.sha256.is_some()),
                "{files:?}"
            );
            let paths = Vec::from_iter(files.iter().map(|file| &file.path));
            let programs = survey.processes.iter().filter(|process| process.program.ends_with(".run"));
            let processes = Vec::from_iter(programs.map(|process| &process.identity));
            assert_eq!(processes.len(), names.len());

            let copies = fixture
                .assert_succeeds("preserve_evidence", json!({"paths": paths, "processes": processes}))
                .report
                .preserved;
            assert!(names.iter().all(|name| copies.iter().any(|copy| copy.bytes == *name)));
            fixture.assert_succeeds("kill_process", json!({"processes": processes}));
            let before = fixture.capture_state();
            let found = survey.entries.iter().find(|entry| entry.path == "/etc/cron.d/odd").unwrap();
            let changes = [
                fixture.assert_succeeds("remove_job", build_entry_arguments(&found.path, &found.text)),
                fixture.assert_succeeds("fix_permissions", json!({"paths": paths, "remove": "world_read"})),
                fixture.assert_succeeds("quarantine_file", json!({"paths": paths})),
            ];
            assert_eq!(fixture.run_shell("ls -A /tmp/odd; cat /etc/cron.d/odd"), "# kept\n");
            changes.iter().rev().for_each(|change| drop(fixture.undo_change(change)));
            fixture.assert_state(&before);
            fixture.run_shell("test ! -e /marker; rm -r /tmp/odd /tmp/*.run; mkdir /tmp/odd");
        },
    );
}

#[test]
fn special_characters_in_names_and_lines_round_trip_exactly() {
    assert_names_and_lines_round_trip(TestHost::new(&[]), 4);
}

#[test]
fn special_characters_in_names_and_lines_round_trip_exactly_with_busybox() {
    assert_names_and_lines_round_trip(TestHost::with_busybox(&[]), 2);
}

#[test]
fn tools_that_print_malformed_output_cause_no_panic() {
    let fixture = TestHost::new(&[Service::Nginx]);
    let tools =
        ["stat", "md5sum", "sha256sum", "awk", "nginx", "sshd", "date", "find", "curl", "postconf", "journalctl"];
    let noise = prop::collection::vec(
        prop_oneof![generate_special_bytes(), Just(b"//\n".to_vec()), Just(b"1 1 1 /x\0".to_vec())],
        40,
    );
    run_cases(12, (prop::sample::select(tools.to_vec()), noise), |(tool, noise)| {
        fixture.host.write_file("/tmp/noise", noise.concat()).unwrap();
        fixture.run_shell(&format!("rm -f /usr/local/sbin/*; printf '#!/bin/sh\\ncat /tmp/noise' >/usr/local/sbin/{tool}; chmod +x /usr/local/sbin/*"));
        let result = fixture.execute_call("survey_host", json!({})).report.result;
        assert!(!result.is_empty() && !result.contains(is_display_control), "{result}");
    });
}
