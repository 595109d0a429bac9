//! A planted file belongs to a user's account, and no login explains it.
//!
//! It came through a service whose logins Stair cannot read, such as FTP.
//!
//! ATT&CK: T1078.

use stair_types::facts::survey::Password;
use stair_types::{NodeClass, Rationale};

use crate::facts::Facts;
use crate::findings::Findings;
use crate::findings::access_window::AccessLevel;
use crate::findings::artifacts::ArtifactKind;
use crate::findings::host_evidence::HostEvidence;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal, Subject};

const RULE: Rule = Rule {
    id: "unlogged-account-use",
    tactic: "initial-access",
    technique: Some("T1078"),
    summary: "A planted file belongs to a user's account, and no login explains it",
    phase: Phase::Audit(evaluate),
    order: 4,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts, host_evidence: &HostEvidence) -> Vec<Signal> {
    let mut signals = Vec::new();
    let files = findings
        .list_host_artifacts(host_evidence.host)
        .filter(|(_, trace)| matches!(trace.kind, ArtifactKind::File { .. }));
    let unexplained = files.filter(|(_, trace)| {
        let has_password = host_evidence
            .accounts
            .get(trace.owner.as_str())
            .is_some_and(|account| account.item.password == Password::Set && account.item.uid != 0);
        let had_access = |time| {
            findings.list_host_windows(host_evidence.host).any(|window| {
                window.level > AccessLevel::PostCompromise && window.from <= time && window.acts_as(&trace.owner)
            })
        };
        has_password && trace.time.is_some_and(|time| !had_access(time))
    });
    for (file, owner) in unexplained.map(|(file, trace)| (file, &trace.owner)) {
        let account = Subject::from_name(NodeClass::Account, Some(host_evidence.host), owner);
        let text = format!("{} was written as {owner}, and no login explains that", findings.graph[file].name);
        signals.push(Signal::confirm(account.clone(), Rationale::new(text, findings.graph[file].evidence.clone())));
        signals.push(Signal::link(account.clone(), file, "wrote", Some("T1078")));
        signals.push(Signal::new(account, Claim::PasswordCompromised));
    }

    signals
}
