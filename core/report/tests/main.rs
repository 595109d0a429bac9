//! The figures, the graph and the exports of an incident whose times and names are known.

use std::collections::HashSet;

use serde_json::{Value, json};
use stair_api::*;
use stair_report::{Excerpts, export};

const HASH: &str = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";

fn format_time(clock: &str) -> String {
    format!("2025-03-04T{clock}:00Z")
}

fn merge_json(mut base: Value, fields: Value) -> Value {
    base.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    base
}

fn build_node(class: &str, name: &str, state: &str) -> Node {
    let host = (class == "file").then_some("web-1");
    let node = json!({
        "id": name, "kind": "artifact", "class": class, "name": name, "aliases": [], "host": host, "state": state,
        "reasons": [], "must_stay_up": false, "evidence": [],
    });
    serde_json::from_value(node).unwrap()
}

fn build_attack_edge(from: &str, to: &str) -> Edge {
    let edge = json!({
        "from": from, "to": to, "kind": "attack", "label": "reached", "technique": "T1110.001", "count": 1,
        "first": format_time("01:00"), "last": format_time("01:30"), "evidence": [],
    });
    serde_json::from_value(edge).unwrap()
}

fn build_action(number: u32, fields: Value) -> Value {
    let base = json!({
        "id": format!("INC-1-A{number}"), "proposal": "INC-1-P1", "stage": "containment", "capability": "block_address",
        "host": "web-1", "arguments": { "addresses": ["$(id)"] },
        "title": format!("Step {number}"), "command": "true", "impact": "low",
        "manual": false, "targets": [], "reason": "", "status": "succeeded", "result": "", "in_force": false,
        "started": format_time("03:10"), "finished": format_time("03:11"),
    });
    merge_json(base, fields)
}

/// Opened at 03:00. An approval took until 03:10, a question from 03:05 to 03:20, a manual step from 03:30 to 03:35.
fn build_incident() -> Incident {
    let by = json!({ "name": "responder", "via": "slack" });
    let gate = json!({
        "stage": "containment", "focus": "", "candidates": [], "consistency": 1.0, "threshold": 0.9,
        "calibrated": false, "reasoner": "built-in", "experience": [], "grounds": [],
    });
    let proposal = json!({
        "id": "INC-1-P1", "title": "Block it", "capability": "block_address", "steps": [], "impact": "low",
        "status": "approved", "approvals_needed": 1, "decisions": [{ "by": by, "approved": true, "at": format_time("03:10") }],
        "created": format_time("03:00"), "expires": format_time("04:00"),
    });
    let question = json!({
        "id": "INC-1-Q1", "text": "Is it ours?", "choices": [], "open": false,
        "asked": format_time("03:05"), "settled": format_time("03:20"),
    });
    let incident = json!({
        "id": "INC-1", "title": "A guessed password", "status": "recovered", "stage": "restoration", "severity": "high",
        "opened": format_time("03:00"), "updated": format_time("03:45"), "revision": 9, "conclusion": "recovered",
        "headlines": [], "notices": [],
        "stages": [
            { "stage": "containment", "progress": "done", "finished": format_time("03:11") },
            { "stage": "restoration", "progress": "done", "finished": format_time("03:45") },
        ],
        "nodes": [
            build_node("address", "203.0.113.66", "confirmed"), build_node("address", "2001:db8::66", "confirmed"),
            build_node("address", "198.51.100.7", "suspected"), build_node("account", "deploy", "confirmed"),
            build_node("process", "-bash", "confirmed"), build_node("process", "sh /tmp/kept", "confirmed"),
            build_node("file", "/tmp/kept", "confirmed"), build_node("file", r"C:\it's\here.exe", "confirmed"),
        ],
        "edges": [build_attack_edge("203.0.113.66", "deploy")],
        "techniques": [
            { "id": "T1110.001", "name": "Password Guessing", "tactic": "Credential Access" },
            { "id": "T1\"><b>", "name": "Made up", "tactic": "" },
        ],
        "proposals": [merge_json(gate.clone(), proposal)],
        "questions": [merge_json(gate, question)],
        "actions": [
            build_action(1, json!({ "in_force": true })),
            build_action(2, json!({ "status": "reverted", "result": "nginx stopped answering" })),
            build_action(3, json!({ "manual": true, "started": format_time("03:30"), "finished": format_time("03:35") })),
        ],
        "notes": [], "timeline": [], "follow_ups": [], "records": { "read": 1, "unreadable": 0 },
        "evidence": [{
            "sha256": HASH, "name": "/tmp/kept", "kind": "preserved", "host": "web-1", "bytes": 4,
            "collected": format_time("03:12"), "by": by,
        }],
        "model_usage": { "calls": 3, "input_tokens": 900, "output_tokens": 100, "cost": 0.0125 },
    });
    serde_json::from_value(incident).unwrap()
}

fn extend_list<T: Clone>(list: &mut std::sync::Arc<[T]>, more: impl IntoIterator<Item = T>) {
    *list = list.iter().cloned().chain(more).collect();
}

#[test]
fn report_contains_metrics_decisions_and_hashes() {
    let report = stair_report::render_markdown(&build_incident());
    for expected in [
        "| Attack to opening | 2 h |",
        "| Time to contain | 11 min |",
        "| Time to recover | 45 min |",
        "| Waiting for people | 25 min |",
        "USD 0.0125 (3 calls, 1000 tokens)",
        "Approved by responder (slack) at 2025-03-04 03:10:00 UTC",
        "**reverted** nginx stopped answering",
        "**done by hand**",
        "`stair undo INC-1-A1`",
        "[T1110.001](https://attack.mitre.org/techniques/T1110/001/)",
        "2 changes made, 1 failed, [1 in force](#changes-in-force)",
        HASH,
    ] {
        assert!(report.contains(expected), "{expected} is not in\n{report}");
    }
    assert_eq!(report.matches("https://").count(), 2, "a made-up technique has a link");
}

#[test]
fn a_response_whose_containment_was_rejected_is_neither_contained_nor_recovered() {
    let mut incident = Incident { conclusion: Some(Status::Waiting), ..build_incident() };
    incident.proposals[0].status = ProposalStatus::Rejected;
    incident.stages[0] = StageProgress { stage: Stage::Containment, progress: Progress::NotNeeded, finished: None };
    let report = stair_report::render_markdown(&incident);
    assert!(report.contains("| Time to contain | not reached |\n| Time to recover | not reached |"), "{report}");
}

#[test]
fn thousands_of_attackers_are_grouped_and_omissions_are_reported() {
    let mut incident = build_incident();
    let addresses = (0..5000).map(|number| format!("198.18.{}.{}", number / 250, number % 250));
    extend_list(&mut incident.nodes, addresses.clone().map(|address| build_node("address", &address, "confirmed")));
    extend_list(&mut incident.edges, addresses.map(|address| build_attack_edge(&address, "deploy")));
    let page = stair_report::render_html(&incident, &Excerpts::default());
    assert_eq!(page.matches("<g class=\"card").count(), 10);
    assert!(page.contains(">4998 more<") && page.contains("Left out: 4987 lesser findings"));
    assert!(page.len() < 100_000);
}

#[test]
fn stix_contains_confirmed_indicators_and_no_account() {
    let bundle = export::build_stix_bundle(&build_incident());
    let patterns: Vec<_> =
        bundle["objects"].as_array().unwrap().iter().filter_map(|object| object["pattern"].as_str()).collect();
    let by_hash = format!("[file:hashes.'SHA-256' = '{HASH}']");
    let by_path = r"[file:name = 'here.exe' AND file:parent_directory_ref.path = 'C:\\it\'s']";
    assert_eq!(
        patterns,
        [
            "[ipv4-addr:value = '203.0.113.66']",
            "[ipv6-addr:value = '2001:db8::66']",
            "[process:command_line = 'sh /tmp/kept']",
            &by_hash,
            by_path
        ]
    );
    assert!(!bundle.to_string().contains(&build_incident().summary.title), "a title names hosts and accounts");
    assert_eq!(bundle, export::build_stix_bundle(&build_incident()));
}

#[test]
fn stix_excludes_abused_system_binaries_and_false_positives() {
    let mut incident = build_incident();
    extend_list(
        &mut incident.nodes,
        [build_node("host", "web-1", "confirmed"), build_node("file", "/usr/bin/find", "confirmed")],
    );
    extend_list(
        &mut incident.edges,
        [build_attack_edge("/usr/bin/find", "web-1"), build_attack_edge("203.0.113.66", "/tmp/kept")],
    );
    let bundle = export::build_stix_bundle(&incident).to_string();
    assert!(bundle.contains(HASH) && !bundle.contains("find"), "{bundle}");
    incident.summary.status = Status::FalseAlarm;
    assert!(!export::build_stix_bundle(&incident).to_string().contains("indicator"));
}

#[test]
fn consecutive_alert_deliveries_share_a_timeline_row() {
    let mut incident = build_incident();
    let delivery = Event {
        cursor: 1,
        incident: incident.summary.id,
        at: incident.summary.updated,
        by: Actor { name: "sensor".into(), via: Channel::Api },
        kind: EventKind::EvidenceAdded,
        subject: None,
        text: "Read alerts".into(),
    };
    incident.timeline = vec![delivery; 3000];
    let report = stair_report::render_markdown(&incident);
    assert_eq!(report.matches("Read alerts").count(), 1);
    assert!(report.contains("Read alerts, and 2999 more deliveries until 2025-03-04 03:45:00 UTC"));
}

#[test]
fn csv_export_escapes_formulas() {
    let mut incident = build_incident();
    incident.nodes =
        ["=1+1", " @SUM(A1)", "-2", "\t=1", "a,\"b\"\n=1"].map(|name| build_node("account", name, "suspected")).into();
    let sheet = export::render_csv(&incident).unwrap();
    let values: Vec<_> =
        csv::Reader::from_reader(sheet.as_bytes()).records().map(|row| row.unwrap()[2].to_owned()).collect();
    assert_eq!(values, ["'=1+1", "' @SUM(A1)", "'-2", r"\t=1", r#"a,"b"\n=1"#]);
}

fn list_workflow_steps(playbook: &Value) -> Vec<&Value> {
    let follow = |id: &Value| playbook["workflow"].get(id.as_str()?);
    let next = |step: &&Value| follow(&step["on_completion"]).or(follow(&step["on_success"]));
    std::iter::successors(follow(&playbook["workflow_start"]), next).collect()
}

#[test]
fn playbook_proposes_each_succeeded_step_and_waits_for_approval() {
    let mut incident = build_incident();
    extend_list(
        &mut incident.nodes,
        [Node { aliases: vec!["10.0.0.10".into()], ..build_node("host", "web-1", "confirmed") }],
    );
    let playbook = export::build_cacao_playbook(&incident).unwrap();
    let steps = list_workflow_steps(&playbook);
    let names: Vec<_> = steps.iter().map(|step| &step["name"]).collect();
    assert_eq!(names, ["Start", "Step 1", "Approve: Step 1", "Step 3", "End"]);
    for (step, command, agent) in [(steps[1], "bash", "security-category"), (steps[3], "manual", "group")] {
        assert_eq!(step["commands"][0]["type"], command);
        assert_eq!(playbook["agent_definitions"][step["agent"].as_str().unwrap()]["type"], agent);
    }
    let target = &playbook["target_definitions"][steps[1]["targets"][0].as_str().unwrap()];
    assert_eq!(target["address"], json!({ "ipv4": ["10.0.0.10"] }));
    assert!(export::build_cacao_playbook(&Incident { actions: Vec::new(), ..incident }).is_err());
}

#[test]
fn playbook_arguments_escape_shell_syntax_and_variables() {
    let (mut incident, hostile) = (build_incident(), json!(["/tmp/$(id)'\n___incident__:value"]));
    incident.actions[0].step.call.arguments = [("paths".into(), hostile.clone())].into();
    let playbook = export::build_cacao_playbook(&incident).unwrap();
    let command = list_workflow_steps(&playbook)[1]["commands"][0]["command"].as_str().unwrap();
    let words = shlex::split(&command.replace("__incident__:value", "INC-2")).unwrap();
    assert_eq!(words[..6], ["stair", "propose", "INC-2", "block_address", "--host", "web-1"]);
    assert_eq!(serde_json::from_str::<Value>(words[6].strip_prefix("paths:=").unwrap()).unwrap(), hostile);
}

#[test]
fn playbook_conforms_to_cacao() {
    let playbook = export::build_cacao_playbook(&build_incident()).unwrap();
    let has_only = |object: &Value, required: &str, optional: &str| {
        let known = |key: &String| required.split(' ').chain(optional.split(' ')).any(|name| name == key);
        assert!(required.split(' ').all(|name| !object[name].is_null()), "{required} in {object}");
        assert!(object.as_object().unwrap().keys().all(known), "{object}");
    };
    has_only(
        &playbook,
        "type spec_version id name created_by created modified workflow_start workflow",
        "description playbook_types playbook_activities playbook_variables agent_definitions target_definitions",
    );
    assert_eq!([&playbook["created"], &playbook["modified"]], ["2025-03-04T03:00:00.000Z", "2025-03-04T03:45:00.000Z"]);

    // Each key is its object's type and a version 4 UUID that nothing else has.
    let mut uuids = HashSet::new();
    let dictionaries = ["workflow", "agent_definitions", "target_definitions"];
    for (id, object) in dictionaries.iter().flat_map(|name| playbook[name].as_object().unwrap()) {
        let (kind, uuid) = id.split_once("--").unwrap();
        assert!(object["type"] == kind && object["name"].is_string(), "{id}: {object}");
        assert!(uuid::Uuid::parse_str(uuid).unwrap().get_version_num() == 4 && uuids.insert(uuid), "{id}");
    }

    let steps = list_workflow_steps(&playbook);
    assert_eq!(steps.len(), playbook["workflow"].as_object().unwrap().len(), "a step cannot be reached");
    let [start, actions @ .., end] = &steps[..] else { panic!("{playbook}") };
    has_only(start, "type on_completion", "name");
    has_only(end, "type", "name");
    let mut activities = HashSet::new();
    for action in actions {
        has_only(action, "type commands agent on_success", "name description targets");
        has_only(&action["commands"][0], "type command playbook_activity", "description");
        assert!(playbook["agent_definitions"][action["agent"].as_str().unwrap()].is_object());
        activities.insert(&action["commands"][0]["playbook_activity"]);
    }
    assert_eq!(activities, playbook["playbook_activities"].as_array().unwrap().iter().collect());
}
