//! Hardening goals: remediation of the initial access vector and of exploited misconfigurations.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::json;
use stair_analysis::investigation::{ArtifactKind, Misconfiguration, Remediation};
use stair_types::facts::Shape;
use stair_types::goals::{Goal, Phase};

use super::common::{build_account_goal, build_entry_argument, list_compromised_accounts};
use crate::objectives::context::IncidentContext;
use crate::objectives::remediation_goal::RemediationGoal;

pub fn add_hardening_goals(case: IncidentContext, remediations: &mut Vec<RemediationGoal>) {
    let (findings, graph) = (case.findings, &case.findings.graph);
    let passwords =
        list_compromised_accounts(case).filter(|account| findings.known_passwords.contains(account)).collect_vec();
    remediations.extend(
        passwords.iter().map(|account| build_account_goal(case, Phase::Harden, Goal::PasswordRotated, *account)),
    );
    let brute_forced_hosts: BTreeSet<_> = graph
        .events
        .iter()
        .filter(|group| {
            group.hostile && group.is_failed_login() && group.observation.port.is_none_or(|port| port == 22)
        })
        .map(|group| group.host)
        .collect();
    for account in passwords
        .iter()
        .unique_by(|account| graph[**account].host)
        .filter(|account| brute_forced_hosts.contains(&graph[**account].host))
    {
        remediations.push(RemediationGoal::new(Phase::Harden, Goal::GuessingLimited, graph[*account].host));
    }
    for endpoint in findings.endpoints.iter().filter(|endpoint| graph[endpoint.node].is_confirmed()) {
        let build_remediation =
            |goal| RemediationGoal::new(Phase::Harden, goal, endpoint.host).with_node(endpoint.node);
        let shaped = endpoint.parameters.iter().filter(|(_, shape)| **shape < Shape::Anything);
        let shaped = shaped.map(|(name, shape)| json!({ "name": name, "shape": shape })).collect_vec();
        if !shaped.is_empty() {
            remediations.push(
                build_remediation(Goal::EndpointGuarded)
                    .with_subject("path", endpoint.path.as_str())
                    .with_argument("parameters", shaped),
            );
        }
        if endpoint.parameters.values().any(|shape| *shape >= Shape::Text) {
            remediations.push(
                build_remediation(Goal::RequestsFiltered)
                    .with_subject("path", endpoint.path.as_str())
                    .with_argument("attacks", json!(endpoint.attacks)),
            );
        }
        if endpoint.attacks.is_empty() && !endpoint.in_legitimate_use {
            remediations.push(build_remediation(Goal::EndpointClosed).with_subject("paths", endpoint.path.as_str()));
        }
    }
    for uploads in findings.upload_directories.iter().unique_by(|uploads| (uploads.host, &uploads.path)) {
        let remediation = RemediationGoal::new(Phase::Harden, Goal::UploadsInert, Some(uploads.host))
            .with_node(uploads.script)
            .with_subject("folders", uploads.path.as_str());
        remediations.push(if uploads.legitimate_scripts.is_empty() {
            remediation
        } else {
            remediation.with_argument("except", uploads.legitimate_scripts.clone())
        });
    }
    for Misconfiguration { node, host, remediation: remedy } in &findings.misconfigurations {
        let build_remediation = |goal| RemediationGoal::new(Phase::Harden, goal, Some(*host)).with_node(*node);
        remediations.push(match remedy {
            Remediation::RestrictPort { port, clients } if clients.is_empty() => {
                build_remediation(Goal::PortRestricted).with_subject("port", *port)
            }
            Remediation::RestrictPort { port, clients } => build_remediation(Goal::PortRestricted)
                .with_subject("port", *port)
                .with_argument("clients", json!(clients)),
            Remediation::SetOption { service, option, value, urgent } => {
                let remediation = build_remediation(Goal::OptionSet)
                    .with_subject("option", *option)
                    .with_argument("service", *service)
                    .with_argument("value", value.as_str());
                RemediationGoal { phase: if *urgent { Phase::Contain } else { Phase::Harden }, ..remediation }
            }
            Remediation::RemoveSetuid { path } => build_remediation(Goal::PermissionsFixed)
                .with_subject("paths", path.as_str())
                .with_argument("remove", "setuid"),
            Remediation::RevokeRule(rule) => build_remediation(Goal::SudoRevoked)
                .with_subject("entries", build_entry_argument(&rule.path, &rule.text)),
            Remediation::PurgeMail { .. } => continue,
        });
    }
    for (node, artifact) in findings.list_confirmed_artifacts() {
        if let ArtifactKind::Tampered { path, open_to_all: true, .. } = &artifact.kind {
            remediations.push(
                RemediationGoal::new(Phase::Harden, Goal::PermissionsFixed, Some(artifact.host))
                    .with_node(node)
                    .with_subject("paths", path.as_str())
                    .with_argument("remove", "world_write"),
            );
        }
    }
}
