//! A login uses a key or an account that the attacker added.
//!
//! Nobody else has that credential.
//!
//! ATT&CK: T1098.004.

use crate::facts::logins::SessionFacts;
use crate::findings::Findings;
use crate::rules::common::attribute_login;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "planted-credential-login",
    tactic: "persistence",
    technique: Some("T1098.004"),
    summary: "A login uses a key or an account that the attacker added",
    phase: Phase::Session(evaluate),
    order: 2,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, facts: &SessionFacts) -> Option<Signal> {
    let session = &findings.sessions[facts.index];
    if session.key.as_ref().is_some_and(|key| facts.planted_keys.contains(key)) {
        return Some(attribute_login(findings, facts.index, " with a key that the attacker planted"));
    }
    findings
        .is_planted_account(session.account)
        .then(|| attribute_login(findings, facts.index, ", an account that the attacker made"))
}
