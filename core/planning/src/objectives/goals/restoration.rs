//! Restoration goals: service restarts, validation, and lifting temporary containment.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use itertools::Itertools;
use stair_api::{ActionStatus, Impact, Stage};
use stair_types::goals::{Goal, Phase};

use super::common::{get_last_survey_cursor, list_compromised_linux_hosts};
use crate::objectives::context::IncidentContext;
use crate::objectives::presence::{ArtifactPresence, get_presence, get_survey_path};
use crate::objectives::remediation_goal::RemediationGoal;

pub fn add_restoration_goals(case: IncidentContext, remediations: &mut Vec<RemediationGoal>) {
    let graph = &case.findings.graph;
    let actions = || case.state.actions.iter();
    let attacked: BTreeSet<_> = graph
        .events
        .iter()
        .filter(|group| group.hostile && !group.is_failed_login())
        .filter_map(|group| group.host)
        .collect();
    let compromised_hosts: IndexSet<_> = list_compromised_linux_hosts(case).collect();
    for host in attacked.into_iter().chain(compromised_hosts.iter().copied()).unique() {
        let name = &graph[host].name;
        let Some(survey_record) = case.state.get_last_survey(name).filter(|_| case.is_reachable(Some(host))) else {
            if compromised_hosts.contains(&host) {
                remediations
                    .push(RemediationGoal::new(Phase::Validate, Goal::StateValidated, Some(host)).with_node(host));
            }
            continue;
        };
        for service in &survey_record.survey.services_down {
            remediations.push(
                RemediationGoal::new(Phase::Restart, Goal::ServiceRunning, Some(host))
                    .with_subject("service", service.as_str())
                    .with_cursor(survey_record.cursor),
            );
        }
    }
    for host in case.list_reachable_hosts() {
        let changes = actions().filter(|action_record| {
            let action = &action_record.action;
            let is_permanent = action.stage != Stage::Containment && !action.step.call.is_containment_lift();
            let changed = action.step.impact != Impact::None
                && matches!(action.status, ActionStatus::Succeeded | ActionStatus::Unknown);
            changed && is_permanent && action.step.call.host.as_ref() == Some(&graph[host].name)
        });
        let survey_cursor = get_last_survey_cursor(case, host);
        let changed = changes
            .map(|action_record| action_record.finished_cursor)
            .max()
            .filter(|changed| survey_cursor < Some(*changed));
        let validation =
            |since| RemediationGoal::new(Phase::Validate, Goal::StateValidated, Some(host)).with_cursor(since);
        remediations.extend(changed.map(validation));
        let artifacts = case
            .findings
            .list_confirmed_artifacts()
            .map(|(_, artifact)| artifact)
            .filter(|artifact| artifact.host == host);
        let unverified = artifacts
            .filter(|artifact| changed.is_some() || get_presence(case, artifact) == ArtifactPresence::Unverified);
        let since = changed.max(survey_cursor).unwrap_or_default();
        remediations.extend(
            unverified.filter_map(get_survey_path).unique().map(|path| validation(since).with_subject("paths", path)),
        );
    }
    // Containment stays while a manual step is pending on that host, or on no named host.
    let has_pending_manual_step = |host: &Option<String>| {
        let is_other_host = |other: &Option<String>| {
            other.is_some()
                && other != host
                && host.as_ref().is_some_and(|host| case.state.get_last_survey(host).is_some())
        };
        case.state.list_pending_manual_steps().any(|action| !is_other_host(&action.step.call.host))
    };
    let temporary = actions().map(|action_record| &action_record.action).filter(|action| {
        let is_temporary = case.catalog.get(&action.step.call.capability).is_some_and(|manifest| manifest.temporary);
        action.in_force && is_temporary && !has_pending_manual_step(&action.step.call.host)
    });
    let by_host = temporary.into_group_map_by(|action| (action.step.call.host.clone(), action.step.manual));
    for ((host, _), actions) in by_host.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
        let titles = actions.iter().map(|action| action.step.title.clone()).collect_vec();
        let remediation =
            RemediationGoal::new(Phase::Lift, Goal::ContainmentLifted, host.and_then(|name| graph.find_host(&name)))
                .with_argument("changes", titles);
        remediations
            .extend(actions.iter().map(|action| remediation.clone().with_subject("actions", action.id.to_string())));
    }
}
