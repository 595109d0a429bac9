//! The attacker's command rewrites or deletes the authentication log.
//!
//! The first known entry may then not be the first.
//!
//! ATT&CK: T1070.002.

use std::sync::LazyLock;

use regex::Regex;
use stair_types::facts::Activity;

use crate::data::parameters;
use crate::facts::Facts;
use crate::facts::signatures::compile_pattern;
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::rules::common::report_edited_log;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "log-tampering",
    tactic: "defense-evasion",
    technique: Some("T1070.002"),
    summary: "The attacker's command rewrites or deletes the authentication log",
    phase: Phase::Escalation(evaluate),
    order: 2,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    pattern: String,
});

fn evaluate(findings: &Findings, _: &Facts, host_evidence: &HostEvidence) -> Vec<Signal> {
    static LOG_EDIT: LazyLock<Regex> = LazyLock::new(|| compile_pattern(&PARAMETERS.pattern));
    let is_edited = findings.list_malicious_events(host_evidence.host).any(|event| {
        matches!(&event.observation.activity, Activity::Elevated { command, allowed: true, .. } if LOG_EDIT.is_match(command))
    });
    if is_edited { report_edited_log(findings, host_evidence.host).into() } else { Vec::new() }
}
