//! Goals for targets that only third-party alerts describe: selects a manual playbook for each.

use itertools::Itertools;
use stair_analysis::graph::{EventGroup, Node, NodeIndex};
use stair_api::format::truncate_chars;
use stair_api::{Disposition, NodeClass, Severity};
use stair_types::facts::{Platform, Threat};
use stair_types::goals::{Goal, Phase};

use super::common::is_unidentified_host;
use crate::objectives::context::IncidentContext;
use crate::objectives::playbooks::{PLAYBOOKS, Playbook};
use crate::objectives::remediation_goal::RemediationGoal;

const MAX_INDICATORS: usize = 12;
const MAX_INDICATOR_CHARS: usize = 200;

/// A playbook, its target, and the node whose disposition justifies it.
struct PlaybookAssignment {
    playbook: &'static Playbook,
    target: NodeIndex,
    about: Option<NodeIndex>,
}

pub fn add_manual_goals(case: IncidentContext, remediations: &mut Vec<RemediationGoal>) {
    let graph = &case.findings.graph;
    let suspected = graph.iter_nodes().filter(|(index, node)| {
        node.disposition >= Disposition::Suspected && !case.is_reachable(node.host.or(Some(*index)))
    });
    let suspected = suspected.sorted_by_key(|(_, node)| (!node.is_internal_asset(), std::cmp::Reverse(node.priority)));
    let compromises = suspected.flat_map(|(target, _)| {
        select_playbooks(case, target).into_iter().map(move |playbook| PlaybookAssignment {
            playbook,
            target,
            about: Some(target),
        })
    });
    let assignments =
        compromises.chain(list_attempt_assignments(case)).chain(list_unexplained_ransomware(case)).collect_vec();

    let goals =
        assignments.iter().flat_map(|assignment| assignment.playbook.list_goals().map(move |goal| (goal, assignment)));
    // A host that must stay up is not isolated. Its other goals remain.
    let goals = goals
        .filter(|((_, goal), assignment)| !(PLAYBOOKS.is_isolation(*goal) && graph[assignment.target].must_stay_up));
    let goals = goals
        .unique_by(|((_, goal), assignment)| (*goal, graph[assignment.target].get_label().to_lowercase()))
        .collect_vec();
    let targets = goals.iter().map(|((_, goal), assignment)| (*goal, assignment.target)).into_group_map();
    let indicators: foldhash::HashMap<_, _> =
        targets.into_iter().map(|(goal, targets)| (goal, list_indicators(case, goal, &targets))).collect();
    let playbook_goals = goals.into_iter().map(|((phase, goal), PlaybookAssignment { playbook, target, about })| {
        let remediation = RemediationGoal { node: *about, ..RemediationGoal::new(phase, goal, None) }
            .with_subject(playbook.parameter.as_str(), format_target(&graph[*target]));
        if indicators[&goal].is_empty() {
            remediation
        } else {
            remediation.with_argument("named", indicators[&goal].clone())
        }
    });
    remediations.extend(playbook_goals.chain(list_rate_limits(case)).chain(list_sign_in_blocks(case)));
}

/// The label and the address of `node`, since a responder may know it by either.
fn format_target(node: &Node) -> String {
    let label = format_single_line(node.get_label());
    if node.is_internal_asset() && node.get_label() != node.name { format!("{label} ({})", node.name) } else { label }
}

fn format_single_line(text: &str) -> String {
    truncate_chars(&text.split_whitespace().join(" "), MAX_INDICATOR_CHARS)
}

fn list_sign_in_blocks(case: IncidentContext<'_>) -> impl Iterator<Item = RemediationGoal> {
    let graph = &case.findings.graph;
    let sources =
        graph.events.iter().filter(|group| group.is_provider_event()).filter_map(|group| group.remote).unique();
    sources.filter(move |source| graph[*source].is_blockable()).map(|source| {
        // The compromised account is the urgent target, not the source.
        let remediation =
            RemediationGoal { is_urgent: false, ..RemediationGoal::new(Phase::Contain, Goal::SignInsBlocked, None) };
        remediation.with_node(source).with_subject("addresses", graph[source].name.as_str())
    })
}

fn select_playbooks(case: IncidentContext, target: NodeIndex) -> Vec<&'static Playbook> {
    let (node, threats) = (&case.findings.graph[target], case.findings.threats.get(&target));
    let has_threat = |threat| threats.is_some_and(|threats| threats.contains(&threat));
    let is_credential = node.class == NodeClass::CloudResource && has_threat(Threat::StolenCredentials);
    let machine = match (node.class, node.platform) {
        (NodeClass::Account, Platform::Windows) => return vec![&PLAYBOOKS.windows_account, &PLAYBOOKS.any_account],
        (NodeClass::Account, Platform::Cloud) => return vec![&PLAYBOOKS.cloud_credentials, &PLAYBOOKS.any_account],
        (NodeClass::Account, Platform::Identity) => return vec![&PLAYBOOKS.identity_account, &PLAYBOOKS.any_account],
        (NodeClass::Account, Platform::Unknown) if node.host.is_none() && threats.is_some() => {
            return vec![&PLAYBOOKS.identity_account, &PLAYBOOKS.any_account];
        }
        _ if is_credential => return vec![&PLAYBOOKS.cloud_credentials, &PLAYBOOKS.any_account],
        (NodeClass::Host, Platform::Windows) => &PLAYBOOKS.windows_host,
        (NodeClass::Host, Platform::Cloud) | (NodeClass::CloudResource, _) => &PLAYBOOKS.cloud_workload,
        _ if is_unidentified_host(case, target) => &PLAYBOOKS.unknown_host,
        (NodeClass::Host, _) if threats.is_some() && case.state.get_last_survey(&node.name).is_none() => {
            &PLAYBOOKS.linux_host
        }
        _ => return Vec::new(),
    };
    let extras = [
        (Threat::Ransomware, &PLAYBOOKS.ransomware),
        (Threat::LateralMovement, &PLAYBOOKS.lateral_movement),
        (Threat::Exfiltration, &PLAYBOOKS.exfiltration),
    ];
    std::iter::once(machine)
        .chain(extras.into_iter().filter(|(threat, _)| has_threat(*threat)).map(|(_, playbook)| playbook))
        .collect()
}

/// Surveyed hosts with a ransomware alert and no confirmed artifact to evict.
fn list_unexplained_ransomware(case: IncidentContext<'_>) -> impl Iterator<Item = PlaybookAssignment> {
    let (findings, graph) = (case.findings, &case.findings.graph);
    let hosts = findings.threats.iter().filter(move |(host, threats)| {
        threats.contains(&Threat::Ransomware)
            && case.is_reachable(Some(**host))
            && graph[**host].disposition >= Disposition::Suspected
            && case.state.get_last_survey(&graph[**host].name).is_some()
            && findings.list_confirmed_artifacts().all(|(_, artifact)| artifact.host != **host || artifact.seen == 0)
    });
    hosts.map(|(host, _)| PlaybookAssignment { playbook: &PLAYBOOKS.ransomware, target: *host, about: Some(*host) })
}

/// Playbooks for the targets of attacks that are not known to have succeeded.
fn list_attempt_assignments(case: IncidentContext<'_>) -> impl Iterator<Item = PlaybookAssignment> {
    let graph = &case.findings.graph;
    let with_logs: foldhash::HashSet<_> = case.findings.sessions.iter().filter_map(|session| session.host).collect();
    let has_no_compromise = case.findings.list_compromised_hosts().next().is_none();
    case.findings.attempts.iter().filter_map(move |((target, threat), groups)| {
        let most_severe =
            groups.iter().map(|index| &graph.events[*index]).max_by_key(|group| group.observation.severity)?;
        let is_serious = most_severe.observation.severity >= Severity::High || has_no_compromise;
        let playbook = match threat {
            _ if !is_serious || case.is_reachable(Some(*target)) => return None,
            Threat::DenialOfService => &PLAYBOOKS.denial_of_service,
            _ if graph[*target].is_confirmed() => return None,
            Threat::Exploit => &PLAYBOOKS.exploit_attempt,
            Threat::PasswordGuessing if !with_logs.contains(target) => &PLAYBOOKS.brute_force_attempt,
            _ => return None,
        };
        Some(PlaybookAssignment {
            playbook,
            target: *target,
            about: most_severe.remote.filter(|source| graph[*source].is_confirmed()),
        })
    })
}

fn list_rate_limits(case: IncidentContext<'_>) -> impl Iterator<Item = RemediationGoal> {
    let floods = case
        .findings
        .attempts
        .iter()
        .filter(move |((host, threat), _)| *threat == Threat::DenialOfService && case.is_reachable(Some(*host)));
    let groups = floods.flat_map(|(_, groups)| groups).map(move |index| &case.findings.graph.events[*index]);
    let ports = groups.filter_map(|group| Some((group.host, group.observation.port?))).unique();
    ports.map(|(host, port)| RemediationGoal::new(Phase::Contain, Goal::FloodLimited, host).with_subject("port", port))
}

/// The indicators in the alerts about `targets`: exploits or objects, depending on `goal`.
fn list_indicators(case: IncidentContext, goal: Goal, targets: &[NodeIndex]) -> Vec<String> {
    let graph = &case.findings.graph;
    let targets: foldhash::HashSet<_> = targets.iter().collect();
    let is_relevant = |group: &&EventGroup| {
        group.hostile
            && group.host.iter().chain(&group.account).chain(&group.mentions).any(|node| targets.contains(node))
    };
    let groups =
        graph.events.iter().filter(is_relevant).sorted_by_key(|group| std::cmp::Reverse(group.observation.severity));
    let names = groups.flat_map(|group| match (PLAYBOOKS.is_about_exploits(goal), group.get_threat()) {
        (true, Some(Threat::Exploit)) => {
            vec![format!("{}: {}", group.host.map_or("", |host| graph[host].get_label()), group.format_label())]
        }
        (true, _) => Vec::new(),
        (false, _) => {
            let objects = group.mentions.iter().map(|node| &graph[*node]);
            let classes = [NodeClass::Process, NodeClass::File, NodeClass::Hash, NodeClass::CloudResource];
            objects.filter(|node| classes.contains(&node.class)).map(|node| node.name.clone()).collect()
        }
    });

    let mut names = names.map(|name| format_single_line(&name)).unique();
    let mut listed = names.by_ref().take(MAX_INDICATORS).collect_vec();
    if names.next().is_some() {
        listed.push(format!("(more are listed by: stair show {} --all)", case.state.id));
    }
    listed
}
