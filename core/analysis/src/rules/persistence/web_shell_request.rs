//! A client requests a script that the attacker planted.
//!
//! Only the attacker knows the script's path.
//!
//! ATT&CK: T1505.003.

use stair_types::format::truncate_chars;

use crate::facts::requests::RequestFacts;
use crate::findings::Findings;
use crate::rules::common::attribute_request;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "web-shell-request",
    tactic: "persistence",
    technique: Some("T1505.003"),
    summary: "A client requests a script that the attacker planted",
    phase: Phase::Request(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, facts: &RequestFacts) -> Vec<Signal> {
    let Some(script) = facts.script else { return Vec::new() };
    let mut signals = attribute_request(
        findings,
        facts,
        &format!("used the attacker's script {}", truncate_chars(facts.request.path, 100)),
    );
    signals.push(Signal::link(facts.source, script, "used", RULE.technique));
    signals
}
