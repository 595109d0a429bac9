//! The host's log lacks a malicious login that an alert shows.
//!
//! Erasing it requires root, and earlier logins may be missing too.
//!
//! ATT&CK: T1070.002.

use foldhash::HashSet;
use stair_types::facts::Activity;

use crate::facts::Facts;
use crate::findings::Findings;
use crate::findings::access_window::{AccessLevel, AccessWindow};
use crate::findings::host_evidence::HostEvidence;
use crate::rules::common::report_edited_log;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal};

const RULE: Rule = Rule {
    id: "erased-login",
    tactic: "defense-evasion",
    technique: Some("T1070.002"),
    summary: "The host's log lacks a malicious login that an alert shows",
    phase: Phase::Escalation(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts, host_evidence: &HostEvidence) -> Vec<Signal> {
    let graph = &findings.graph;
    let is_authentication = |activity: &Activity| {
        matches!(activity, Activity::Login { .. } | Activity::LoginFailed { .. } | Activity::Elevated { .. })
    };
    let logged = graph.events.iter().filter(|event| {
        event.is_from_host_log
            && event.host == Some(host_evidence.host)
            && is_authentication(&event.observation.activity)
    });
    let Some(log_start) = logged.filter_map(|event| event.get_first_time()).min() else { return Vec::new() };
    let first_survey = host_evidence.get_first_survey();
    let erased = findings.sessions.iter().filter(|session| {
        session.hostile
            && session.host == Some(host_evidence.host)
            && !graph.events[session.event_index].is_from_host_log
            && graph.events[session.event_index].first_seen_cursor < first_survey.cursor
            && session.sighted.time.is_some_and(|time| log_start < time && time < first_survey.survey.taken)
    });
    let accounts: HashSet<_> = erased.map(|session| session.account).collect();
    let attacker_owned = findings
        .list_host_windows(host_evidence.host)
        .filter(|window| accounts.contains(&window.through) && window.level >= AccessLevel::OpenSession);
    let as_root: Vec<_> = attacker_owned
        .map(|window| AccessWindow { account: Some("root".into()), level: AccessLevel::Unlogged, ..window.clone() })
        .collect();
    if as_root.is_empty() {
        return Vec::new();
    }
    let mut signals = Vec::new();
    let host = &findings.graph[host_evidence.host].name;
    signals.push(Signal::recommend(format!("The log of {host} lacks a login that an alert shows, so it was probably edited. Compare it with your log server's copy.")));
    signals.extend(report_edited_log(findings, host_evidence.host));
    signals.push(Signal::new(host_evidence.host, Claim::AccessWindows(as_root)));

    signals
}
