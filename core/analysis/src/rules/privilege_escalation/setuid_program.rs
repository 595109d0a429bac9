//! A host on which the attacker ran commands has an unusual setuid root program.
//!
//! It is a way back to root. An unknown program becomes a coverage gap.
//!
//! ATT&CK: T1548.001.

use stair_types::facts::survey::{File, PackageStatus};
use stair_types::{Disposition, NodeClass, Rationale};

use crate::data::SCALE;
use crate::facts::Facts;
use crate::facts::setuid::{grants_root, is_expected_setuid, is_setuid_root};
use crate::facts::temporal_attribution::HostChange;
use crate::findings::Findings;
use crate::findings::access_window::AccessLevel;
use crate::findings::host_evidence::HostEvidence;
use crate::findings::misconfiguration::Remediation;
use crate::rules::{Phase, Rule};
use crate::signal::{Signal, Subject};

const RULE: Rule = Rule {
    id: "setuid-program",
    tactic: "privilege-escalation",
    technique: Some("T1548.001"),
    summary: "A host on which the attacker ran commands has an unusual setuid root program",
    phase: Phase::Audit(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts, host_evidence: &HostEvidence) -> Vec<Signal> {
    if findings.list_host_windows(host_evidence.host).all(|window| window.level < AccessLevel::Command) {
        return Vec::new();
    }
    let mut signals = Vec::new();
    let host = findings.graph[host_evidence.host].name.clone();
    for seen in host_evidence.files.values().filter(|seen| is_setuid_root(seen.item)) {
        let (file, path) = (seen.item, &seen.item.path);
        let text = if grants_root(file) {
            format!("{path} on {host} is setuid root, which gives root to any account")
        } else if let Some(when) = explain_setuid_change(findings, host_evidence, file) {
            format!("{path} on {host} {when}")
        } else {
            let node = findings
                .graph
                .find_artifact(NodeClass::File, Some(host_evidence.host), path)
                .map(|node| &findings.graph[node]);
            let is_judged =
                node.is_some_and(|node| node.disposition >= Disposition::Suspected || node.is_asserted_benign());
            if !is_judged && !is_expected_setuid(path) {
                let text =
                    format!("On {host}, {path} is setuid root, and it is unknown whether it gives its caller root.");
                signals.push(Signal::report_gap(Some(host_evidence.host), text));
            }
            continue;
        };
        if file.packaged != PackageStatus::No {
            let (rationale, remedy) =
                (Rationale::new(text, vec![seen.get_citation()]), Remediation::RemoveSetuid { path: path.clone() });
            let program = Subject::from_name(NodeClass::File, Some(host_evidence.host), path);
            signals.push(Signal::report_misconfiguration(host_evidence.host, program, rationale, remedy));
        } else if findings.list_planted_files(host_evidence).iter().all(|(_, planted)| planted.path != *path) {
            signals.push(Signal::recommend(format!("{text}. Remove it if nobody needs it.")));
        }
    }

    signals
}

/// Any program of a package will do as a way back to root, if the attacker can give it the bit themselves.
fn explain_setuid_change(findings: &Findings, host_evidence: &HostEvidence, file: &File) -> Option<String> {
    if file.packaged != PackageStatus::Intact || is_expected_setuid(&file.path) {
        return None;
    }
    let score = findings.score_timing(host_evidence.host, HostChange::from_file(file, "became setuid root"));
    (score.get_probability() >= SCALE.confirmed).then(|| score.reasons.join("; "))
}
