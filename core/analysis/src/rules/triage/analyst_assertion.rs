//! An analyst declares an entity hostile or legitimate.
//!
//! The graph applies the assertion before any rule runs, and no evidence overrides it.
//!
//! ATT&CK: no single technique.

use crate::facts::Facts;
use crate::findings::Findings;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal};

const RULE: Rule = Rule {
    id: "analyst-assertion",
    tactic: "triage",
    technique: None,
    summary: "An analyst declares an entity hostile or legitimate",
    phase: Phase::Assertion(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts) -> Vec<Signal> {
    let signals = findings.graph.iter_nodes().filter_map(|(index, node)| {
        let weight = if node.asserted_hostile? { 1.0 } else { 0.0 };
        Some(Signal::new(index, Claim::Asserted).with_rationale(node.rationales.first()?.clone()).with_weight(weight))
    });
    signals.collect()
}
