//! The open objectives: the generated goals, less those achieved, rejected or forbidden, grouped by phase.

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use stair_analysis::graph::NodeIndex;
use stair_api::{Disposition, NodeClass, Rationale};
use stair_types::goals::{ObjectiveKey, Phase};

use super::capability_selection::{self, StepAlternatives};
use super::context::IncidentContext;
use super::goals::generate_goals;
use super::history::{self, find_unparsed_rejection};
use super::remediation_goal::RemediationGoal;

/// More open questions than this would go unread. The rest are asked as these are answered.
const MAX_PENDING_VERDICTS: usize = 5;
const MAX_RATIONALES: usize = 12;

#[derive(Debug, Clone)]
pub struct Objective {
    pub key: ObjectiveKey,
    pub phase: Phase,
    pub focus: String,
    pub alternatives: Vec<StepAlternatives>,
    pub grounds: Vec<Rationale>,
    pub pending_verdict: Option<PendingVerdict>,
}

/// The objective applies only if `node` is malicious.
#[derive(Debug, Clone, Copy)]
pub struct PendingVerdict {
    pub node: NodeIndex,
    pub probability: f64,
    /// The number of actions, over all stages, that a malicious verdict requires.
    pub action_count: usize,
}

#[derive(Debug, Clone, Default)]
pub struct ResponsePlan {
    /// In execution order.
    pub objectives: Vec<Objective>,
    /// The goals that will not be achieved, each with the reason.
    pub unmet: IndexSet<String>,
    /// The targets of the urgent goals that wait for no verdict.
    pub urgent_targets: Vec<UrgentTarget>,
}

#[derive(Debug, Clone)]
pub struct UrgentTarget {
    pub phase: Phase,
    pub node_id: String,
    /// `phase` and `node_id`, as a proposal's event stores them.
    pub key: String,
}

pub fn build_response_plan(case: IncidentContext) -> ResponsePlan {
    let graph = &case.findings.graph;
    let history = history::GoalHistory::new(case);
    let mut agenda = ResponsePlan::default();
    let mut by_phase: IndexMap<(Phase, Option<NodeIndex>), Vec<RemediationGoal>, RandomState> = IndexMap::default();
    let mut pending: IndexMap<NodeIndex, Vec<RemediationGoal>> = IndexMap::new();
    let mut unremediated_hosts = foldhash::HashSet::default();
    for remediation in generate_goals(case) {
        let doubt = remediation.node.filter(|node| graph[*node].disposition == Disposition::Suspected);
        match (history.get_status(&remediation), doubt) {
            (history::GoalStatus::Open, Some(node)) => pending.entry(node).or_default().push(remediation),
            (history::GoalStatus::Open, None) => {
                by_phase.entry((remediation.phase, None)).or_default().push(remediation)
            }
            (history::GoalStatus::RuledOut(reason), None) => {
                unremediated_hosts.extend(
                    (remediation.phase == Phase::Evict || remediation.goal.is_required_for_lifting())
                        .then_some(remediation.host),
                );
                agenda.unmet.insert(reason);
            }
            _ => {}
        }
    }
    if let Some(lifts) = by_phase.get_mut(&(Phase::Lift, None)) {
        for deferred in lifts.extract_if(.., |remediation| {
            unremediated_hosts.contains(&remediation.host) || unremediated_hosts.contains(&None)
        }) {
            let host = graph.get_host_name(deferred.host);
            agenda.unmet.insert(format!("Containment stays on {host}, since the initial access vector is still open."));
        }
        // Lifting would restore the attacker's access while a host, or an SSH key on it, is suspected.
        let suspected_nodes = pending.keys().map(|node| (*node, &graph[*node]));
        let suspected_hosts: foldhash::HashSet<_> = suspected_nodes
            .map(|(index, node)| if node.class == NodeClass::SshKey { node.host } else { Some(index) })
            .collect();
        lifts.retain(|remediation| !suspected_hosts.contains(&remediation.host));
    }
    if let Some(rejected) = find_unparsed_rejection(case.state) {
        let is_deferred = |phase| matches!(phase, Phase::Evict | Phase::Harden | Phase::Lift);
        by_phase.retain(|(phase, _), _| !is_deferred(*phase));
        pending
            .values_mut()
            .for_each(|remediations| remediations.retain(|remediation| !is_deferred(remediation.phase)));
        agenda.unmet.insert(format!(
            "Eviction waits, since containment ({}) was rejected for a reason that was not understood. Say it in other \
             words, or replan; a rejection without a reason goes on without containment.",
            rejected.proposal.id
        ));
    }
    let urgent_remediations = by_phase.values().flatten().filter(|remediation| remediation.is_urgent);
    for (phase, node) in urgent_remediations
        .filter_map(|remediation| Some((remediation.phase, remediation.node.or(remediation.host)?)))
        .unique()
    {
        let node_id = graph[node].id.clone();
        agenda.urgent_targets.push(UrgentTarget { phase, key: format!("{phase} {node_id}"), node_id });
    }
    pending.retain(|_, remediations| remediations.iter().any(|remediation| remediation.phase != Phase::Preserve));
    pending.sort_by(|a, _, b, _| {
        graph[*b].probability.total_cmp(&graph[*a].probability).then(graph[*b].priority.cmp(&graph[*a].priority))
    });
    for (node, remediations) in &pending {
        let changes = remediations.iter().filter(|remediation| remediation.phase != Phase::Preserve);
        if let Some(phase) = changes.map(|remediation| remediation.phase).min() {
            by_phase.insert(
                (phase, Some(*node)),
                remediations.iter().filter(|remediation| remediation.phase == phase).cloned().collect(),
            );
        }
    }
    // Confirmed objectives go first, so that an open question blocks no other work.
    by_phase.sort_by_cached_key(|(phase, doubt), _| {
        (if doubt.is_some() { Phase::Restart } else { *phase }, doubt.is_some())
    });

    for ((phase, doubt), remediations) in by_phase {
        if doubt.is_some()
            && agenda.objectives.iter().filter(|it| it.pending_verdict.is_some()).count() >= MAX_PENDING_VERDICTS
        {
            continue;
        }
        let nodes = remediations.iter().filter_map(|remediation| remediation.node).map(|node| &graph[node]);
        let grounds = nodes.sorted_by_key(|node| std::cmp::Reverse(node.priority)).flat_map(|node| &node.rationales);
        let grounds = grounds.unique_by(|ground| &ground.text).take(MAX_RATIONALES).cloned().collect();
        let needs =
            capability_selection::select_capabilities(case, &history, remediations, doubt.is_some(), &mut agenda.unmet);
        let (key, focus) = match doubt {
            Some(node) => {
                (ObjectiveKey::PendingVerdict(graph[node].id.clone()), format!("Decide about {}", graph[node].name))
            }
            None => (ObjectiveKey::Phase(phase), describe_phase(phase).to_owned()),
        };
        let doubt = doubt.map(|node| PendingVerdict {
            node,
            probability: graph[node].probability,
            action_count: pending[&node].len(),
        });
        if !needs.is_empty() {
            agenda.objectives.push(Objective {
                key,
                phase,
                focus,
                alternatives: needs,
                grounds,
                pending_verdict: doubt,
            });
        }
    }
    agenda
}

fn describe_phase(phase: Phase) -> &'static str {
    match phase {
        Phase::Survey | Phase::Assess => "Find out what the attacker did",
        Phase::Contain => "Contain the attacker",
        Phase::Preserve => "Keep the evidence",
        Phase::Evict => "Remove persistence and malicious artifacts",
        Phase::Harden => "Close the initial access vector",
        Phase::Restart => "Bring services back",
        Phase::Validate => "Check that nothing came back",
        Phase::Lift => "Lift temporary containment",
    }
}
