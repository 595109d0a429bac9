//! An alert reports a compromised host, account or cloud resource.
//!
//! A survey of the host outweighs the alert, unless the sensor saw the host call out.
//!
//! ATT&CK: no single technique.

use stair_types::NodeClass;
use stair_types::facts::Threat;

use crate::data::parameters;
use crate::facts::alerts::Alert;
use crate::findings::Findings;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal};

const RULE: Rule = Rule {
    id: "alert-target",
    tactic: "execution",
    technique: None,
    summary: "An alert reports a compromised host, account or cloud resource",
    phase: Phase::Alert(evaluate),
    order: 3,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    malware_artifact_weight: f64,
    other_artifact_weight: f64,
});

fn evaluate(findings: &Findings, alert: &Alert) -> Vec<Signal> {
    let Some(target) = alert.get_target(&findings.graph) else { return Vec::new() };
    let is_seen_calling = alert.remote.is_some()
        && alert.threat.is_outbound()
        && matches!(alert.threat, Threat::Beacon | Threat::Exfiltration);
    let is_conclusive = alert.is_conclusive_for_target() && (!alert.is_surveyed || is_seen_calling);
    let mut signals = vec![
        Signal::new(target, Claim::Threat(alert.threat)),
        Signal::confirm_or_suspect(target, is_conclusive, &alert.rationale),
    ];
    let weight = match alert.threat {
        Threat::Malware | Threat::WebShell | Threat::Ransomware => PARAMETERS.malware_artifact_weight,
        _ => PARAMETERS.other_artifact_weight,
    };
    let artifacts = alert.list_mentions(&findings.graph, &[NodeClass::File, NodeClass::Process]);
    signals.extend(artifacts.map(|node| Signal::new(node, Claim::Alerted).with_weight(weight)));
    signals
}
