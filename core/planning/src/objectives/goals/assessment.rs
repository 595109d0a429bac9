//! Assessment goals: which hosts to survey.

use std::collections::BTreeSet;

use itertools::Itertools;
use stair_api::Disposition;
use stair_types::facts::Activity;
use stair_types::goals::{Goal, Phase};

use super::common::{get_last_survey_cursor, list_compromised_linux_hosts};
use crate::objectives::context::IncidentContext;
use crate::objectives::remediation_goal::RemediationGoal;

/// Up to this inventory size, one suspected host triggers a survey of all. Above it, only hosts in the evidence are surveyed.
pub const MAX_HOSTS_FOR_FULL_SURVEY: usize = 25;

/// Whether an internal host is suspected, or a record concerns a host outside the inventory.
fn may_concern_any_host(case: IncidentContext) -> bool {
    let graph = &case.findings.graph;
    has_suspect_system(case)
        || graph
            .events
            .iter()
            .any(|group| !group.is_from_host_log && group.host.is_none_or(|host| !graph[host].in_inventory))
}

pub fn has_suspect_system(case: IncidentContext) -> bool {
    case.findings
        .graph
        .iter_nodes()
        .any(|(_, node)| node.is_internal_asset() && node.disposition >= Disposition::Suspected)
}

pub fn add_survey_goals(case: IncidentContext, remediations: &mut Vec<RemediationGoal>) {
    let graph = &case.findings.graph;
    let inventory = case.list_reachable_hosts().collect_vec();
    let reported = || graph.events.iter().filter(|group| !group.is_from_host_log);
    let referenced_hosts: BTreeSet<_> = graph
        .events
        .iter()
        .filter(|group| !group.is_from_host_log || group.hostile)
        .flat_map(|group| [group.host, group.remote])
        .flatten()
        .collect();
    let is_surveying_all = may_concern_any_host(case) && inventory.len() <= MAX_HOSTS_FOR_FULL_SURVEY;
    for host in inventory {
        if is_surveying_all || referenced_hosts.contains(&host) || graph[host].disposition >= Disposition::Suspected {
            // Further failed logins do not trigger another survey.
            let event_cursors = reported()
                .filter(|group| group.hostile && group.host == Some(host) && !group.is_failed_login())
                .map(|group| {
                    if matches!(group.observation.activity, Activity::Login { .. }) {
                        group.last_seen_cursor
                    } else {
                        group.first_seen_cursor
                    }
                });
            let assertions = case.state.assertions.iter().filter(|(statement, _)| {
                matches!(statement, stair_api::AnalystAssertion::Hostile { node } if graph.find_node(node) == Some(host))
            });
            let since = event_cursors
                .chain(assertions.map(|(_, cursor)| *cursor))
                .chain(case.state.retry_cursors.get(&graph[host].name).copied())
                .max()
                .unwrap_or_default();
            if get_last_survey_cursor(case, host).is_none_or(|cursor| cursor < since) {
                remediations
                    .push(RemediationGoal::new(Phase::Survey, Goal::HostSurveyed, Some(host)).with_cursor(since));
            }
        }
    }
    for host in list_compromised_linux_hosts(case)
        .filter(|host| !case.is_reachable(Some(*host)) && get_last_survey_cursor(case, *host).is_none())
    {
        remediations.push(RemediationGoal::new(Phase::Assess, Goal::HostSurveyed, Some(host)).with_node(host));
    }
}
