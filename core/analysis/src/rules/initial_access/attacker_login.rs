//! A login comes from a confirmed attacker's address.
//!
//! The attacker holds that credential.
//!
//! ATT&CK: T1078.

use crate::facts::logins::SessionFacts;
use crate::findings::Findings;
use crate::rules::common::attribute_login;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "attacker-login",
    tactic: "initial-access",
    technique: Some("T1078"),
    summary: "A login comes from a confirmed attacker's address",
    phase: Phase::Session(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, facts: &SessionFacts) -> Option<Signal> {
    let is_attacker = findings.is_attacker(findings.sessions[facts.index].source);
    is_attacker.then(|| attribute_login(findings, facts.index, ", and is the attacker's address"))
}
