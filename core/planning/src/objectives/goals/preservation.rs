//! Preservation goals: which artifacts to copy before eviction.

use std::collections::BTreeSet;

use stair_analysis::investigation::ArtifactKind;
use stair_types::goals::{Goal, Phase};

use super::common::{is_present, list_compromised_linux_hosts};
use crate::objectives::context::IncidentContext;
use crate::objectives::remediation_goal::RemediationGoal;

pub fn add_preservation_goals(case: IncidentContext, remediations: &mut Vec<RemediationGoal>) {
    let mut preserved = BTreeSet::new();
    for (node, artifact) in case.findings.list_confirmed_artifacts() {
        let remediation =
            RemediationGoal::new(Phase::Preserve, Goal::EvidencePreserved, Some(artifact.host)).with_node(node);
        let (parameter, value) = match &artifact.kind {
            ArtifactKind::Process { identity, .. } => ("processes", identity.as_str()),
            ArtifactKind::Account => ("paths", "/etc/passwd"),
            ArtifactKind::Privilege => ("paths", "/etc/group"),
            _ => ("paths", artifact.get_path().unwrap_or_default()),
        };
        if is_present(case, artifact) && preserved.insert((artifact.host, value)) {
            remediations.push(remediation.with_subject(parameter, value));
        }
    }
    remediations.extend(
        list_compromised_linux_hosts(case)
            .map(|host| RemediationGoal::new(Phase::Preserve, Goal::EvidencePreserved, Some(host)).with_node(host)),
    );
}
