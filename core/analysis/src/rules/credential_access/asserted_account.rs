//! An analyst declares hostile an account that the attacker did not create.
//!
//! Its password must be changed.
//!
//! ATT&CK: T1078.

use stair_types::NodeClass;

use crate::facts::Facts;
use crate::findings::Findings;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal};

const RULE: Rule = Rule {
    id: "asserted-account",
    tactic: "credential-access",
    technique: Some("T1078"),
    summary: "An analyst declares hostile an account that the attacker did not create",
    phase: Phase::Conclusion(evaluate),
    order: 6,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts) -> Vec<Signal> {
    let accounts = findings.graph.iter_nodes().filter(|(index, node)| {
        node.class == NodeClass::Account
            && node.asserted_hostile == Some(true)
            && !findings.artifacts.contains_key(index)
    });
    accounts
        .map(|(index, _)| {
            Signal::new(index, Claim::PasswordCompromised)
                .with_reason("The account is compromised, so its password must be changed")
        })
        .collect()
}
