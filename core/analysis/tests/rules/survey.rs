//! Expands the compact survey of a rule case. By default an item belongs to `deploy` and dates from second 30.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::defaults::{DAY_SECONDS, SURVEYED_HOST, apply_defaults, get_time};

const DEFAULT_SECOND: u32 = 30;
const SECTIONS: [&str; 9] =
    ["processes", "sockets", "logs", "accounts", "keys", "persistence", "files", "web", "services"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SurveySpec {
    /// In addition to `root` and `deploy`.
    accounts: Vec<Value>,
    /// If `files` lacks an entry's file, that is 30 days old and last changed at the default time.
    entries: Vec<Value>,
    files: Vec<Value>,
    /// Their pids count from 100.
    processes: Vec<Value>,
    /// `count` repeats a socket.
    sockets: Vec<Value>,
    sites: Vec<Value>,
    services: BTreeMap<String, Value>,
    mail_queue: BTreeMap<String, u64>,
}

fn convert_time(seconds: &Value) -> Value {
    json!(get_time(seconds.as_f64().unwrap()))
}

fn build_account(spec: &Value) -> Value {
    let name = spec["name"].as_str().unwrap();
    let defaults = json!({
        "name": name, "uid": 1002, "groups": [name], "home": format!("/home/{name}"), "shell": "/bin/sh",
        "password": "set", "in_backup": true,
    });
    apply_defaults(spec, &defaults)
}

fn build_entry(spec: &Value) -> Value {
    let value = spec["value"].as_str().unwrap();
    let (path, text) = match spec["kind"].as_str() {
        Some("ssh_key") => ("/home/deploy/.ssh/authorized_keys", format!("ssh-ed25519 {value}")),
        Some("sudo_rule") => ("/etc/sudoers", value.to_owned()),
        _ => ("/var/spool/cron/crontabs/deploy", format!("@daily {value}")),
    };
    let defaults = json!({"kind": "job", "path": path, "line": 1, "text": text, "account": "deploy", "value": value});
    apply_defaults(spec, &defaults)
}

fn build_file(spec: &Value) -> Value {
    let changed = spec.get("changed").cloned().unwrap_or(json!(DEFAULT_SECOND));
    let defaults = json!({
        "path": null, "owner": "deploy", "mode": 0o644, "size": 30, "changed": changed, "modified": changed,
        "born": changed, "packaged": "no", "sha256": spec["path"], "copy_of": null, "key": null, "text": null,
    });
    let mut file = apply_defaults(spec, &defaults);
    for field in ["changed", "modified", "born"] {
        file[field] = convert_time(&file[field]);
    }
    file
}

fn build_process((pid, spec): (u32, &Value)) -> Value {
    let program = spec["command"].as_str().unwrap().split(' ').next();
    let defaults = json!({
        "pid": pid, "identity": format!("{pid}:1"), "parent": 1, "account": "deploy", "started": DEFAULT_SECOND,
        "program": program, "program_deleted": false, "command": null, "directory": "/", "client": null,
    });
    let mut process = apply_defaults(spec, &defaults);
    process["started"] = convert_time(&process["started"]);
    process
}

fn build_sockets(spec: &Value) -> Vec<Value> {
    let socket = apply_defaults(spec, &json!({"local": null, "peer": null, "pids": [], "count": 1}));
    vec![socket.clone(); socket["count"].as_u64().unwrap() as usize]
}

impl SurveySpec {
    pub fn build_survey(&self) -> Value {
        let default_accounts = [json!({"name": "root", "uid": 0}), json!({"name": "deploy", "uid": 1001})];
        let entries = self.entries.iter().map(build_entry).collect_vec();
        let entry_files = entries.iter().map(|entry| json!({"path": entry["path"], "born": -30.0 * DAY_SECONDS}));
        let files = self.files.iter().cloned().chain(entry_files).unique_by(|file| file["path"].to_string());
        json!({
            "sections": SECTIONS,
            "hostname": SURVEYED_HOST,
            "taken": get_time(10.0 * DAY_SECONDS),
            "access": {"account": "root"},
            "accounts": default_accounts.iter().chain(&self.accounts).map(build_account).collect_vec(),
            "entries": entries,
            "files": files.map(|file| build_file(&file)).collect_vec(),
            "processes": (100..).zip(&self.processes).map(build_process).collect_vec(),
            "sockets": self.sockets.iter().flat_map(build_sockets).collect_vec(),
            "sites": self.sites,
            "services": self.services,
            "mail_queue": self.mail_queue,
        })
    }
}
