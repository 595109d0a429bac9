//! A doubtful session remains undecided.
//!
//! Its source becomes suspected, or a recommendation if it must not be blocked.
//!
//! ATT&CK: T1078.

use stair_types::Disposition;

use crate::facts::Facts;
use crate::findings::Findings;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "doubtful-login",
    tactic: "initial-access",
    technique: Some("T1078"),
    summary: "A doubtful session remains undecided",
    phase: Phase::Conclusion(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts) -> Vec<Signal> {
    let mut signals = Vec::new();
    for session in findings.sessions.iter().filter(|session| !session.hostile) {
        let (Some(doubt), Some(source)) = (&session.suspicion, session.source) else { continue };
        let rationale = session.build_rationale(doubt.clone());
        if findings.graph[source].is_exempt_from_blocking() {
            if findings.graph[source].disposition != Disposition::Cleared {
                signals.push(Signal::recommend(format!("{doubt}. Ask its owner whether that was them.")));
            }
        } else {
            signals.push(Signal::suspect(source, rationale));
        }
    }

    signals
}
