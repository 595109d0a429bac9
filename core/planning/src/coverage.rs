//! Coverage gaps: the inputs, hosts and artifacts that the investigation did not read or verify.

use itertools::Itertools;
use sha2::{Digest, Sha256};
use stair_api::format::{format_count, format_list, truncate_chars};
use stair_api::{ActionStatus, CoverageGap};

use crate::objectives::presence::{ArtifactPresence, get_presence};
use crate::objectives::{Goal, IncidentContext, MAX_HOSTS_FOR_FULL_SURVEY, has_suspect_system};

/// The host name, if the gap concerns one host, and the description.
type Gap = (Option<String>, String);

pub fn list_gaps(case: IncidentContext) -> Vec<CoverageGap> {
    let producers = [
        list_input_gaps,
        list_survey_gaps,
        list_unreachable_hosts,
        list_unsurveyed_hosts,
        list_unverified_artifacts,
        list_investigation_gaps,
    ];
    let gaps = producers.into_iter().flat_map(|list| list(case)).unique();
    gaps.map(|(host, text)| {
        let id = format!("G-{}", hex::encode(&Sha256::digest(format!("{host:?}{text}"))[..4]));
        CoverageGap { accepted_by: case.state.accepted_gaps.get(&id).cloned(), id, host, text }
    })
    .collect()
}

fn list_input_gaps(case: IncidentContext) -> Vec<Gap> {
    let gaps = case.state.input_gaps.iter().map(|(index, gap)| {
        let evidence = &case.state.evidence[*index];
        let origin = evidence.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        (evidence.host.clone(), format!("In {}{origin}, {gap}.", evidence.name))
    });
    gaps.collect()
}

/// The gaps of each host's latest survey.
fn list_survey_gaps(case: IncidentContext) -> Vec<Gap> {
    let surveys = case.state.list_full_surveys().rev().unique_by(|survey_record| &survey_record.host);
    let gaps = surveys.flat_map(|survey_record| {
        survey_record
            .survey
            .gaps
            .iter()
            .map(|gap| (Some(survey_record.host.clone()), format!("On {}, {gap}.", survey_record.host)))
    });
    gaps.collect()
}

/// Excludes a host that a responder has since examined manually.
fn list_unreachable_hosts(case: IncidentContext) -> Vec<Gap> {
    let is_manually_examined = |host: &String| {
        let actions = case.state.actions.iter().rev().filter(|it| it.action.step.call.host.as_ref() == Some(host));
        actions.take_while(|action_record| !action_record.unreachable).any(|action_record| {
            let (action, manifest) =
                (&action_record.action, case.catalog.get(&action_record.action.step.call.capability));
            let mut examinations = Goal::list_built_in().filter(|goal| goal.is_host_examination());
            action.status == ActionStatus::Succeeded
                && manifest.is_some_and(|it| examinations.any(|goal| goal.is_declared_in(&it.achieves)))
        })
    };
    let hosts = case.state.unreachable.keys().filter(|host| !is_manually_examined(host));
    hosts.map(|host| (Some(host.clone()), format!("{host} could not be reached, so it was not examined."))).collect()
}

/// In a large inventory, only the hosts in the evidence are surveyed.
fn list_unsurveyed_hosts(case: IncidentContext) -> Vec<Gap> {
    let hosts = case.list_reachable_hosts().map(|host| &case.findings.graph[host].name).collect_vec();
    if hosts.len() <= MAX_HOSTS_FOR_FULL_SURVEY || !has_suspect_system(case) {
        return Vec::new();
    }
    let unsurveyed = hosts.into_iter().filter(|host| case.state.get_last_survey(host).is_none()).collect_vec();
    let text = format!(
        "No survey covers {} of the inventory ({}): with more than {MAX_HOSTS_FOR_FULL_SURVEY} hosts, only those that \
         the evidence names are surveyed.",
        format_count(unsurveyed.len(), "host"),
        format_list(&unsurveyed),
    );
    Vec::from_iter((!unsurveyed.is_empty()).then_some((None, text)))
}

fn list_unverified_artifacts(case: IncidentContext) -> Vec<Gap> {
    let graph = &case.findings.graph;
    let artifacts = case
        .findings
        .list_confirmed_artifacts()
        .filter(|(_, artifact)| get_presence(case, artifact) == ArtifactPresence::Unverified);
    let gaps = artifacts.map(|(node, artifact)| {
        let (host, name) = (&graph[artifact.host].name, truncate_chars(graph[node].get_label(), 100));
        (Some(host.clone()), format!("On {host}, no survey has shown that {name} is gone."))
    });
    gaps.collect()
}

fn list_investigation_gaps(case: IncidentContext) -> Vec<Gap> {
    let gaps = case.findings.coverage_gaps.iter();
    gaps.map(|(host, text)| (host.map(|host| case.findings.graph[host].name.clone()), text.clone())).collect()
}
