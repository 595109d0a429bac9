//! The history of each goal: attempts, rejected proposals and prohibitions.

use std::borrow::Cow;
use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use stair_api::{ActionStatus, CapabilityCall, Impact, NodeClass, Stage};
use stair_harness::to_argument_text;
use stair_types::facts::Threat;
use stair_types::schema::FailureCause;

use super::remediation_goal::RemediationGoal;
use super::{IncidentContext, Phase};
use stair_analysis::graph::NodeIndex;
use stair_state::{ActionRecord, InactiveReason, IncidentState, ProposalRecord};

/// After this many failures of a capability, the next one is tried, and finally a manual step.
pub const MAX_ATTEMPTS: usize = 2;
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// A goal name, a host name, and an argument value or the empty string.
type GoalKey<'a> = (&'a str, Option<&'a str>, Cow<'a, str>);

pub enum GoalStatus {
    Open,
    Achieved,
    RuledOut(String),
}

pub struct GoalHistory<'a> {
    case: IncidentContext<'a>,
    tried: HashMap<GoalKey<'a>, Vec<&'a ActionRecord>>,
    declined: HashSet<GoalKey<'a>>,
    /// For each source, account and DoS target: the time of the last malicious use, and the cursor that recorded it.
    last_used: OnceCell<HashMap<NodeIndex, (Timestamp, u64)>>,
}

/// The argument values of `call`, with arrays flattened.
pub fn list_argument_values(call: &CapabilityCall) -> impl Iterator<Item = &Value> {
    call.arguments.values().flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
}

fn list_call_keys<'a>(case: IncidentContext<'a>, call: &'a CapabilityCall) -> impl Iterator<Item = GoalKey<'a>> {
    let goals = case.catalog.get(&call.capability).into_iter().flat_map(|manifest| &manifest.achieves);
    // Entity alignment may have renamed the host since the call.
    let graph = &case.findings.graph;
    let host = call.host.as_deref().map(|name| graph.find_host(name).map_or(name, |host| graph[host].name.as_str()));
    goals.flat_map(move |goal| {
        list_argument_values(call)
            .map(to_argument_text)
            .chain(["".into()])
            .map(move |value| (goal.as_str(), host, value))
    })
}

/// A later parsed statement cancels a rejection of containment whose reason could not be parsed.
fn is_declined(state: &IncidentState, proposal_record: &ProposalRecord) -> bool {
    let last_statement = state.assertions.last().map_or(0, |(_, cursor)| *cursor);
    // The reason itself is the record that follows the rejection.
    let is_clarified = |declined: u64| {
        let reason = state.events.iter().find(|event| event.cursor > declined);
        has_unparsed_containment_rejection(proposal_record)
            && reason.is_some_and(|reason| reason.cursor < last_statement)
    };
    proposal_record.declined_cursor.is_some_and(|declined| declined > state.replan_cursor && !is_clarified(declined))
}

fn has_unparsed_containment_rejection(proposal_record: &ProposalRecord) -> bool {
    proposal_record.is_reason_unclear && proposal_record.proposal.deliberation.stage == Stage::Containment
}

/// The last rejection of containment whose reason could not be parsed and has not been clarified.
pub fn find_unparsed_rejection(state: &IncidentState) -> Option<&ProposalRecord> {
    state.proposals.iter().rfind(|proposal_record| {
        has_unparsed_containment_rejection(proposal_record) && is_declined(state, proposal_record)
    })
}

impl<'a> GoalHistory<'a> {
    pub fn new(case: IncidentContext<'a>) -> Self {
        let mut tried: HashMap<_, Vec<_>> = HashMap::default();
        for action_record in &case.state.actions {
            for key in list_call_keys(case, &action_record.action.step.call) {
                tried.entry(key).or_default().push(action_record);
            }
        }
        let declined = case.state.proposals.iter().filter(|proposal_record| is_declined(case.state, proposal_record));
        let declined = declined
            .flat_map(|proposal_record| proposal_record.proposal.steps.iter())
            .flat_map(|step| list_call_keys(case, &step.call))
            .collect();
        Self { case, tried, declined, last_used: OnceCell::new() }
    }

    fn find_last_malicious_use(&self, node: NodeIndex) -> Option<(Timestamp, u64)> {
        let last_uses = self.last_used.get_or_init(|| {
            let (findings, groups) = (self.case.findings, &self.case.findings.graph.events);
            let attacks = groups.iter().filter(|group| group.hostile);
            let attacks = attacks.flat_map(|group| {
                let dos_target = group.host.filter(|_| group.get_threat() == Some(Threat::DenialOfService));
                let used = group.remote.into_iter().chain(dos_target);
                used.filter_map(move |node| Some((node, (group.get_last_time()?, group.last_seen_cursor))))
            });
            let logins = findings.sessions.iter().filter(|session| session.hostile);
            let logins =
                logins.filter_map(|it| Some((it.account, (it.sighted.time?, groups[it.event_index].last_seen_cursor))));
            attacks.chain(logins).into_grouping_map().max().into_iter().collect()
        });
        last_uses.get(&node).copied()
    }

    fn build_key<'w>(&'w self, remediation: &'w RemediationGoal) -> GoalKey<'w> {
        let host = remediation.host.map(|host| self.case.findings.graph[host].name.as_str());
        (
            remediation.goal.as_str(),
            host,
            remediation.subject.as_ref().map(|(_, value)| to_argument_text(value)).unwrap_or_default(),
        )
    }

    fn list_attempts<'w>(&'w self, remediation: &'w RemediationGoal) -> impl Iterator<Item = &'w ActionRecord> {
        self.tried.get(&self.build_key(remediation)).into_iter().flatten().copied()
    }

    /// Whether containment has ended while it is needed, or the attacker has since used the account that was secured.
    fn has_recurred(&self, remediation: &RemediationGoal, action_record: &ActionRecord) -> bool {
        match action_record.inactive_reason {
            Some(InactiveReason::Lost) => return true,
            Some(InactiveReason::Expired { is_early: true }) if remediation.is_urgent => return true,
            _ => {}
        }
        let ended = if remediation.goal.is_reopened_by_login() {
            action_record.action.finished
        } else {
            action_record.action.expires
        };
        let used = ended
            .and_then(|ended| Some((ended, self.find_last_malicious_use(remediation.node.or(remediation.host)?)?)));
        used.is_some_and(|(ended, (time, cursor))| {
            time.duration_since(ended) > MAX_CLOCK_SKEW && cursor > action_record.finished_cursor
        })
    }

    pub fn get_status(&self, remediation: &RemediationGoal) -> GoalStatus {
        let ruled_out =
            |reason: &str| GoalStatus::RuledOut(remediation.describe_unmet(&self.case.findings.graph, reason));
        for action_record in self.list_attempts(remediation) {
            let action = &action_record.action;
            match action.status {
                // An automatic survey replaces the manual fallback for an unreachable host, unless it has reached its
                // attempt limit.
                ActionStatus::Running
                    if remediation.phase != Phase::Survey
                        || self.count_failures(remediation, &action.step.call.capability) >= MAX_ATTEMPTS =>
                {
                    return GoalStatus::Achieved;
                }
                // An action with an unknown outcome is not retried before the next survey.
                ActionStatus::Succeeded | ActionStatus::Unknown
                    if action_record.finished_cursor > remediation.since
                        && !self.has_recurred(remediation, action_record) =>
                {
                    return GoalStatus::Achieved;
                }
                ActionStatus::Undone
                    if remediation.phase == Phase::Contain && action_record.cursor > self.case.state.replan_cursor =>
                {
                    return ruled_out(&format!("{} was undone", action.id));
                }
                _ => {}
            }
        }
        let node = remediation.node.map(|node| &self.case.findings.graph[node]);
        let is_change = matches!(remediation.phase, Phase::Contain | Phase::Evict | Phase::Harden);
        if is_change && node.is_some_and(|node| node.class == NodeClass::Account && node.must_stay_up) {
            return ruled_out("a responder said to leave it alone");
        }
        if self.declined.contains(&self.build_key(remediation)) {
            return ruled_out("the proposal was rejected");
        }
        let mut capabilities = self.case.list_capabilities(remediation.goal).peekable();
        let any_statement = !self.case.state.assertions.is_empty();
        if any_statement
            && capabilities.peek().is_some()
            && capabilities.all(|manifest| self.is_forbidden(remediation, &manifest.name))
        {
            return ruled_out("a responder ruled it out");
        }
        GoalStatus::Open
    }

    pub fn is_forbidden(&self, remediation: &RemediationGoal, capability: &str) -> bool {
        let graph = &self.case.findings.graph;
        let nodes =
            [remediation.node, remediation.host].into_iter().flatten().map(|node| graph[node].name.as_str().into());
        let names = nodes.chain(remediation.subject.iter().map(|(_, value)| to_argument_text(value)));
        self.case.state.assertions.iter().any(|(statement, _)| statement.forbids_capability(capability, names.clone()))
    }

    /// The number of failures of `capability` for `remediation`. One rollback counts as the attempt limit.
    pub fn count_failures(&self, remediation: &RemediationGoal, capability: &str) -> usize {
        let attempts = self.list_attempts(remediation).filter(|action_record| {
            let step = &action_record.action.step;
            step.call.capability == capability
                && !step.manual
                && !action_record.unreachable
                && action_record.cursor > self.case.state.replan_cursor
        });
        let weights = attempts.map(|action_record| match action_record.action.status {
            ActionStatus::Reverted => 3 * MAX_ATTEMPTS,
            // A crash or a lost connection says nothing about the capability.
            ActionStatus::Failed if action_record.cause == Some(FailureCause::Interrupted) => 0,
            ActionStatus::Failed | ActionStatus::Unknown => 3,
            // The action succeeded, but the target has reappeared.
            ActionStatus::Succeeded
                if remediation.subject.is_some()
                    && action_record.action.expires.is_none()
                    && action_record.action.step.impact != Impact::None =>
            {
                2
            }
            _ => 0,
        });
        weights.sum::<usize>() / 3
    }
}
