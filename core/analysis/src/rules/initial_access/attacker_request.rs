//! Any other request comes from a confirmed attacker.
//!
//! It must not count as legitimate use of the page.
//!
//! ATT&CK: no single technique.

use crate::facts::requests::RequestFacts;
use crate::findings::Findings;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "attacker-request",
    tactic: "initial-access",
    technique: None,
    summary: "Any other request comes from a confirmed attacker",
    phase: Phase::Request(evaluate),
    order: 5,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, facts: &RequestFacts) -> Vec<Signal> {
    let is_attacker = findings.is_attacker(Some(facts.source)) && !findings.graph[facts.source].trusted;
    Vec::from_iter(is_attacker.then(|| Signal::confirm_event(facts.request.index)))
}
