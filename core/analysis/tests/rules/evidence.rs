//! Builds a ledger from the compact evidence of a rule case.

use std::sync::LazyLock;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Deserialize;
use serde_json::{Value, json};
use stair_intake::{Clock, Intake};
use stair_state::IncidentState;
use stair_types::facts::ParsedInput;
use stair_types::schema::EventPayload;
use stair_types::{AnalystAssertion, Event, IncidentId};

use crate::defaults::{DAY_SECONDS, SURVEYED_HOST, apply_defaults, get_time};
use crate::survey::SurveySpec;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EvidenceSpec {
    /// Syslog lines that were submitted as input: `TIME HOST PROGRAM: MESSAGE`.
    log: Vec<String>,
    /// As `log`, but fetched from the host.
    host_log: Vec<String>,
    /// The host's access log: `TIME CLIENT METHOD TARGET STATUS`.
    requests: Vec<String>,
    /// Other tools' detections, as intake would store them.
    alerts: Vec<Value>,
    survey: Option<SurveySpec>,
    /// What an analyst said.
    statements: Vec<AnalystAssertion>,
    /// What a model extracted from a report.
    entities: Vec<Value>,
    /// Keeps at most this many request targets of a behaviour, as the first digest format did.
    max_samples: Option<usize>,
}

/// Renders `lines` in order of time. `A..B` in place of a time repeats a line each second, with `{n}` counting from 0.
/// A line that starts with no number is passed on unchanged.
fn render_log(lines: &[String], format_line: fn(Timestamp, &str) -> String) -> String {
    let expand_line = |line: &String| -> Vec<(Option<Timestamp>, String)> {
        let (times, rest) = line.split_once(' ').unwrap();
        let (start, end) = times.split_once("..").map_or((times, None), |(start, end)| (start, Some(end)));
        let Ok(start) = start.parse::<i32>() else { return vec![(None, line.clone())] };
        let times = (start..end.map_or(start + 1, |end| end.parse().unwrap())).map(|second| get_time(second.into()));
        let render = |(index, time): (usize, _)| format_line(time, &rest.replace("{n}", &index.to_string()));
        times.enumerate().map(|repeat| (Some(repeat.1), render(repeat))).collect()
    };
    lines.iter().flat_map(expand_line).sorted_by_key(|(time, _)| *time).map(|(_, line)| line + "\n").collect()
}

fn format_syslog_line(time: Timestamp, rest: &str) -> String {
    format!("{time} {rest}")
}

fn format_access_line(time: Timestamp, rest: &str) -> String {
    let (client, method, target, status) = rest.split(' ').collect_tuple().expect("CLIENT METHOD TARGET STATUS");
    let time = time.strftime("%d/%b/%Y:%H:%M:%S +0000");
    format!(r#"{client} - - [{time}] "{method} {target} HTTP/1.1" {status} 512 "-" "Mozilla/5.0""#)
}

fn parse_log(text: &str) -> ParsedInput {
    static INTAKE: LazyLock<Intake> = LazyLock::new(|| Intake::new(tempfile::tempdir().unwrap().path()).unwrap());
    let clock = Clock { now: get_time(20.0 * DAY_SECONDS), zone: TimeZone::UTC, is_zone_known: false };
    let digest = INTAKE.read(&mut text.as_bytes(), &clock).unwrap();
    assert_eq!(digest.records.unreadable, 0, "unreadable lines in:\n{text}");
    digest
}

fn build_alert_digest(alerts: &[Value]) -> ParsedInput {
    let defaults = json!({
        "time": 0, "title": "Detection", "threat": null, "blocked": false, "severity": "high", "platform": "linux",
        "remote": null, "host": SURVEYED_HOST, "port": null, "account": null, "mentions": [],
    });
    let build_behaviour = |(index, alert): (usize, &Value)| {
        let mut what = apply_defaults(alert, &defaults);
        what["activity"] =
            json!({"is": "alert", "title": what["title"], "threat": what["threat"], "blocked": what["blocked"]});
        what["host"] = json!({"name": what["host"]});
        if !what["remote"].is_null() {
            what["remote"] = json!({"address": what["remote"]});
        }
        let second = get_time(what["time"].as_f64().unwrap()).as_second();
        serde_json::from_value(json!({"what": what, "count": 1, "sightings": [[index + 1, [second, 0], null]]}))
            .unwrap()
    };
    ParsedInput { behaviours: alerts.iter().enumerate().map(build_behaviour).collect(), ..ParsedInput::default() }
}

impl EvidenceSpec {
    pub fn build_ledger(&self) -> IncidentState {
        let (at, by) = (get_time(10.0 * DAY_SECONDS), json!({"name": "analyst", "via": "cli"}));
        let mut records = Vec::new();
        let mut add_evidence = |kind: &str, content: Value| {
            let evidence = json!({
                "sha256": format!("{:064}", records.len()), "name": kind, "kind": kind, "bytes": 1, "collected": at,
                "host": (kind != "input").then_some(SURVEYED_HOST), "by": by,
            });
            records.push(json!({"evidence_added": {"evidence": evidence, "content": content}}));
        };
        if !self.alerts.is_empty() {
            add_evidence("input", json!({"digest": build_alert_digest(&self.alerts)}));
        }
        let logs = [
            ("input", render_log(&self.log, format_syslog_line)),
            ("host_log", render_log(&self.host_log, format_syslog_line)),
            ("host_log", render_log(&self.requests, format_access_line)),
        ];
        for (kind, text) in logs.iter().filter(|(_, text)| !text.is_empty()) {
            let mut digest = parse_log(text);
            if let Some(max_samples) = self.max_samples {
                digest.behaviours.iter_mut().for_each(|behaviour| behaviour.samples.truncate(max_samples));
            }
            add_evidence(kind, json!({"digest": digest}));
        }
        if let Some(survey) = &self.survey {
            add_evidence("survey", json!({"survey": survey.build_survey()}));
        }
        if !self.entities.is_empty() {
            records.push(json!({"consulted": {"read": {"sha256": "0".repeat(64), "entities": self.entities}}}));
        }

        let mut ledger = IncidentState::new(IncidentId(1));
        for (cursor, record) in (1..).zip(records) {
            let event =
                json!({"cursor": cursor, "incident": ledger.id, "at": at, "by": by, "kind": "other", "text": ""});
            let event: Event = serde_json::from_value(event).unwrap();
            ledger.apply_event(event, serde_json::from_value::<EventPayload>(record).unwrap()).unwrap();
        }
        let cursor = ledger.get_revision() + 1;
        ledger.assertions.extend(self.statements.iter().map(|statement| (statement.clone(), cursor)));
        ledger
    }
}
