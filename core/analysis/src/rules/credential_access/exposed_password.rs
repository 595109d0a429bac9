//! The attacker read a file with an account's password.
//!
//! The password must be changed.
//!
//! ATT&CK: T1552.001.

use stair_types::NodeClass;

use crate::facts::Facts;
use crate::findings::Findings;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal, Subject};

const RULE: Rule = Rule {
    id: "exposed-password",
    tactic: "credential-access",
    technique: Some("T1552.001"),
    summary: "The attacker read a file with an account's password",
    phase: Phase::Conclusion(evaluate),
    order: 4,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts) -> Vec<Signal> {
    let signals = findings.exposed.passwords.iter().flat_map(|((host, name), rationale)| {
        let account = Subject::from_name(NodeClass::Account, Some(*host), name);
        [Signal::confirm(account.clone(), rationale.clone()), Signal::new(account, Claim::PasswordCompromised)]
    });
    signals.collect()
}
