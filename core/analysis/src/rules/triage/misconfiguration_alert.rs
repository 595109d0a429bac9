//! An alert of at least medium severity reports a misconfiguration.
//!
//! It shows no attack, so it becomes a recommendation.
//!
//! ATT&CK: no single technique.

use stair_types::Severity;
use stair_types::facts::{Activity, Threat};
use stair_types::format::{format_count, truncate_chars};

use crate::data::parameters;
use crate::facts::Facts;
use crate::findings::Findings;
use crate::graph::EventGroup;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "misconfiguration-alert",
    tactic: "triage",
    technique: None,
    summary: "An alert of at least medium severity reports a misconfiguration",
    phase: Phase::LogOnly(evaluate),
    order: 4,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    max_recommendations: usize,
});

fn evaluate(findings: &Findings, _: &Facts) -> Vec<Signal> {
    let is_finding = |event: &&EventGroup| {
        matches!(event.observation.activity, Activity::Alert { threat: Threat::Misconfiguration, .. })
            && event.observation.severity >= Severity::Medium
    };
    let mut events: Vec<_> = findings.graph.events.iter().filter(is_finding).collect();
    events.sort_by_key(|event| std::cmp::Reverse(event.observation.severity));
    let notes = events.iter().take(PARAMETERS.max_recommendations).map(|event| {
        format!(
            "Review this finding about a setting, which shows no attack: {}",
            truncate_chars(&event.format_label(), 160)
        )
    });
    let omitted_count = events.len().saturating_sub(PARAMETERS.max_recommendations);
    let omitted =
        (omitted_count > 0).then(|| format!("Review {} about settings.", format_count(omitted_count, "more finding")));
    notes.chain(omitted).map(Signal::recommend).collect()
}
