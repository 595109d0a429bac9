//! An attacked Postfix relays for public networks.
//!
//! A narrower network may be a partner's, so it becomes a recommendation.
//!
//! ATT&CK: T1496.

use itertools::Itertools;
use stair_types::NodeClass;

use crate::facts::Facts;
use crate::facts::postfix::{parse_network, partition_relay_networks};
use crate::facts::services::find_mail_attack;
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::findings::misconfiguration::Remediation;
use crate::rules::{Phase, Rule};
use crate::signal::{Signal, Subject};

const RULE: Rule = Rule {
    id: "open-mail-relay",
    tactic: "impact",
    technique: Some("T1496"),
    summary: "An attacked Postfix relays for public networks",
    phase: Phase::Hardening(evaluate),
    order: 1,
};
inventory::submit!(RULE);

const LOOPBACK_NETWORKS: &str = "127.0.0.0/8 [::1]/128";

fn evaluate(findings: &Findings, _: &Facts, host_evidence: &HostEvidence) -> Vec<Signal> {
    let Some(rationale) = find_mail_attack(findings, host_evidence) else { return Vec::new() };
    let mut signals = Vec::new();
    let (open, own) = partition_relay_networks(host_evidence);
    // A narrower network may be a partner's or a branch's, so a person decides.
    let sources = findings.list_malicious_events(host_evidence.host).filter_map(|event| event.remote);
    let attackers = sources.filter(|source| findings.is_attacker(Some(*source)));
    let addresses = attackers.flat_map(|source| findings.graph[source].addresses.clone()).collect_vec();
    for network in own.iter().filter_map(|text| parse_network(text)) {
        if let Some(address) = addresses.iter().find(|address| network.contains(*address)) {
            let host = &findings.graph[host_evidence.host].name;
            signals.push(Signal::recommend(format!(
                "{host} relays mail for {network}, which holds the attacker's {address}. Narrow mynetworks."
            )));
        }
    }
    let is_table = |text: &&&str| text.starts_with('/') || text.contains(":/");
    for table in own.iter().filter(is_table) {
        let host = &findings.graph[host_evidence.host].name;
        let text = format!("On {host}, mynetworks names {table}, which was not read, so the relay may be open.");
        signals.push(Signal::report_gap(Some(host_evidence.host), text));
    }
    if !open.is_empty() {
        let value = if own.is_empty() { LOOPBACK_NETWORKS.into() } else { own.join(" ") };
        let remedy = Remediation::SetOption { service: "postfix", option: "mynetworks", value, urgent: true };
        let service = Subject::from_name(NodeClass::Service, Some(host_evidence.host), "postfix");
        signals.push(Signal::report_misconfiguration(host_evidence.host, service, rationale, remedy));
    }

    signals
}
