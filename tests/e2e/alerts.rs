//! From other tools' alerts to a plan, with no configuration and no reachable host.

use serde_json::{Value, json};

use crate::support::TestWorkspace;

const STAGES: [&str; 6] = ["containment", "assessment", "preservation", "eviction", "hardening", "restoration"];

struct IncidentResponse {
    first_plan: Value,
    incident: Value,
}

impl IncidentResponse {
    fn from_alerts(alerts: &str) -> Self {
        let directory = TestWorkspace::new();
        let id = directory.open_incident(alerts);
        let first = directory.run_json(&["plan", &id]);
        directory.run_command(&["run", &id, "--yes"]);
        Self { first_plan: first, incident: directory.run_json(&["show", &id]) }
    }

    fn get_actions(&self) -> &[Value] {
        self.incident["actions"].as_array().unwrap()
    }

    /// The arguments of every action with that capability, as text.
    fn format_arguments(&self, capability: &str) -> String {
        let own = self.get_actions().iter().filter(|action| action["capability"] == capability);
        own.map(|action| action["arguments"].to_string()).collect()
    }

    #[track_caller]
    fn assert_full_plan(&self, capabilities: &[(&str, &str)]) {
        let mut stages: Vec<_> = self.get_actions().iter().map(|action| action["stage"].as_str().unwrap()).collect();
        stages.dedup();
        assert_eq!(stages, STAGES);
        assert!(self.get_actions().iter().all(|action| action["manual"] == true));
        assert!(!self.incident["follow_ups"].to_string().contains("Not done"), "{}", self.incident["follow_ups"]);
        for (capability, target) in capabilities {
            assert!(
                self.format_arguments(capability).contains(target),
                "{capability} {target}: {:#?}",
                self.get_actions()
            );
        }
    }
}

fn format_fast_alert(title: &str, priority: u8, traffic: &str) -> String {
    format!("03/02/2026-08:14:07.1  [**] [1:1:1] {title} [**] [Priority: {priority}] {{TCP}} {traffic}\n")
}

#[test]
fn ransomware_on_windows_gets_all_six_stages() {
    let response = IncidentResponse::from_alerts(include_str!("../../core/intake/mappings/crowdstrike.sample"));
    assert_eq!(
        (&response.incident["title"], &response.incident["severity"]),
        (&json!("Ransomware on FS01"), &json!("critical"))
    );
    response.assert_full_plan(&[
        ("isolate_windows", "FS01 (10.0.1.5)"),
        ("protect_backups", "FS01"),
        ("disable_windows_account", "svc-backup"),
        ("clean_windows", "lock.exe"),
        ("restore_from_backup", "FS01"),
    ]);
}

#[test]
fn a_windows_brute_force_uses_windows_capabilities() {
    let mut events = include_str!("../../core/intake/mappings/windows.sample").lines().map(|line| format!("{line}\n"));
    let response = IncidentResponse::from_alerts(&(events.next().unwrap().repeat(20) + &events.next().unwrap()));
    response.assert_full_plan(&[("block_address", "203.0.113.9"), ("reset_windows_account", "svc-backup")]);
    assert_eq!(response.format_arguments("lock_account"), "");
}

#[test]
fn cloud_findings_cover_the_key_and_the_instance_but_no_unrelated_address() {
    let response = IncidentResponse::from_alerts(include_str!("../../core/intake/mappings/guardduty.sample"));
    response.assert_full_plan(&[
        ("disable_cloud_credentials", "AKIAIOSFODNN7EXAMPLE"),
        ("block_sign_ins", "203.0.113.9"),
        ("isolate_workload", "i-0a1b2c3d4e5f60718"),
        ("block_outbound", "198.51.100.7"),
    ]);
    assert!(!response.incident["actions"].to_string().contains("192.0.2.44"));
    assert_eq!(response.format_arguments("block_address"), "");
}

#[test]
fn a_compromised_identity_is_named_by_its_full_email_address() {
    let response = IncidentResponse::from_alerts(include_str!("../../core/intake/mappings/identity.sample"));
    response
        .assert_full_plan(&[("suspend_identity", "finance@corp.example"), ("reset_identity", "finance@corp.example")]);
}

#[test]
fn a_denial_of_service_gets_all_six_stages_and_its_target_is_not_isolated() {
    let flood: String = (1..=50)
        .map(|source| format_fast_alert("LOCAL SYN flood", 1, &format!("198.18.0.{source}:4000 -> 192.0.2.10:443")))
        .collect();
    let response = IncidentResponse::from_alerts(&flood);
    response.assert_full_plan(&[("absorb_flood", "192.0.2.10"), ("block_address", "198.18.0.50")]);
    assert!(!response.incident["actions"].to_string().contains("isolate"));
}

#[test]
fn lateral_movement_isolates_both_ends() {
    let response = IncidentResponse::from_alerts(&format_fast_alert(
        "LOCAL PsExec lateral movement",
        1,
        "10.0.0.11:49700 -> 10.0.1.5:445",
    ));
    response.assert_full_plan(&[
        ("isolate_machines", "10.0.0.11"),
        ("isolate_machines", "10.0.1.5"),
        ("trace_movement", "10.0.0.11"),
    ]);
}

#[test]
fn the_source_of_a_beacon_is_the_victim() {
    let response = IncidentResponse::from_alerts(&format_fast_alert(
        "LOCAL MALWARE Implant beacon",
        1,
        "10.0.0.11:49822 -> 198.51.100.7:443",
    ));
    response.assert_full_plan(&[("block_outbound", "198.51.100.7"), ("isolate_machines", "10.0.0.11")]);
    assert_eq!(response.format_arguments("block_address"), "");
}

#[test]
fn scanners_and_routine_events_cause_no_proposal() {
    let noise = |source| {
        format_fast_alert("ET SCAN Potential SSH Scan", 2, &format!("198.18.0.{source}:4000 -> 10.0.0.10:22"))
            + &format_fast_alert("ET POLICY Outdated client", 1, "10.0.0.11:4000 -> 192.0.2.80:80")
    };
    let response = IncidentResponse::from_alerts(&(1..=200).map(noise).collect::<String>());
    assert_eq!((&response.first_plan["outcome"], response.get_actions().len()), (&json!("done"), 0));
    assert!(response.incident["headlines"].to_string().contains("200 probes"));
}

#[test]
fn a_persistent_scanner_is_a_question() {
    let probes = (1..=5).map(|host| {
        format_fast_alert("ET SCAN Potential SSH Scan", 2, &format!("203.0.113.9:4000 -> 10.0.0.{host}:22"))
    });
    let response = IncidentResponse::from_alerts(&probes.collect::<String>());
    assert_eq!((&response.first_plan["outcome"], response.get_actions().len()), (&json!("abstained"), 0));
    assert!(response.incident["questions"][0]["text"].as_str().unwrap().contains("203.0.113.9"));
}

#[test]
fn a_thousand_brute_force_sources_are_one_step_and_one_headline() {
    let guesses = (0..6000).map(|index| {
        let source = index % 1000;
        format!(
            "Mar  2 08:14:07 web-1 sshd[{index}]: Failed password for root from 198.18.{}.{} port 4000 ssh2\n",
            source / 250,
            source % 250 + 1
        )
    });
    let response = IncidentResponse::from_alerts(&guesses.collect::<String>());
    let [block] = response.get_actions() else { panic!("{:#?}", response.get_actions()) };
    assert_eq!(block["arguments"]["addresses"].as_array().unwrap().len(), 1000);
    let [line] = response.incident["headlines"].as_array().unwrap().as_slice() else {
        panic!("{}", response.incident["headlines"])
    };
    assert!(line.as_str().unwrap().starts_with("1000 addresses guessed passwords 6000 times"), "{line}");
}

#[test]
fn a_proxy_that_no_inventory_names_is_not_blocked() {
    let request = |target: &str| format!("10.0.0.5 - - [02/Mar/2026:08:14:07 +0000] \"GET {target} HTTP/1.1\" 200 5\n");
    let attack = request("/item.php?id=1+or+1=1");
    assert!(IncidentResponse::from_alerts(&attack).format_arguments("block_address").contains("10.0.0.5"));
    assert_eq!(
        IncidentResponse::from_alerts(&(request("/item.php?id=1").repeat(100) + &attack))
            .format_arguments("block_address"),
        ""
    );
}

#[test]
fn su_from_a_web_server_account_is_a_compromise() {
    let response = IncidentResponse::from_alerts(
        "Mar  2 08:14:07 web-1 su[7]: (to deploy) www-data on pts/1\n\
         Mar  2 08:14:09 web-1 sudo: deploy : TTY=pts/1 ; PWD=/ ; USER=root ; COMMAND=/bin/cat /etc/shadow\n",
    );
    response.assert_full_plan(&[("isolate_machines", "web-1"), ("rotate_password", "deploy")]);
}

#[test]
fn a_host_is_one_node_under_its_names_but_a_shared_agent_name_joins_none() {
    let alert = |agent: &str, address: &str| {
        json!({"rule": {"level": 5, "description": "Event"}, "agent": {"name": agent, "ip": address}}).to_string()
            + "\n"
    };
    let alerts = [
        alert("agent", "10.0.0.1"),
        alert("agent", "10.0.0.2"),
        alert("web.corp.example", "10.0.0.1"),
        alert("db", "10.0.0.2"),
        alert("WEB", ""),
    ];
    let incident = IncidentResponse::from_alerts(&alerts.concat()).incident;
    let hosts = incident["nodes"].as_array().unwrap().iter().filter(|node| node["class"] == "host");
    let mut hosts: Vec<_> = hosts.map(|node| format!("{} {}", node["name"], node["aliases"])).collect();
    hosts.sort();
    assert_eq!(hosts, [r#""10.0.0.1" ["web"]"#, r#""10.0.0.2" ["db"]"#]);
}

#[test]
fn an_operators_mapping_is_checked_and_then_used() {
    let directory = TestWorkspace::new();
    std::fs::create_dir(directory.path().join("mappings")).unwrap();
    let record = r#"{"box": "nas-1", "at": 1772439247}"#;
    directory.write_file(
        "mappings/box.toml",
        "[format]\nname = 'box'\nwhen = { box = '*' }\n[record.fields]\ntime = ['at']\nhost = ['box']\n",
    );
    assert!(directory.run_failing(&["mappings"]).contains("needs a sample"));
    directory.write_file("mappings/box.sample", record);
    assert!(directory.run_ok(&["mappings"]).contains("nas-1"));
    assert_eq!(directory.run_json(&["show", &directory.open_incident(record)])["nodes"][0]["name"], "nas-1");
}
