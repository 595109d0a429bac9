//! An alert names a remote party.
//!
//! The party is the subject of some threats. Other alerts may only mention it, which makes it suspected.
//!
//! ATT&CK: T1190.

use stair_types::Severity;
use stair_types::facts::{Threat, is_internal};

use crate::facts::alerts::Alert;
use crate::findings::Findings;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal};

const RULE: Rule = Rule {
    id: "alert-source",
    tactic: "initial-access",
    technique: Some("T1190"),
    summary: "An alert names a remote party",
    phase: Phase::Alert(evaluate),
    order: 2,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, alert: &Alert) -> Vec<Signal> {
    let Some(remote) = alert.remote else { return Vec::new() };
    let mut signals = Vec::new();
    let node = &findings.graph[remote];
    let is_internal_host =
        alert.threat == Threat::LateralMovement && node.addresses.iter().all(|address| is_internal(*address));
    if is_internal_host {
        signals.push(Signal::new(remote, Claim::InternalHost));
    }
    // Of these the other party is the subject. Other alerts may only mention it.
    let is_subject =
        matches!(alert.threat, Threat::PasswordGuessing | Threat::Exploit | Threat::DenialOfService | Threat::WebShell);
    if is_internal_host || node.is_internal_asset() {
        signals.push(Signal::new(remote, Claim::Threat(alert.threat)));
        let is_conclusive = alert.severity >= Severity::High && alert.threat != Threat::Other;
        signals.push(Signal::confirm_or_suspect(remote, is_conclusive, &alert.rationale));
    } else if is_subject || alert.is_conclusive() || alert.is_surveyed {
        signals.push(Signal::attribute_attack(remote, alert.rationale.clone()));
    } else if !node.relay {
        signals.push(Signal::suspect(remote, alert.rationale.clone()));
    }

    signals
}
