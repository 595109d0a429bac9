//! The attacker used or could read an SSH private key.
//!
//! It must be revoked on every host that accepts it.
//!
//! ATT&CK: T1552.004.

use itertools::Itertools;
use stair_types::Rationale;
use stair_types::facts::survey::PersistenceKind;

use crate::facts::Facts;
use crate::facts::entries::identify_entry;
use crate::findings::Findings;
use crate::findings::artifacts::{Artifact, ArtifactKind};
use crate::findings::host_evidence::HostEvidence;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal, Subject};

const RULE: Rule = Rule {
    id: "exposed-key",
    tactic: "credential-access",
    technique: Some("T1552.004"),
    summary: "The attacker used or could read an SSH private key",
    phase: Phase::Conclusion(evaluate),
    order: 3,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, &Facts { hosts, .. }: &Facts) -> Vec<Signal> {
    findings
        .exposed
        .keys
        .iter()
        .flat_map(|(fingerprint, rationale)| revoke_key(findings, hosts, fingerprint, rationale))
        .collect()
}

fn revoke_key(findings: &Findings, hosts: &[HostEvidence], fingerprint: &str, rationale: &Rationale) -> Vec<Signal> {
    let mut signals = Vec::new();
    let grants =
        hosts.iter().flat_map(|host_evidence| host_evidence.entries.values().map(move |seen| (host_evidence, seen)));
    let grants = grants
        .filter(|(_, seen)| seen.item.kind == PersistenceKind::SshKey && seen.item.value == fingerprint)
        .collect_vec();
    if grants.is_empty() {
        signals.push(Signal::recommend(format!("{}. Revoke it wherever it is accepted.", rationale.text)));
    }
    for (host_evidence, seen) in grants {
        if seen.first.survey.access.key.as_deref() == Some(fingerprint) {
            signals.push(Signal::recommend(format!("{}. That is Stair's own key: replace it.", rationale.text)));
            continue;
        }
        let (class, key, _) = identify_entry(seen.item);
        let (id, subject) = (
            findings.graph.format_artifact_id(class, Some(host_evidence.host), &key),
            Subject::from_entry(host_evidence.host, seen.item),
        );
        let is_confirmed = findings.graph.find_node(&id).is_some_and(|node| findings.graph[node].is_confirmed());
        if is_confirmed || findings.graph.get_assertion(&id).is_some() {
            signals.push(Signal::new(subject, Claim::Observed));
        } else {
            let trace = Artifact::new(host_evidence, seen, ArtifactKind::ExposedKey(seen.item.clone()), None, "");
            signals.extend([
                Signal::confirm(subject.clone(), rationale.clone()),
                Signal { citations: vec![seen.get_citation()], ..Signal::new(subject.clone(), Claim::Cited) },
                Signal::link(subject.clone(), host_evidence.host, "opens", RULE.technique),
                Signal::new(subject, Claim::Artifact(Box::new(trace))),
            ]);
            let (holder, host) =
                (seen.item.account.as_deref().unwrap_or_default(), &findings.graph[host_evidence.host].name);
            signals
                .push(Signal::recommend(format!("Give {holder} on {host} a new SSH key in place of {fingerprint}.")));
        }
    }

    signals
}
