//! Containment goals: network blocks, ransomware isolation and account locks.

use std::collections::BTreeSet;

use itertools::Itertools;
use stair_analysis::graph::{EventGroup, NodeIndex};
use stair_analysis::investigation::ArtifactKind;
use stair_api::{ActionStatus, Disposition, NodeClass, Stage};
use stair_types::facts::Threat;
use stair_types::goals::{Goal, Phase};

use super::common::{build_account_goal, is_present, list_compromised_accounts};
use crate::objectives::context::IncidentContext;
use crate::objectives::remediation_goal::RemediationGoal;

pub fn add_source_blocks(case: IncidentContext, remediations: &mut Vec<RemediationGoal>) {
    let (findings, graph) = (case.findings, &case.findings.graph);
    let is_blockable = |node: NodeIndex| graph[node].is_blockable();
    // Callback destinations, and sources that only signed in at a provider, have their own goals.
    let (at_providers, on_hosts): (Vec<_>, Vec<_>) = graph.events.iter().partition(|group| group.is_provider_event());
    let destinations = findings.callbacks.iter().map(|(_, destination)| *destination);
    let destinations: BTreeSet<_> = destinations.chain(at_providers.iter().filter_map(|group| group.remote)).collect();
    let inbound = on_hosts.into_iter().filter(|group| {
        group.get_threat().is_none()
            || group.host.zip(group.remote).is_none_or(|call| !findings.callbacks.contains(&call))
    });
    let connections = inbound.filter_map(|group| Some((group.remote.filter(|source| is_blockable(*source))?, group)));
    let mut blocks: BTreeSet<_> = connections
        .flat_map(|(source, group)| {
            [(source, group.host), (source, group.relay.filter(|relay| graph[*relay].in_inventory).or(group.host))]
        })
        .collect();
    let sources: BTreeSet<_> = blocks.iter().map(|(source, _)| *source).collect();
    let inventory = case.list_reachable_hosts().collect_vec();
    let compromised_hosts =
        findings.list_compromised_hosts().filter(|host| case.is_reachable(Some(*host))).collect_vec();
    for (source, _) in graph
        .iter_nodes()
        .filter(|(index, _)| is_blockable(*index) && (sources.contains(index) || !destinations.contains(index)))
    {
        blocks.extend(compromised_hosts.iter().map(|host| (source, Some(*host))));
        // If no log names the target host, the source is blocked on every reachable host.
        let has_unknown_host =
            blocks.contains(&(source, None)) || compromised_hosts.is_empty() && !sources.contains(&source);
        if has_unknown_host && inventory.is_empty() {
            blocks.insert((source, None));
        } else if has_unknown_host {
            blocks.remove(&(source, None));
            blocks.extend(inventory.iter().map(|host| (source, Some(*host))));
        }
    }
    // Several unreachable hosts share one manual rule at the upstream firewall.
    let unreachable_hosts: BTreeSet<_> =
        blocks.iter().map(|(_, host)| *host).dedup().filter(|host| !case.is_reachable(*host)).collect();
    let get_block_host =
        |host: Option<NodeIndex>| host.filter(|_| unreachable_hosts.len() <= 1 || !unreachable_hosts.contains(&host));
    let by_weight = |node: NodeIndex| (!graph[node].is_confirmed(), std::cmp::Reverse(graph[node].priority));
    let login_sources: BTreeSet<_> =
        findings.sessions.iter().filter(|session| session.hostile).filter_map(|session| session.source).collect();
    let has_reached_compromised_host = |group: &&EventGroup| {
        group.hostile
            && !group.is_failed_login()
            && !group.is_probe()
            && group.host.is_some_and(|host| graph[host].is_confirmed())
    };
    let exploiting_sources = graph.events.iter().filter(has_reached_compromised_host).filter_map(|group| group.remote);
    let successful_sources: BTreeSet<_> = exploiting_sources.chain(login_sources.iter().copied()).collect();
    let blocks: BTreeSet<_> = blocks.into_iter().map(|(source, host)| (source, get_block_host(host))).collect();
    for (source, host) in
        blocks.into_iter().sorted_by_cached_key(|(source, _)| (!login_sources.contains(source), by_weight(*source)))
    {
        let remediation = RemediationGoal::new(Phase::Contain, Goal::SourceBlocked, host).with_node(source);
        remediations.push(RemediationGoal {
            is_urgent: successful_sources.contains(&source),
            ..remediation.with_subject("addresses", graph[source].name.as_str())
        });
    }
}

/// Blocks outbound connections to the attacker's addresses and domains.
pub fn add_callback_blocks(case: IncidentContext, remediations: &mut Vec<RemediationGoal>) {
    let (findings, graph) = (case.findings, &case.findings.graph);
    let unreachable_count = findings
        .callbacks
        .iter()
        .map(|(host, _)| *host)
        .filter(|host| !case.is_reachable(Some(*host)))
        .unique()
        .count();
    let callbacks = findings.callbacks.iter().map(|(host, destination)| {
        (Some(*host).filter(|host| case.is_reachable(Some(*host)) || unreachable_count <= 1), *destination)
    });
    for (host, destination) in callbacks.unique() {
        let node = &graph[destination];
        if node.is_blockable() {
            remediations.push(
                RemediationGoal::new(Phase::Contain, Goal::CallbackBlocked, host)
                    .with_node(destination)
                    .with_subject("addresses", node.name.as_str()),
            );
        } else if node.class == NodeClass::Domain && node.disposition >= Disposition::Suspected {
            remediations.push(
                RemediationGoal::new(Phase::Contain, Goal::DomainBlocked, host)
                    .with_node(destination)
                    .with_subject("domains", node.name.as_str()),
            );
        }
    }
}

/// Encryption destroys data continuously, so processes are suspended and the host is isolated before preservation.
pub fn add_ransomware_containment(case: IncidentContext, remediations: &mut Vec<RemediationGoal>) {
    let (findings, graph) = (case.findings, &case.findings.graph);
    let encrypting = findings.threats.iter().filter(|(_, threats)| threats.contains(&Threat::Ransomware));
    for host in encrypting.map(|(host, _)| *host).filter(|host| case.is_reachable(Some(*host))) {
        for (node, artifact) in findings.list_confirmed_artifacts().filter(|(_, artifact)| artifact.host == host) {
            if let ArtifactKind::Process { identity, .. } = &artifact.kind
                && is_present(case, artifact)
                && !is_evicted(case, node)
            {
                let remediation =
                    RemediationGoal::new(Phase::Contain, Goal::ProcessStopped, Some(host)).with_node(node);
                remediations.push(remediation.with_subject("processes", identity.as_str()));
            }
        }
        // Isolation is reversible, so it does not wait for the verdict on the host.
        if graph[host].disposition >= Disposition::Suspected && !graph[host].must_stay_up {
            remediations.push(RemediationGoal::new(Phase::Contain, Goal::HostIsolated, Some(host)));
        }
    }
}

fn is_evicted(case: IncidentContext, node: NodeIndex) -> bool {
    case.state.actions.iter().map(|action_record| &action_record.action).any(|action| {
        (action.stage, action.status) == (Stage::Eviction, ActionStatus::Succeeded)
            && action.step.targets.contains(&case.findings.graph[node].id)
    })
}

pub fn add_account_locks(case: IncidentContext, remediations: &mut Vec<RemediationGoal>) {
    let graph = &case.findings.graph;
    for account in list_compromised_accounts(case) {
        let (name, host) = (&graph[account].name, graph[account].host);
        let is_management_account = case
            .state
            .get_last_survey(graph.get_host_name(host))
            .is_some_and(|survey_record| survey_record.survey.access.account == *name);
        if name != "root" && !is_management_account {
            remediations.push(build_account_goal(case, Phase::Contain, Goal::AccountLocked, account));
        } else if case.findings.known_passwords.contains(&account) {
            // The account cannot be locked, so its password is rotated during containment.
            remediations.push(build_account_goal(case, Phase::Contain, Goal::PasswordRotated, account));
        }
    }
}
