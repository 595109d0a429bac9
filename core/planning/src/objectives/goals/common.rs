//! Target selection and constructors that the goal generators share.

use itertools::Itertools;
use serde_json::{Value, json};
use stair_analysis::graph::NodeIndex;
use stair_analysis::investigation::{Artifact, ArtifactKind};
use stair_types::facts::Platform;
use stair_types::goals::{Goal, Phase};

use crate::objectives::context::IncidentContext;
use crate::objectives::presence::{ArtifactPresence, get_presence};
use crate::objectives::remediation_goal::RemediationGoal;

/// Whether the Linux goals apply to `host`. Other platforms use manual playbooks.
fn is_linux(case: IncidentContext, host: Option<NodeIndex>) -> bool {
    case.is_reachable(host)
        || host.is_none_or(|host| matches!(case.findings.graph[host].platform, Platform::Linux | Platform::Unknown))
}

pub fn list_compromised_linux_hosts(case: IncidentContext<'_>) -> impl Iterator<Item = NodeIndex> {
    case.findings
        .list_compromised_hosts()
        .filter(move |host| is_linux(case, Some(*host)) && !is_unidentified_host(case, *host))
}

/// Whether `host` is known only from alerts, none of which names its platform.
pub fn is_unidentified_host(case: IncidentContext, host: NodeIndex) -> bool {
    let node = &case.findings.graph[host];
    node.is_internal_asset()
        && !node.in_inventory
        && node.platform == Platform::Unknown
        && case.findings.threats.contains_key(&host)
}

pub fn get_last_survey_cursor(case: IncidentContext, host: NodeIndex) -> Option<u64> {
    case.state.get_last_survey(&case.findings.graph[host].name).map(|survey_record| survey_record.cursor)
}

fn is_attacker_created(case: IncidentContext, account: NodeIndex) -> bool {
    case.findings.artifacts.get(&account).is_some_and(|artifact| artifact.kind == ArtifactKind::Account)
}

/// Legitimate accounts that the attacker can log in to.
pub fn list_compromised_accounts(case: IncidentContext<'_>) -> impl Iterator<Item = NodeIndex> {
    let findings = case.findings;
    let session_accounts = findings.sessions.iter().filter(|session| session.hostile).map(|session| session.account);
    let compromised_accounts = session_accounts.chain(findings.known_passwords.iter().copied()).unique();
    compromised_accounts.filter(move |account| {
        findings.graph[*account].is_confirmed()
            && is_linux(case, findings.graph[*account].host)
            && !matches!(findings.graph[*account].platform, Platform::Cloud | Platform::Identity)
            && !is_attacker_created(case, *account)
    })
}

pub fn build_account_goal(case: IncidentContext, phase: Phase, goal: Goal, account: NodeIndex) -> RemediationGoal {
    let node = &case.findings.graph[account];
    RemediationGoal::new(phase, goal, node.host).with_node(account).with_subject("accounts", node.name.as_str())
}

pub fn is_present(case: IncidentContext, artifact: &Artifact) -> bool {
    get_presence(case, artifact) == ArtifactPresence::Present
}

pub fn build_entry_argument(path: &str, text: &str) -> Value {
    json!({ "path": path, "text": text })
}
