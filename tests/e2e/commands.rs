//! The commands, in a workspace with no configuration, where every step is manual.

use serde_json::{Value, json};

use crate::support::*;

fn create_opened_workspace() -> TestWorkspace {
    let directory = TestWorkspace::new();
    assert_eq!(directory.open_incident(&build_brute_force_log()), "INC-1");
    directory
}

fn create_planned_workspace() -> TestWorkspace {
    let directory = create_opened_workspace();
    assert_eq!(directory.run_json(&["plan", "INC-1"])["proposal"]["id"], "INC-1-P1");
    directory
}

fn as_array(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn list_actions(directory: &TestWorkspace) -> Vec<Value> {
    as_array(&directory.run_json(&["show", "INC-1"])["actions"]).to_vec()
}

#[test]
fn open_add_list_and_show_give_the_documented_json() {
    let directory = TestWorkspace::new();
    let opened: Value =
        serde_json::from_slice(&directory.run_with_stdin(&["open", "-", "--json"], &build_brute_force_log()).stdout)
            .unwrap();
    assert_eq!((&opened["id"], &opened["records"]), (&json!("INC-1"), &json!({ "read": 42, "unreadable": 0 })));
    assert!(directory.read_file(opened["notebook"].as_str().unwrap()).contains(ATTACKER));

    directory.write_file("more.log", build_brute_force_log().replace(ATTACKER, "203.0.113.67"));
    let added = directory.run_json(&["add", "1", "more.log"]);
    assert_eq!((&added["id"], &added["records"]["read"]), (&opened["id"], &json!(42)));
    assert!(directory.read_file(added["notebook"].as_str().unwrap()).contains("203.0.113.67"));

    assert_eq!(directory.run_json(&["list"])[0]["id"], "INC-1");
    let rendered = directory.run_json(&["show", "inc-1"]);
    assert_eq!((&rendered["stage"], &rendered["status"]), (&json!("containment"), &json!("open")));
    for (kind, name) in [("machine", ATTACKER), ("artifact", "deploy")] {
        assert!(as_array(&rendered["nodes"]).iter().any(|node| node["kind"] == kind && node["name"] == name), "{name}");
    }
    assert!(!as_array(&rendered["edges"]).is_empty());
}

#[test]
fn the_workspace_is_found_from_a_subdirectory() {
    let directory = create_opened_workspace();
    directory.write_file("deep/down/.keep", "");
    assert_eq!(directory.run_json(&["-C", "deep/down", "list"])[0]["id"], "INC-1");
}

#[test]
fn plan_names_the_attacker_and_not_the_administrator_and_executes_nothing() {
    let directory = create_opened_workspace();
    let plan = directory.run_json(&["plan", "INC-1"]);
    assert_eq!((&plan["outcome"], &plan["proposal"]["capability"]), (&json!("proposal"), &json!("block_address")));
    assert!(plan["consistency"].as_f64() > plan["threshold"].as_f64());
    assert!(plan["candidates"][0]["lookahead"].is_number());
    let rendered = directory.run_ok(&["plan", "INC-1"]);
    assert!(rendered.contains(ATTACKER) && !rendered.contains(ADMINISTRATOR), "{rendered}");
    assert!(rendered.contains("stair approve INC-1-P1"), "{rendered}");
    assert!(list_actions(&directory).is_empty());
    assert!(directory.read_file("incidents/INC-1.md").contains("INC-1-P1"));
}

#[test]
fn a_title_names_the_second_step_too() {
    let title = create_planned_workspace().run_json(&["show", "INC-1-P1"])["title"].to_string();
    assert!(title.contains(ATTACKER) && title.contains(", and lock deploy"), "{title}");
}

#[test]
fn several_steps_are_marked_done_at_once() {
    let directory = create_planned_workspace();
    directory.run_ok(&["approve", "INC-1-P1", "--yes"]);
    directory.run_ok(&["done", "INC-1-A1", "INC-1-A2"]);
    assert_eq!(Vec::from_iter(list_actions(&directory).iter().map(|action| &action["status"])), ["succeeded"; 2]);
}

#[test]
fn a_bare_yes_answers_no_question_and_is_kept_as_no_note() {
    let directory = TestWorkspace::new();
    directory.open_incident("time,host,alert,severity\n2026-03-02T10:00:00Z,web-1,Possible malware found,medium\n");
    let rendered = decode_utf8(&directory.run_with_stdin(&["run", "1"], &"y\n".repeat(20)).stdout);
    assert!(rendered.contains("Open questions") && !rendered.contains("kept as a note"), "{rendered}");
}

#[test]
fn a_cited_line_can_be_looked_up() {
    let directory = create_planned_workspace();
    let rendered = directory.run_ok(&["show", "INC-1-P1"]);
    let citation = rendered.split(['[', ']']).find(|part| part.len() > 9 && part.as_bytes()[8] == b':').unwrap();
    let lines = directory.run_json(&["evidence", "INC-1", &format!("[{citation}]"), "--context", "0"]);
    assert!(lines[0]["text"].as_str().unwrap().contains(ATTACKER), "{lines}");
    assert_eq!(directory.run_ok(&["evidence", "INC-1", &citation[..8], "--original"]), build_brute_force_log());
    assert!(
        directory.run_failing(&["evidence", "INC-1", &format!("{}:43", &citation[..8])]).contains("ends at line 42")
    );
}

#[test]
fn only_a_yes_approves() {
    let directory = create_planned_workspace();
    assert!(directory.run_failing(&["approve", "INC-1-P1"]).contains("--yes"));
    assert!(directory.run_failing(&["run", "INC-1"]).contains("--yes"));
    for answer in ["\n", "n\n", "yesterday\n"] {
        assert!(!directory.run_with_stdin(&["approve", "INC-1-P1"], answer).status.success());
    }
    assert!(list_actions(&directory).is_empty());
    assert!(directory.run_with_stdin(&["approve", "INC-1-P1"], "y\n").status.success());
    assert!(
        directory.run_failing(&["approve", "INC-1-P1", "--yes"]).contains(&format!("already approved by {RESPONDER}"))
    );
    assert_eq!(list_actions(&directory).len(), as_array(&directory.run_json(&["show", "INC-1-P1"])["steps"]).len());
}

#[test]
fn run_with_yes_approves_manual_steps_lists_them_and_leaves_them_to_people() {
    let directory = create_opened_workspace();
    let output = directory.run_ok(&["run", "INC-1", "--yes"]);
    let manual_steps = output.split_once("To do by hand").unwrap().1;
    let steps = list_actions(&directory);
    assert!(steps.len() > 1);
    for step in &steps {
        assert_eq!((&step["manual"], &step["status"]), (&json!(true), &json!("running")));
        assert!(manual_steps.contains(step["id"].as_str().unwrap()), "{output}");
    }
    let again = directory.run_json(&["run", "INC-1", "--yes"]);
    assert_eq!((&again["status"], &again["actions"]), (&json!("waiting"), &json!([])));
    assert_eq!(as_array(&again["manual_steps"]).len(), steps.len());
}

#[test]
fn marking_every_step_done_recovers_the_incident() {
    let directory = create_opened_workspace();
    for _ in 0..10 {
        for step in as_array(&directory.run_json(&["run", "INC-1", "--yes"])["manual_steps"]) {
            directory.run_ok(&["done", step["id"].as_str().unwrap()]);
        }
        if directory.run_json(&["list"])[0]["status"] == "recovered" {
            return;
        }
    }
    panic!("{}", directory.run_ok(&["show", "INC-1"]));
}

#[test]
fn a_waiting_proposal_can_be_done_by_hand_and_undoing_it_says_how() {
    let directory = create_planned_workspace();
    directory.run_ok(&["done", "INC-1-P1"]);
    assert_eq!(directory.run_json(&["show", "INC-1-A1"])["status"], "succeeded");
    assert!(directory.run_failing(&["done", "INC-1-P1"]).contains("no manual step left"));
    assert!(directory.run_ok(&["undo", "INC-1-A1"]).contains("Undo by hand: Block"));
    assert_eq!(directory.run_json(&["show", "INC-1-A1"])["in_force"], true);
}

#[test]
fn a_rejection_is_recorded_with_its_reason_and_not_proposed_again() {
    let directory = create_planned_workspace();
    let first = directory.run_json(&["show", "INC-1-P1"]);
    directory.run_ok(&["reject", "INC-1-P1", "not", "tonight"]);
    assert_ne!(directory.run_json(&["plan", "INC-1"])["proposal"]["steps"], first["steps"]);
    assert!(directory.run_ok(&["timeline", "INC-1"]).contains(&format!("{RESPONDER}  Rejected INC-1-P1: not tonight")));
    assert_eq!(directory.run_json(&["plan", "INC-1", "--again"])["proposal"]["steps"], first["steps"]);
}

#[test]
fn feedback_is_echoed_and_changes_the_plan_and_unparsed_text_is_only_stored() {
    let directory = create_planned_workspace();
    assert!(directory.run_ok(&["feedback", "INC-1", "purple monkey dishwasher"]).contains("Not understood"));
    assert_eq!(directory.run_json(&["show", "INC-1-P1"])["status"], "waiting");
    let echo = directory.run_ok(&["feedback", "INC-1", &format!("{ATTACKER} is our scanner")]);
    assert!(echo.contains("Understood: ") && echo.contains(ATTACKER), "{echo}");
    assert_ne!(directory.run_json(&["plan", "INC-1"])["proposal"]["capability"], "block_address");
}

#[test]
fn a_person_can_propose_and_amend_a_step_and_guards_still_hold() {
    let directory = TestWorkspace::with_config("[policy]\ntrusted = ['192.0.2.1']\n");
    directory.open_incident(&build_brute_force_log());
    let attacker = format!("addresses={ATTACKER}");
    let proposed = directory.run_json(&["propose", "INC-1", "block_address", &attacker]);
    assert_eq!(proposed["proposal"]["steps"][0]["arguments"]["addresses"], ATTACKER);
    let amended = directory.run_json(&["amend", "INC-1-P1", &attacker, "addresses=203.0.113.128/25"]);
    assert_eq!(amended["proposal"]["steps"][0]["arguments"]["addresses"], json!([ATTACKER, "203.0.113.128/25"]));
    assert!(directory.run_failing(&["amend", "INC-1-P2", "addresses=192.0.2.1"]).contains("trusted"));
    assert!(directory.run_failing(&["propose", "INC-1", "block_adress"]).contains("block_adress"));
    assert!(directory.run_ok(&["capabilities"]).contains("addresses="));
}

#[test]
fn options_are_chosen_by_their_number_from_one() {
    let directory = create_planned_workspace();
    let first = directory.run_json(&["show", "INC-1-P1"])["candidates"][0].clone();
    assert!(directory.run_failing(&["choose", "INC-1-P1", "99"]).contains("INC-1-P1"));
    let chosen = directory.run_json(&["choose", "INC-1-P1", "1"])["proposal"].clone();
    assert_eq!((&chosen["id"], &chosen["steps"]), (&json!("INC-1-P2"), &first["steps"]));
}

#[test]
fn a_paused_incident_takes_no_step_until_it_is_resumed() {
    let directory = create_opened_workspace();
    directory.run_ok(&["pause", "INC-1"]);
    directory.run_command(&["run", "INC-1", "--yes"]);
    assert!(list_actions(&directory).is_empty());
    directory.run_ok(&["resume", "INC-1"]);
    assert!(!as_array(&directory.run_json(&["run", "INC-1", "--yes"])["actions"]).is_empty());
}

#[test]
fn closing_lists_what_is_left_and_new_evidence_reopens() {
    let directory = create_planned_workspace();
    directory.run_ok(&["approve", "INC-1-P1", "--yes"]);
    directory.run_ok(&["plan", "INC-1"]);
    let closed = directory.run_ok(&["close", "INC-1"]);
    assert!(closed.contains("INC-1-A1") && closed.contains("INC-1-P2"), "{closed}");
    assert_eq!(directory.run_json(&["list"])[0]["status"], "closed");
    directory.write_file("later.log", build_brute_force_log().replace("T02:", "T05:"));
    directory.run_ok(&["add", "INC-1", "later.log"]);
    assert_ne!(directory.run_json(&["list"])[0]["status"], "closed");
    assert_eq!(directory.run_json(&["close", "INC-1", "--false-alarm", "a drill"])["status"], "false_alarm");
}

#[test]
fn no_command_prints_control_characters_from_log_text() {
    let directory = TestWorkspace::new();
    directory.write_file("auth\x1b[2J.log", build_injection_log());
    let commands = [
        "open auth\x1b[2J.log",
        "show 1 --all",
        "show 1 --json",
        "plan 1",
        "run 1 --yes",
        "feedback 1 \x1b[2J",
        "list",
        "timeline 1",
        "evidence 1",
        "evidence 1 :43",
        "report 1",
        "report 1 --html",
        "export 1 csv",
        "export 1 stix",
        "export 1 cacao",
        "open gone\x1b[2J",
        "close 1",
    ];
    let mut escaped_count = 0;
    for command in commands {
        let output = directory.run_command(&command.split(' ').collect::<Vec<_>>());
        let rendered = decode_utf8(&output.stdout) + &decode_utf8(&output.stderr);
        assert_eq!(output.status.success(), !command.contains("gone"), "{command}: {rendered}");
        assert!(!rendered.contains(|c| c != '\n' && stair_api::is_display_control(c)), "{command}: {rendered:?}");
        escaped_count += usize::from(rendered.contains("]0;owned"));
    }
    assert!(escaped_count >= 4, "the hostile text was shown by only {escaped_count} commands");
}

#[test]
fn the_main_commands_work_without_root() {
    let directory = TestWorkspace::new();
    directory.write_file("auth.log", build_brute_force_log());
    for command in ["open auth.log", "run 1 --yes", "report 1 -o report.html", "export 1 bundle", "verify INC-1.tar.gz"]
    {
        let output = directory.build_unprivileged_command(&command.split(' ').collect::<Vec<_>>()).output().unwrap();
        assert!(output.status.success() && !decode_utf8(&output.stderr).contains("warning"), "{command}: {output:?}");
    }
}

#[test]
fn with_json_an_approval_requires_the_yes_flag() {
    let directory = create_planned_workspace();
    let refused = directory.run_with_stdin(&["approve", "INC-1-P1", "--json"], "y\n");
    assert!(String::from_utf8_lossy(&refused.stderr).contains("pass --yes"));
    let waiting: Value =
        serde_json::from_slice(&directory.run_with_stdin(&["run", "INC-1", "--json"], "y\n").stdout).unwrap();
    assert_eq!(waiting["proposal"]["id"], "INC-1-P1");
    assert!(list_actions(&directory).is_empty());
}

#[test]
fn a_failed_write_to_stdout_is_an_error() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let directory = create_opened_workspace();
    let output = directory.build_command(&["show", "INC-1"]).stdout(full).output().unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("cannot write the output"));
}

#[test]
fn a_notebook_and_a_file_written_through_a_link_are_private() {
    let directory = TestWorkspace::new();
    directory.write_file("auth.log", build_brute_force_log());
    let notebook = directory.path().join(directory.run_json(&["open", "auth.log"])["notebook"].as_str().unwrap());
    let target = directory.write_file("target.md", "");
    std::os::unix::fs::symlink(&target, directory.path().join("link.md")).unwrap();
    directory.run_json(&["report", "INC-1", "-o", "link.md"]);
    assert!(directory.path().join("link.md").is_symlink() && directory.read_file("target.md").contains(ATTACKER));
    for file in [notebook, target] {
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o077, 0, "{file:?}");
    }
}
