//! A model extracted an entity from a report in prose.
//!
//! Model output is untrusted, so it can only make an entity suspected.
//!
//! ATT&CK: no single technique.

use stair_types::facts::Machine;
use stair_types::schema::{EntityKind, ExtractedEntity};
use stair_types::{EvidenceRef, NodeClass, Rationale};

use crate::findings::Findings;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal, Subject};

const RULE: Rule = Rule {
    id: "model-extracted-entity",
    tactic: "triage",
    technique: None,
    summary: "A model extracted an entity from a report in prose",
    phase: Phase::Report(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, sha256: &str, entities: &[ExtractedEntity]) -> Vec<Signal> {
    let mut signals = Vec::new();
    let graph = &findings.graph;
    let mut host: Option<Subject> = None;
    let (hosts, others): (Vec<_>, Vec<_>) = entities.iter().partition(|it| it.kind == EntityKind::AffectedHost);
    for ExtractedEntity { kind, name, line } in hosts.into_iter().chain(others) {
        let address = name.parse().ok();
        let machine = Machine { name: address.is_none().then(|| name.clone()), address };
        let known = address.map_or_else(|| graph.find_host(name), |address| graph.find_address(address));
        let subject = match kind {
            // Calling an attacker one of our hosts would shield it from blocks.
            EntityKind::AffectedHost if known.is_some_and(|known| !graph[known].is_internal_asset()) => continue,
            EntityKind::AffectedHost => Subject::OwnMachine(Box::new(machine)),
            EntityKind::AttackerAddress | EntityKind::AttackerDomain => Subject::OtherMachine(Box::new(machine)),
            EntityKind::AffectedAccount => Subject::from_name(NodeClass::Account, host.clone(), name),
            EntityKind::SuspiciousFile => Subject::from_name(NodeClass::File, host.clone(), name),
        };
        host = host.or((*kind == EntityKind::AffectedHost).then(|| subject.clone()));
        let evidence = vec![EvidenceRef { sha256: sha256.into(), line: *line }];
        let text = format!("A report names {name}, and the model reads it as involved");
        signals.push(Signal::new(subject, Claim::Mentioned).with_rationale(Rationale::new(text, evidence)));
    }

    signals
}
