//! An actionable alert marks its event as malicious, and records an attempt against its target.
//!
//! An attempt from another machine says nothing yet about the state of its target.
//!
//! ATT&CK: no single technique.

use stair_types::facts::Threat;

use crate::facts::alerts::Alert;
use crate::findings::Findings;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal, Subject};

const RULE: Rule = Rule {
    id: "sensor-alert",
    tactic: "triage",
    technique: None,
    summary: "An actionable alert marks its event as malicious, and records an attempt against its target",
    phase: Phase::Alert(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(_: &Findings, alert: &Alert) -> Vec<Signal> {
    let mut signals = vec![Signal::confirm_event(alert.index)];
    let is_delivered = !alert.blocked || alert.threat == Threat::DenialOfService;
    if let Some(host) = alert.host.filter(|_| alert.is_attempt() && is_delivered) {
        signals.push(Signal::new(Subject::Event(alert.index), Claim::Attempt { host, threat: alert.threat }));
    }
    signals
}
