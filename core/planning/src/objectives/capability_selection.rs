//! From goals to steps: selects the capabilities that declare each goal in `achieves`.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde_json::Value;
use stair_api::format::truncate_chars;
use stair_api::{CapabilityCall, Error, ErrorKind, Result, Step};
use stair_harness::{EvaluationProfile, Manifest, guards, policy};

use super::history::{GoalHistory, MAX_ATTEMPTS};
use super::remediation_goal::RemediationGoal;
use super::{Goal, IncidentContext, Phase, build_profile};

/// After this many eviction rounds on one host, eviction becomes a manual step.
const MAX_EVICTION_ROUNDS: usize = 4;

/// The alternative steps for the goals that share one step.
#[derive(Debug, Clone)]
pub struct StepAlternatives {
    pub goal: Goal,
    /// The steps that guards, policy and feedback allow, lowest impact first. The last may be manual.
    pub options: Vec<Step>,
}

pub fn select_capabilities(
    case: IncidentContext,
    history: &GoalHistory,
    remediations: Vec<RemediationGoal>,
    in_doubt: bool,
    unmet: &mut IndexSet<String>,
) -> Vec<StepAlternatives> {
    let mut goals: HashMap<Goal, Vec<&Manifest>> = HashMap::default();
    let mut groups: IndexMap<_, Vec<RemediationGoal>, RandomState> = IndexMap::default();
    for (index, remediation) in remediations.into_iter().enumerate() {
        let manifests = goals.entry(remediation.goal).or_insert_with(|| {
            case.list_capabilities(remediation.goal)
                .sorted_by_key(|manifest| (manifest.manual_only, manifest.impact))
                .collect()
        });
        let takes_list = |manifest: &&Manifest| {
            remediation
                .subject
                .as_ref()
                .is_none_or(|(name, _)| manifest.find_parameter(name).is_none_or(|parameter| parameter.list))
        };
        // One invalid target can fail a whole list, so after a failure each target gets its own step.
        let failed = manifests.iter().any(|manifest| history.count_failures(&remediation, &manifest.name) > 0);
        let stays_in_list = remediation.goal.is_retried_in_batch() || remediation.phase == Phase::Validate;
        let separate_index = (!manifests.iter().all(takes_list) || failed && !stays_in_list).then_some(index);
        groups
            .entry((remediation.goal, remediation.host, remediation.arguments.clone(), separate_index))
            .or_default()
            .push(remediation);
    }
    let mut profiles = IndexMap::new();
    let mut needs = Vec::new();
    for remediations in groups.into_values() {
        let profile = profiles.entry(remediations[0].host).or_insert_with(|| build_profile(case, remediations[0].host));
        let manifests = &goals[&remediations[0].goal];
        let drafter = StepBuilder { case, history, profile, manifests, in_doubt };
        let subject = remediations.iter().find_map(|remediation| remediation.subject.as_ref());
        let parameters = manifests.iter().filter_map(|manifest| manifest.find_parameter(subject?.0));
        let max_items = parameters.map(|parameter| parameter.get_max_items()).min().unwrap_or(usize::MAX);
        for chunk in &remediations.into_iter().chunks(max_items) {
            drafter.add_alternatives(chunk.collect(), &mut needs, unmet);
        }
    }
    needs
}

/// The first error in `drafts`, if all of them are errors.
fn find_rejection(drafts: &[Result<Step>]) -> Option<Error> {
    let first = || drafts.iter().find_map(|draft| draft.as_ref().err()).cloned();
    (!drafts.iter().any(Result::is_ok))
        .then(|| first().unwrap_or_else(|| ErrorKind::NotFound.error("no capability does that")))
}

struct StepBuilder<'a> {
    case: IncidentContext<'a>,
    history: &'a GoalHistory<'a>,
    profile: &'a EvaluationProfile,
    manifests: &'a [&'a Manifest],
    /// Skips the guards, which reject suspected targets: the question shows the steps that confirmation would allow.
    in_doubt: bool,
}

impl StepBuilder<'_> {
    /// Adds each of `remediations` to `needs`, or to `unmet` with the reason.
    fn add_alternatives(
        &self,
        mut remediations: Vec<RemediationGoal>,
        needs: &mut Vec<StepAlternatives>,
        unmet: &mut IndexSet<String>,
    ) {
        let (goal, host, graph) = (remediations[0].goal, remediations[0].host, &self.case.findings.graph);
        let is_manual = !self.case.is_reachable(host) && host.is_some_and(|host| graph[host].in_inventory)
            || self.exceeds_eviction_limit(&remediations[0]);
        let mut drafts = self.build_checked_steps(&remediations, is_manual);
        if find_rejection(&drafts).is_some() {
            remediations.retain(|remediation| {
                let Some(error) =
                    find_rejection(&self.build_checked_steps(std::slice::from_ref(remediation), is_manual))
                else {
                    return true;
                };
                unmet.insert(remediation.describe_unmet(graph, &error.message));
                false
            });
            if remediations.is_empty() {
                return;
            }
            drafts = self.build_checked_steps(&remediations, is_manual);
        }
        let is_allowed = |manifest: &Manifest| {
            !remediations.iter().any(|remediation| self.history.is_forbidden(remediation, &manifest.name))
        };
        let has_attempts_left = |manifest: &Manifest| {
            remediations
                .iter()
                .all(|remediation| self.history.count_failures(remediation, &manifest.name) < MAX_ATTEMPTS)
        };
        let usable = self.manifests.iter().zip(drafts).filter(|(it, _)| is_allowed(it) && has_attempts_left(it));
        let mut options = usable.filter_map(|(_, draft)| draft.ok()).sorted_by_key(|step| step.manual).collect_vec();
        if options.iter().all(|step| !step.manual) {
            let mut allowed = self.manifests.iter().filter(|manifest| is_allowed(manifest));
            options.extend(allowed.find_map(|manifest| self.build_checked_step(manifest, &remediations, true).ok()));
        }
        if !options.is_empty() {
            needs.push(StepAlternatives { goal, options });
        } else if let [remediation] = &remediations[..] {
            unmet.insert(remediation.describe_unmet(graph, "every capability for it is ruled out, or has failed"));
        } else {
            // A capability that is rejected for the whole list may be allowed for a part of it.
            let second_half = remediations.split_off(remediations.len() / 2);
            self.add_alternatives(remediations, needs, unmet);
            self.add_alternatives(second_half, needs, unmet);
        }
    }

    /// One result for each capability.
    fn build_checked_steps(&self, remediations: &[RemediationGoal], manual: bool) -> Vec<Result<Step>> {
        self.manifests.iter().map(|manifest| self.build_checked_step(manifest, remediations, manual)).collect()
    }

    /// Builds the step, and checks it against the guards and the policy.
    fn build_checked_step(&self, manifest: &Manifest, remediations: &[RemediationGoal], manual: bool) -> Result<Step> {
        let IncidentContext { findings, workspace, .. } = self.case;
        let step = self.build_step(manifest, remediations, manual)?;
        if !self.in_doubt {
            let survey_record = self.case.state.get_last_survey(findings.graph.get_host_name(remediations[0].host));
            guards::check_call(
                workspace,
                manifest,
                &step.call,
                self.profile,
                survey_record.map(|it| &it.survey.access),
            )?;
        }
        policy::count_step_approvals(&workspace.config, &step).map(|_| step)
    }

    fn exceeds_eviction_limit(&self, remediation: &RemediationGoal) -> bool {
        let (state, host) = (self.case.state, self.case.findings.graph.get_host_name(remediation.host));
        let evictions = state.actions.iter().filter(|action_record| {
            action_record.action.stage == Phase::Evict.to_stage()
                && action_record.action.step.call.host.as_deref() == Some(host)
                && action_record.cursor > state.replan_cursor
        });
        // A round ends with a survey of the host, regardless of interruptions.
        let round = |cursor| {
            state
                .list_full_surveys()
                .filter(|survey_record| survey_record.host == host && survey_record.cursor < cursor)
                .count()
        };
        remediation.phase == Phase::Evict
            && evictions.map(|action_record| round(action_record.cursor)).unique().count() >= MAX_EVICTION_ROUNDS
    }

    fn build_step(&self, manifest: &Manifest, remediations: &[RemediationGoal], manual: bool) -> Result<Step> {
        let graph = &self.case.findings.graph;
        let mut arguments = remediations[0].arguments.clone();
        arguments.retain(|name, _| manifest.find_parameter(name).is_some());
        for (name, value) in remediations.iter().filter_map(|remediation| remediation.subject.as_ref()) {
            let parameter = manifest
                .find_parameter(name)
                .ok_or_else(|| ErrorKind::Invalid.error(format!("{} takes no {name}", manifest.name)))?;
            match arguments
                .entry((*name).into())
                .or_insert_with(|| if parameter.list { Value::Array(Vec::new()) } else { value.clone() })
            {
                Value::Array(items) if parameter.list => items.push(value.clone()),
                _ => {}
            }
        }
        let call = CapabilityCall {
            capability: manifest.name.clone(),
            host: remediations[0].host.map(|host| graph[host].name.clone()),
            arguments,
        };
        let mut step = self.case.catalog.build_step(self.case.workspace, &call, manual)?;
        let nodes: IndexSet<_, RandomState> =
            remediations.iter().filter_map(|remediation| remediation.node.or(remediation.host)).collect();
        let reason = nodes
            .iter()
            .find_map(|node| graph[*node].rationales.first())
            .map(|ground| truncate_chars(&ground.text, 240));
        step.reason = match (reason, nodes.len()) {
            _ if remediations[0].phase > Phase::Harden || remediations[0].phase == Phase::Survey => {
                manifest.summary.clone()
            }
            (Some(reason), 2..) => format!("{reason} (and {} more)", nodes.len() - 1),
            (reason, _) => reason.unwrap_or_else(|| manifest.summary.clone()),
        };
        step.targets = nodes.iter().map(|node| graph[*node].id.clone()).collect();
        Ok(step)
    }
}
