use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use stair_analysis::investigation::{Findings, investigate};
use stair_api::*;
use stair_config::{Config, Workspace};
use stair_intake::{Clock, Intake};
use stair_state::IncidentState;
use stair_types::facts::ParsedInput;
use stair_types::facts::survey::{Section, Survey};
use stair_types::schema::{EventPayload, EvidenceContent};
use strum::VariantArray;
use tempfile::TempDir;

use crate::support::build_actor;

pub const HOST_CONFIG: &str = "[hosts.web-1]\nvia = 'command'\ntarget = 'false'";
pub const ATTACKER: &str = "203.0.113.9";
pub const LEGITIMATE_SOURCE: &str = "192.0.2.1";
pub const KEY_FILE: &str = "/home/deploy/.ssh/authorized_keys";
pub const CRONTAB: &str = "/var/spool/cron/crontabs/deploy";
pub const DAY_SECONDS: i64 = 86_400;

/// `seconds` after the compromise of [`format_break_in`].
pub fn get_time(seconds: i64) -> Timestamp {
    "2026-03-02T10:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds)
}

pub fn format_line(host: &str, seconds: i64, message: &str) -> String {
    format!("{} {host} sshd[7]: {message}\n", get_time(seconds))
}

pub fn format_login(host: &str, seconds: i64, account: &str, source: &str) -> String {
    format_line(host, seconds, &format!("Accepted password for {account} from {source} port 4000 ssh2"))
}

pub fn format_failure(host: &str, seconds: i64, account: &str, source: &str) -> String {
    format_line(host, seconds, &format!("Failed password for {account} from {source} port 4000 ssh2"))
}

pub fn format_session(start: i64, end: i64, account: &str, source: &str) -> String {
    let logout = format!("pam_unix(sshd:session): session closed for user {account}");
    format_login("web-1", start, account, source) + &format_line("web-1", end, &logout)
}

pub fn format_brute_force() -> String {
    (-20..-10).map(|seconds| format_failure("web-1", seconds, "deploy", ATTACKER)).collect()
}

/// The attacker guesses the password of `deploy`, and is logged in from second 0 to second 60.
pub fn format_compromise() -> String {
    format_brute_force() + &format_session(0, 60, "deploy", ATTACKER)
}

pub fn format_sudo(seconds: i64, command: &str) -> String {
    format!("{} web-1 sudo[8]: deploy : TTY=pts/0 ; PWD=/tmp ; USER=root ; COMMAND={command}\n", get_time(seconds))
}

/// A file of `deploy`'s that was created 30 days before the compromise.
pub fn build_file(path: &str, changed_seconds: i64) -> Value {
    let changed = get_time(changed_seconds);
    json!({
        "path": path, "owner": "deploy", "mode": 0o600, "size": 30, "packaged": "no",
        "changed": changed, "modified": changed, "born": get_time(-30 * DAY_SECONDS),
    })
}

pub fn get_key_text(name: &str) -> String {
    format!("ssh-ed25519 AAAA{} {name}", name.repeat(40))
}

pub fn build_key(name: &str) -> Value {
    json!({"kind": "ssh_key", "path": KEY_FILE, "line": 1, "text": get_key_text(name), "account": "deploy", "value": name})
}

pub fn build_job(command: &str) -> Value {
    json!({"kind": "job", "path": CRONTAB, "line": 1, "text": format!("@daily {command}"), "account": "deploy", "value": command})
}

/// A whole survey of web-1, with the top-level fields of `overrides`.
pub fn build_survey(overrides: Value) -> Survey {
    let build_account = |name: &str, uid: u32| json!({"name": name, "uid": uid, "groups": [name], "home": format!("/home/{name}"), "shell": "/bin/sh", "password": "set", "in_backup": true});
    let mut survey = json!({
        "sections": Section::VARIANTS, "hostname": "web-1", "taken": get_time(10 * DAY_SECONDS), "access": {"account": "root"},
        "accounts": [build_account("root", 0), build_account("deploy", 1001)],
    });
    survey.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    serde_json::from_value(survey).unwrap()
}

pub fn parse_log(text: &str) -> ParsedInput {
    let clock = Clock { now: get_time(20 * DAY_SECONDS), zone: TimeZone::UTC, is_zone_known: false };
    Intake::new(TempDir::new().unwrap().path()).unwrap().read(&mut text.as_bytes(), &clock).unwrap()
}

/// A state that takes evidence directly, so that a test can also store what only earlier releases wrote.
pub struct Fixture {
    pub ledger: IncidentState,
    config: Config,
}

impl Fixture {
    pub fn new(config_text: &str) -> Self {
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("stair.toml"), config_text).unwrap();
        Self {
            ledger: IncidentState::new(IncidentId(1)),
            config: Workspace::discover(directory.path()).unwrap().config,
        }
    }

    pub fn add_evidence(mut self, kind: EvidenceKind, content: EvidenceContent) -> Self {
        let (cursor, at, by) =
            (self.ledger.evidence.len() as u64 + 1, get_time(10 * DAY_SECONDS), build_actor("first"));
        let host = (kind != EvidenceKind::Input).then(|| "web-1".to_owned());
        let (sha256, name) = (format!("{cursor:064}"), "auth.log".to_owned());
        let evidence = Evidence { sha256, name, kind, host, bytes: 1, collected: at, by: by.clone() };
        let (incident, text) = (IncidentId(1), String::new());
        let event = Event { cursor, incident, at, by, kind: EventKind::EvidenceAdded, subject: None, text };
        self.ledger.apply_event(event, EventPayload::EvidenceAdded { evidence, content }).unwrap();
        self
    }

    pub fn add_input(self, text: &str) -> Self {
        self.add_evidence(EvidenceKind::Input, EvidenceContent::Digest(parse_log(text)))
    }

    pub fn add_host_log(self, text: &str) -> Self {
        self.add_evidence(EvidenceKind::HostLog, EvidenceContent::Digest(parse_log(text)))
    }

    pub fn add_survey(self, overrides: Value) -> Self {
        self.add_evidence(EvidenceKind::Survey, EvidenceContent::Survey(Arc::new(build_survey(overrides))))
    }

    pub fn investigate(&self) -> Findings {
        investigate(&self.ledger, &self.config)
    }
}

/// `Observed` for a name that has no node.
pub fn get_disposition(findings: &Findings, name: &str) -> Disposition {
    findings
        .graph
        .iter_nodes()
        .find(|(_, node)| node.name == name)
        .map_or(Disposition::Observed, |(_, node)| node.disposition)
}

pub fn has_gap(findings: &Findings, text: &str) -> bool {
    findings.coverage_gaps.iter().any(|(_, gap)| gap.contains(text))
}
