//! The attacker used sudo as the web server's account.
//!
//! A person keeps their sudo rights after a recovery, but a web server does not.
//!
//! ATT&CK: T1548.003.

use stair_types::facts::Activity;
use stair_types::facts::survey::PersistenceKind;

use crate::facts::Facts;
use crate::facts::entries::identify_entry;
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::findings::misconfiguration::Remediation;
use crate::rules::{Phase, Rule};
use crate::signal::{Signal, Subject};

const RULE: Rule = Rule {
    id: "abused-sudo-rule",
    tactic: "privilege-escalation",
    technique: Some("T1548.003"),
    summary: "The attacker used sudo as the web server's account",
    phase: Phase::Audit(evaluate),
    order: 2,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts, host_evidence: &HostEvidence) -> Vec<Signal> {
    let mut signals = Vec::new();
    let elevations = findings.list_malicious_events(host_evidence.host).filter(|event| {
        matches!(event.observation.activity, Activity::Elevated { allowed: true, .. })
            && host_evidence.is_web_account(event.get_account_name())
    });
    for event in elevations {
        let account = event.get_account_name();
        let entries = host_evidence.entries.values().map(|seen| seen.item);
        for rule in
            entries.filter(|entry| entry.kind == PersistenceKind::SudoRule && entry.account.as_deref() == Some(account))
        {
            let (class, key, _) = identify_entry(rule);
            let node = findings.graph.find_artifact(class, Some(host_evidence.host), &key);
            if findings.list_confirmed_artifacts().all(|(planted, _)| Some(planted) != node) {
                let rationale = event.build_rationale(format!("{account} {}", event.format_label()));
                let subject = Subject::from_entry(host_evidence.host, rule);
                signals.push(Signal::report_misconfiguration(
                    host_evidence.host,
                    subject,
                    rationale,
                    Remediation::RevokeRule(rule.clone()),
                ));
            }
        }
    }

    signals
}
