//! The attacker reached an internal service.
//!
//! Its port must be closed to all but its clients.
//!
//! ATT&CK: T1190.

use std::net::IpAddr;

use itertools::Itertools;
use stair_config::Config;
use stair_types::NodeClass;

use crate::facts::Facts;
use crate::facts::services::{ExposedService, list_exposed_services};
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::findings::misconfiguration::Remediation;
use crate::rules::{Phase, Rule};
use crate::signal::{Signal, Subject};

const RULE: Rule = Rule {
    id: "exposed-service",
    tactic: "initial-access",
    technique: Some("T1190"),
    summary: "The attacker reached an internal service",
    phase: Phase::Hardening(evaluate),
    order: 3,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, &Facts { config, .. }: &Facts, host_evidence: &HostEvidence) -> Vec<Signal> {
    let signals =
        list_exposed_services(findings, host_evidence).into_iter().map(|ExposedService { port, name, attack }| {
            let remedy = Remediation::RestrictPort {
                port,
                clients: list_legitimate_clients(findings, host_evidence, port, config),
            };
            Signal::report_misconfiguration(
                host_evidence.host,
                Subject::from_name(NodeClass::Service, Some(host_evidence.host), &name),
                attack,
                remedy,
            )
        });
    signals.collect()
}

fn list_legitimate_clients(
    findings: &Findings,
    host_evidence: &HostEvidence,
    port: u16,
    config: &Config,
) -> Vec<IpAddr> {
    let graph = &findings.graph;
    let sockets = host_evidence.surveys.iter().flat_map(|surveyed| &surveyed.survey.sockets);
    let connected = sockets
        .filter(|socket| socket.local.port() == port)
        .filter_map(|socket| Some(socket.peer?.ip().to_canonical()));
    let events = graph.events.iter().filter(|event| {
        event.host == Some(host_evidence.host) && event.observation.port == Some(port) && !event.is_suspicious()
    });
    let logged = events.filter_map(|event| graph[event.remote?].addresses.first().copied());
    let ours = config.hosts.values().flat_map(|host| host.addresses.iter().copied());
    let is_benign = |address: &IpAddr| !address.is_loopback() && !findings.is_attacker(graph.find_address(*address));
    ours.chain(connected).chain(logged).filter(is_benign).sorted().dedup().collect()
}
