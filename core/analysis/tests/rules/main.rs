//! Runs the cases in `cases/RULE_ID.toml`. Every registered rule needs a `[[fires]]` case and a `[[near_miss]]` case.
//!
//! A case is the merge of the tables of `scenarios.toml` that `include` names, the file's top-level keys and its own
//! keys: arrays are concatenated and other values are replaced. [`Case`] and [`EvidenceSpec`] list the keys.

mod defaults;
mod evidence;
mod survey;

use std::collections::BTreeSet;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value};
use stair_analysis::graph::NodeIndex;
use stair_analysis::investigation::{AppliedSignal, Findings, SignalSubject, investigate};
use stair_analysis::rules::list_rules;
use stair_types::Disposition;

use crate::defaults::DEFAULT_CONFIG;
use crate::evidence::EvidenceSpec;

const CASE_KEYS: [&str; 5] = ["name", "subject", "verdict", "message", "config"];

#[derive(Debug, Deserialize)]
struct Case {
    /// The id or name of a node.
    subject: String,
    /// The state of `subject`. One that has no node is `observed`.
    verdict: Disposition,
    /// Part of a reason of `subject`, a remark or a coverage gap. It must be present only if the rule fires.
    message: Option<String>,
    /// Replaces the default stair.toml.
    config: Option<String>,
}

fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rules").join(name)
}

fn read_toml(path: &Path) -> Map<String, Value> {
    let text = std::fs::read_to_string(path).unwrap();
    toml::from_str(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn merge_tables(target: &mut Map<String, Value>, source: &Map<String, Value>) {
    for (key, value) in source {
        match (target.get_mut(key), value) {
            (Some(Value::Object(table)), Value::Object(other)) => merge_tables(table, other),
            (Some(Value::Array(items)), Value::Array(other)) => items.extend_from_slice(other),
            _ => drop(target.insert(key.clone(), value.clone())),
        }
    }
}

fn parse_case(shared: &Map<String, Value>, own: &Value, scenarios: &Map<String, Value>) -> (Case, EvidenceSpec) {
    let mut keys = shared.clone();
    merge_tables(&mut keys, own.as_object().unwrap());
    let mut table = Map::new();
    for name in keys.remove("include").iter().flat_map(|names| names.as_array().unwrap()) {
        merge_tables(&mut table, scenarios[name.as_str().unwrap()].as_object().unwrap());
    }
    merge_tables(&mut table, &keys);
    let (case, evidence) = table.into_iter().partition(|(key, _)| CASE_KEYS.contains(&key.as_str()));
    (serde_json::from_value(Value::Object(case)).unwrap(), serde_json::from_value(Value::Object(evidence)).unwrap())
}

/// Whether `subject` is the signal's node, or a party to its session or event. A signal about the incident fits any.
fn is_about(findings: &Findings, signal: &AppliedSignal, subject: Option<NodeIndex>) -> bool {
    let parties = match signal.subject {
        SignalSubject::Incident => return true,
        SignalSubject::Node(node) => [Some(node), None, None],
        SignalSubject::Session(index) => {
            let session = &findings.sessions[index];
            [session.source, session.host, Some(session.account)]
        }
        SignalSubject::Event(index) => {
            let event = &findings.graph.events[index];
            [event.remote, event.host, event.account]
        }
    };
    subject.is_some() && parties.contains(&subject)
}

fn assert_case(rule_id: &str, expects_signal: bool, case: &Case, evidence: &EvidenceSpec) {
    let config = toml::from_str(case.config.as_deref().unwrap_or(DEFAULT_CONFIG)).unwrap();
    let findings = investigate(&evidence.build_ledger(), &config);
    let matches = findings.graph.iter_nodes().filter(|(_, node)| node.id == case.subject || node.name == case.subject);
    let subject = matches.at_most_one().unwrap_or_else(|_| panic!("several nodes match {:?}", case.subject));

    let reasons = subject.iter().flat_map(|(_, node)| &node.rationales).map(|reason| &reason.text);
    let messages = reasons
        .chain(&findings.recommendations)
        .chain(findings.coverage_gaps.iter().map(|(_, text)| text))
        .collect_vec();
    let verdict = subject.map_or(Disposition::Observed, |(_, node)| node.disposition);
    assert_eq!(verdict, case.verdict, "verdict of {:?}, with messages {messages:#?}", case.subject);
    if let Some(expected) = &case.message {
        let is_present = messages.iter().any(|message| message.contains(expected));
        assert_eq!(is_present, expects_signal, "presence of {expected:?} in {messages:#?}");
    }
    let signals = findings.get_signals().iter().filter(|signal| signal.rule_id == rule_id).collect_vec();
    let has_signal = signals.iter().any(|signal| is_about(&findings, signal, subject.map(|(index, _)| index)));
    assert_eq!(has_signal, expects_signal, "presence of a signal about {:?} in {signals:#?}", case.subject);
}

#[test]
fn every_rule_fires_on_its_cases_and_not_on_its_near_misses() {
    let scenarios = read_toml(&get_fixture_path("scenarios.toml"));
    let mut failures = Vec::new();
    let mut tested_ids = BTreeSet::new();
    for path in get_fixture_path("cases").read_dir().unwrap().map(|entry| entry.unwrap().path()).sorted() {
        let rule_id = path.file_stem().unwrap().to_str().unwrap();
        let mut shared = read_toml(&path);
        let kinds = ["fires", "near_miss"].map(|kind| (kind, shared.remove(kind)));
        for (kind, cases) in kinds {
            let cases = cases.as_ref().and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
            if cases.is_empty() {
                failures.push(format!("{rule_id}: no [[{kind}]] case"));
            }
            for own in cases {
                let result = catch_unwind(|| {
                    let (case, evidence) = parse_case(&shared, own, &scenarios);
                    assert_case(rule_id, kind == "fires", &case, &evidence);
                });
                if result.is_err() {
                    failures.push(format!("{rule_id}: [[{kind}]] {} failed", own["name"]));
                    eprintln!("in {}", failures.last().unwrap());
                }
            }
        }
        tested_ids.insert(rule_id.to_owned());
    }
    let registered_ids: BTreeSet<_> = list_rules().iter().map(|rule| rule.id.to_owned()).collect();
    failures.extend(registered_ids.difference(&tested_ids).map(|id| format!("{id}: cases/{id}.toml is missing")));
    failures.extend(tested_ids.difference(&registered_ids).map(|id| format!("{id}: no rule has this id")));
    assert!(failures.is_empty(), "{failures:#?}");
}
