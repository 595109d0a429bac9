//! Converts a model's response into steps, and rejects any candidate that the evidence does not support.
//!
//! Safety therefore does not depend on the model. For any γ, a candidate can be proposed only if each step is required
//! by the evidence, is read-only, or is a low-impact, reversible change to an attacker-owned target.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use serde_json::Value;
use stair_api::{ActionStatus, Arguments, CapabilityCall, Impact, PlanEvaluation, ProposalStatus, Step};
use stair_harness::{Manifest, ParameterKind, guards, policy, to_argument_text};
use stair_model::prompt::sanitize_line;
use stair_model::responses::{MAX_STEPS, MAX_TEXT_CHARS, Plan, ToolCall, to_enum_literal};

use super::tool_set::{MANUAL_STEP, ToolEntry, ToolSet, WILDCARD, find_target_parameter, get_target_values};
use crate::objectives::{self, Objective, Phase};
use crate::planner::PlanningContext;
use crate::planner::agents::StageAgent;

const MAX_NAME_CHARS: usize = 60;

#[derive(Default)]
pub struct ValidatedCandidate {
    pub steps: Vec<Step>,
    /// The call selected for each of the objective's alternatives, by index.
    pub met: BTreeMap<usize, CapabilityCall>,
    /// Why it cannot be proposed. A responder can still select it, if the guards allow.
    pub objections: Vec<String>,
    /// Manual steps with model-written text.
    pub suggestions: Vec<Step>,
    pub experience: Vec<String>,
}

pub struct CandidateValidator<'a> {
    context: &'a PlanningContext<'a>,
    objective: &'a Objective,
    tool_set: &'a ToolSet<'a>,
    built_in: &'a PlanEvaluation,
    /// Addresses, domains and processes that the evidence already has Stair block or kill.
    attacker_owned: HashSet<(Option<&'a str>, &'a Value)>,
}

/// A partly parsed response. Each required step has the targets selected so far.
#[derive(Default)]
struct PartialCandidate<'a> {
    needed: BTreeMap<usize, (&'a Step, HashSet<&'a Value>)>,
    beyond: Vec<Step>,
}

/// The scope in which a target value is unique (global or one host), if the target can be wholly attacker-owned.
fn get_target_scope<'a>(manifest: &Manifest, call: &'a CapabilityCall) -> Option<Option<&'a str>> {
    match find_target_parameter(manifest).filter(|parameter| parameter.guard.is_some())?.kind {
        ParameterKind::Network | ParameterKind::Domain => Some(None),
        ParameterKind::Process => Some(call.host.as_deref()),
        _ => None,
    }
}

impl<'a> CandidateValidator<'a> {
    pub fn new(
        context: &'a PlanningContext,
        objective: &'a Objective,
        menu: &'a ToolSet,
        built_in: &'a PlanEvaluation,
    ) -> Self {
        let confirmed = context.objectives.iter().filter(|objective| objective.pending_verdict.is_none());
        let steps = confirmed.flat_map(|objective| &objective.alternatives).flat_map(|need| &need.options);
        let owned = steps.filter_map(|step| {
            let manifest = context.case.catalog.get(&step.call.capability)?;
            let scope = get_target_scope(manifest, &step.call)?;
            Some(get_target_values(manifest, &step.call).iter().map(move |value| (scope, value)))
        });
        Self { context, objective, tool_set: menu, built_in, attacker_owned: owned.flatten().collect() }
    }

    pub fn validate_plan(&self, plan: Plan) -> ValidatedCandidate {
        let (mut reviewed, mut draft) = (ValidatedCandidate::default(), PartialCandidate::default());
        for tool_call in plan.steps.iter().take(MAX_STEPS) {
            let read = match self.tool_set.entries.iter().find(|entry| entry.manifest.name == tool_call.tool) {
                _ if tool_call.tool == MANUAL_STEP => {
                    self.build_manual_suggestion(tool_call).map(|step| reviewed.suggestions.push(step))
                }
                Some(entry) => self.resolve_tool_call(entry, tool_call, &mut draft),
                None => Err("it is not a tool on offer".into()),
            };
            let objection = read
                .err()
                .map(|cause| format!("{} cannot be used: {cause}.", sanitize_line(&tool_call.tool, MAX_NAME_CHARS)));
            reviewed.objections.extend(objection);
        }
        let needed = self.build_required_steps(draft.needed);
        let beyond = draft.beyond.into_iter().unique_by(|step| format!("{:?}", step.call)).collect_vec();
        reviewed.objections.extend(beyond.iter().filter_map(|step| self.find_objection(step)));
        reviewed.met = needed.iter().map(|(need, step)| (*need, step.call.clone())).collect();
        reviewed.steps = needed.into_values().chain(beyond).collect();
        if reviewed.steps.is_empty() && reviewed.objections.is_empty() {
            reviewed.objections.push("The answer holds no step that Stair can take.".into());
        }
        self.apply_experience(&mut reviewed);
        let justification = Some(sanitize_line(&plan.justification, MAX_TEXT_CHARS)).filter(|text| !text.is_empty());
        if let Some((step, justification)) = reviewed.steps.first_mut().zip(justification) {
            step.reason = format!("{} (The model's words: “{justification}”)", step.reason);
        }
        reviewed
    }

    fn build_manual_suggestion(&self, tool_call: &ToolCall) -> Result<Step, String> {
        let text =
            sanitize_line(tool_call.arguments.get("text").and_then(Value::as_str).unwrap_or_default(), MAX_TEXT_CHARS);
        let call = CapabilityCall {
            capability: MANUAL_STEP.into(),
            host: None,
            arguments: [("text".into(), text.into())].into(),
        };
        let reason = "These are the model's own words, and nothing has checked them.".into();
        Ok(Step { reason, ..self.render_step(&call)? })
    }

    fn render_step(&self, call: &CapabilityCall) -> Result<Step, String> {
        self.context.case.catalog.build_step(self.context.case.workspace, call, false).map_err(|error| error.message)
    }

    /// Model output is never used as an argument value: it only selects among the offered values.
    fn resolve_tool_call(
        &self,
        entry: &'a ToolEntry,
        tool_call: &ToolCall,
        draft: &mut PartialCandidate<'a>,
    ) -> Result<(), String> {
        let (manifest, host) = (entry.manifest, tool_call.host.as_deref().filter(|host| *host != WILDCARD));
        let find_host = |literal: &str| entry.hosts.iter().find(|name| to_enum_literal(name) == literal);
        let host = host.map(|literal| find_host(literal).map_or(literal, String::as_str));
        let labels = match find_target_parameter(manifest).map(|parameter| tool_call.arguments.get(&parameter.name)) {
            None => vec![WILDCARD.into()],
            Some(Some(Value::Array(labels))) if !labels.is_empty() => labels.iter().map(to_argument_text).collect(),
            Some(Some(label)) => vec![to_argument_text(label)],
            Some(None) => return Err("it names no target".into()),
        };
        let unknown = |label: &str| format!("{} is not among its targets", sanitize_line(label, MAX_NAME_CHARS));
        let named = labels.iter().map(AsRef::as_ref).filter(|label| *label != WILDCARD);
        let picked: Vec<&Value> =
            named.map(|label| entry.targets.get(label).ok_or_else(|| unknown(label))).try_collect()?;
        let has_wildcard = picked.len() < labels.len();

        let mut offers =
            self.tool_set.needed.iter().filter(|(_, step)| step.call.capability == manifest.name).peekable();
        if offers.peek().is_none() {
            draft.beyond.push(self.build_optional_step(entry, host, &picked)?);
            return Ok(());
        }
        let mut has_match = false;
        for (need, step) in offers.filter(|(_, step)| host.is_none() || step.call.host.as_deref() == host) {
            let own = get_target_values(manifest, &step.call);
            let chosen = own.iter().filter(|value| has_wildcard || picked.contains(value)).collect_vec();
            if has_wildcard || !chosen.is_empty() {
                has_match = true;
                let (first, targets) = draft.needed.entry(*need).or_insert_with(|| (step, HashSet::new()));
                targets.extend(chosen.into_iter().filter(|_| first.call.capability == manifest.name));
            }
        }
        has_match.ok_or_else(|| "no open goal has that target on that host".into())
    }

    fn build_optional_step(&self, entry: &ToolEntry, host: Option<&str>, picked: &[&Value]) -> Result<Step, String> {
        let (case, manifest) = (self.context.case, entry.manifest);
        let graph = &case.findings.graph;
        let host = host.filter(|host| entry.hosts.iter().any(|proposal_record| proposal_record == host));
        let (host, index) =
            host.and_then(|name| Some((name, graph.find_host(name)?))).ok_or("it names no host on offer")?;
        let (grounded, done) = (
            self.tool_set.list_matching_nodes(manifest, index).collect_vec(),
            self.tool_set.list_handled_targets(manifest, host),
        );
        let node_of = |value| grounded.iter().find(|(known, _)| known == value && !done.contains(value));
        let nodes: Option<Vec<_>> = picked.iter().map(|value| node_of(*value).map(|(_, node)| *node)).collect();
        let nodes = nodes.ok_or("its target is not on that host, or it is done")?;
        let mut arguments = Arguments::new();
        if let Some(parameter) = find_target_parameter(manifest) {
            let values = picked.iter().copied().unique().cloned().collect_vec();
            let first = values.first().cloned().ok_or("it names no target")?;
            arguments.insert(parameter.name.clone(), if parameter.list { values.into() } else { first });
        }
        let mut step = self.render_step(&CapabilityCall {
            capability: manifest.name.clone(),
            host: Some(host.into()),
            arguments,
        })?;
        let access = case.state.get_last_survey(host).map(|survey_record| &survey_record.survey.access);
        guards::check_call(case.workspace, manifest, &step.call, &objectives::build_profile(case, Some(index)), access)
            .and_then(|()| policy::count_step_approvals(&case.workspace.config, &step))
            .map_err(|error| error.message)?;
        let nodes = if nodes.is_empty() { vec![index] } else { nodes };
        step.targets = nodes.iter().map(|node| graph[*node].id.clone()).unique().collect();
        step.reason.clone_from(&manifest.summary);
        Ok(step)
    }

    /// Persistence mechanisms restore each other, so an eviction always has all of its steps, in order.
    fn build_required_steps(&self, needed: BTreeMap<usize, (&Step, HashSet<&Value>)>) -> BTreeMap<usize, Step> {
        if self.objective.phase == Phase::Evict && !needed.is_empty() {
            let default_step = self.built_in.candidates.iter().take(1).flat_map(|best| best.steps.iter()).enumerate();
            let whole = default_step
                .map(|(need, default_step)| (need, needed.get(&need).map_or(default_step, |(step, _)| step).clone()));
            return whole.collect();
        }
        needed.into_iter().map(|(need, (step, targets))| (need, self.restrict_targets(step, &targets))).collect()
    }

    fn restrict_targets(&self, step: &Step, selected: &HashSet<&Value>) -> Step {
        let case = self.context.case;
        let narrow = || {
            let manifest = case.catalog.get(&step.call.capability)?;
            let all = Some(get_target_values(manifest, &step.call)).filter(|all| all.len() > selected.len())?;
            let mut call = step.call.clone();
            let values = all.iter().filter(|value| selected.contains(value)).cloned();
            call.arguments.insert(find_target_parameter(manifest)?.name.clone(), values.collect());
            let graph = &case.findings.graph;
            let nodes = step.targets.iter().filter_map(|id| graph.find_node(id)).map(|node| &graph[node]);
            let nodes = nodes.filter(|node| selected.contains(&Value::from(node.name.as_str()))).collect_vec();
            let reason = nodes.iter().find_map(|node| node.rationales.first()).map_or(&manifest.summary, |it| &it.text);
            let rendered = case.catalog.build_step(case.workspace, &call, step.manual).ok()?;
            Some(Step {
                targets: nodes.iter().map(|node| node.id.clone()).collect(),
                reason: reason.clone(),
                ..rendered
            })
        };
        narrow().unwrap_or_else(|| step.clone())
    }

    fn find_objection(&self, step: &Step) -> Option<String> {
        let (state, call) = (self.context.case.state, &step.call);
        let manifest = self.context.case.catalog.get(&call.capability)?;
        let targets = get_target_values(manifest, call);
        let is_attacker_owned =
            |scope| !targets.is_empty() && targets.iter().all(|value| self.attacker_owned.contains(&(scope, value)));
        let is_low_risk = step.impact == Impact::Low && step.undo.is_some();
        let names = || targets.iter().map(to_argument_text).chain(call.host.as_deref().map(Into::into));
        let ruled_out =
            state.assertions.iter().any(|(statement, _)| statement.forbids_capability(&call.capability, names()));
        let rejected = state
            .proposals
            .iter()
            .filter(|proposal_record| proposal_record.proposal.status == ProposalStatus::Rejected);
        let rejected = rejected
            .flat_map(|proposal_record| proposal_record.proposal.steps.iter())
            .any(|earlier| earlier.call == *call);
        let cause = match step.impact {
            _ if ruled_out || rejected => "a responder ruled it out",
            Impact::None => return None,
            _ if is_low_risk && get_target_scope(manifest, call).is_some_and(is_attacker_owned) => return None,
            _ => "the evidence does not call for it, so only a person can choose it",
        };
        Some(format!("{}: {cause}.", step.title))
    }

    fn apply_experience(&self, reviewed: &mut ValidatedCandidate) {
        let (case, agent) = (self.context.case, StageAgent::from_stage(self.objective.phase.to_stage()));
        for step in &reviewed.steps {
            let advice = agent.assess_step(case, self.context.experience, step);
            if advice.avoid { &mut reviewed.objections } else { &mut reviewed.experience }.extend(advice.citation);
            let failed = case.state.actions.iter().filter(|it| !it.unreachable && it.cursor > case.state.replan_cursor);
            let failed = failed.map(|action_record| &action_record.action).rfind(|action| {
                matches!(action.status, ActionStatus::Failed | ActionStatus::Reverted) && action.step.call == step.call
            });
            let repeats = failed.filter(|_| !step.manual);
            reviewed
                .objections
                .extend(repeats.map(|it| format!("{}: it repeats {} ({}).", step.title, it.id, it.status)));
        }
        let options = self.objective.alternatives.iter().flat_map(|need| &need.options);
        let avoided = options.map(|step| agent.assess_step(case, self.context.experience, step)).filter(|it| it.avoid);
        let cited = std::mem::take(&mut reviewed.experience).into_iter().chain(avoided.filter_map(|it| it.citation));
        reviewed.experience = cited.unique().collect();
    }
}
