//! An agent's tools, restricted to targets that are in the graph and not yet handled.

use std::collections::HashSet;

use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;
use stair_api::{ActionStatus, CapabilityCall, Disposition, Impact, NodeClass, Stage, Step};
use stair_harness::{Manifest, Parameter, ParameterKind, to_argument_text};
use stair_model::prompt::{estimate_tokens, sanitize_line};
use stair_model::responses::{self, Tool, to_enum_literal};

use crate::objectives::{IncidentContext, Objective};
use crate::planner::PlanningContext;
use crate::planner::agents::StageAgent;
use stair_analysis::graph::NodeIndex;
use stair_analysis::investigation::ArtifactKind;

/// The wildcard for a host or a target: every one that the open goals name.
pub const WILDCARD: &str = "*";
pub const MANUAL_STEP: &str = "manual_step";
const MAX_LABEL_CHARS: usize = 80;
const MAX_SUMMARY_CHARS: usize = 70;
/// The maximum share of the prompt for tools, in percent.
const MAX_PROMPT_PERCENT: usize = 40;
/// Limits on the hosts and targets of each tool, tried in order until the tools fit.
const TARGET_LIMITS: [usize; 3] = [12, 4, 2];
const MAX_NODES: usize = 200;

pub struct ToolSet<'a> {
    /// Each step with its index in the objective's alternatives.
    pub needed: Vec<(usize, &'a Step)>,
    pub entries: Vec<ToolEntry<'a>>,
    /// The suspected and confirmed nodes, and services, most important first.
    nodes: Vec<NodeIndex>,
    case: IncidentContext<'a>,
}

pub struct ToolEntry<'a> {
    pub manifest: &'a Manifest,
    pub hosts: Vec<String>,
    /// By label, since a value can be long, an object, or hold a secret.
    pub targets: IndexMap<String, Value>,
    is_needed: bool,
}

/// The parameter that names what a capability acts on. The evidence fills the others.
pub fn find_target_parameter(manifest: &Manifest) -> Option<&Parameter> {
    let is_read_only = manifest.impact == Impact::None && manifest.achieves.is_empty();
    manifest.parameters.iter().find(|it| it.guard.is_some() || it.required && (!it.list || is_read_only))
}

pub fn get_target_values<'a>(manifest: &Manifest, call: &'a CapabilityCall) -> &'a [Value] {
    match find_target_parameter(manifest).and_then(|parameter| call.arguments.get(&parameter.name)) {
        Some(Value::Array(values)) => values,
        value => value.map(std::slice::from_ref).unwrap_or_default(),
    }
}

fn format_label(value: &Value) -> String {
    let joined = value.as_object().map(|fields| fields.values().map(to_argument_text).join(": ").into());
    to_enum_literal(&sanitize_line(&joined.unwrap_or_else(|| to_argument_text(value)), MAX_LABEL_CHARS))
}

fn index_by_label(values: impl Iterator<Item = Value>, limit: usize) -> IndexMap<String, Value> {
    let mut labelled = IndexMap::new();
    for (number, value) in (1..).zip(values.unique().take(limit)) {
        let label = format_label(&value);
        let is_duplicate = label == WILDCARD || label.is_empty() || labelled.contains_key(&label);
        labelled
            .insert(if is_duplicate { format!("{label} ({number})").trim_start().to_owned() } else { label }, value);
    }
    labelled
}

impl<'a> ToolSet<'a> {
    pub fn new(context: &PlanningContext<'a>, objective: &'a Objective, budget: usize) -> Self {
        let (case, agent) = (context.case, StageAgent::from_stage(objective.phase.to_stage()));
        let needed = objective.alternatives.iter().enumerate().flat_map(|(index, need)| {
            // A manual step is offered only if no automatic step is safe.
            let is_safe = |step: &&Step| !step.manual && !agent.assess_step(case, context.experience, step).avoid;
            let mut options = need.options.iter().filter(is_safe).collect_vec();
            if options.is_empty() {
                options.extend(need.options.iter().filter(|step| step.manual));
            }
            options.into_iter().map(move |step| (index, step))
        });
        let nodes = case.findings.graph.iter_nodes();
        let nodes =
            nodes.filter(|(_, node)| node.disposition >= Disposition::Suspected || node.class == NodeClass::Service);
        let rank = |(_, node): &(_, &stair_analysis::graph::Node)| {
            (node.class != NodeClass::Address, node.disposition, node.priority)
        };
        let nodes = nodes.k_largest_by_key(MAX_NODES, rank).map(|(index, _)| index).collect();
        let mut tool_set = Self { needed: needed.collect(), entries: Vec::new(), nodes, case };

        let token_limit = budget * MAX_PROMPT_PERCENT / 100;
        let cost = |entry: &ToolEntry| estimate_tokens(&entry.to_tool().format_signature()) + 2;
        for limit in TARGET_LIMITS {
            tool_set.entries = tool_set.build_entries(agent, limit);
            if tool_set.entries.iter().map(cost).sum::<usize>() <= token_limit {
                break;
            }
        }
        let mut token_count = 0;
        tool_set.entries.retain(|entry| {
            let fits = token_count == 0 || token_count + cost(entry) <= token_limit;
            token_count += if fits { cost(entry) } else { 0 };
            fits
        });
        tool_set
    }

    pub fn list_tools(&self) -> Vec<Tool> {
        self.entries.iter().map(ToolEntry::to_tool).collect()
    }

    /// The tools for the open goals come first.
    fn build_entries(&self, agent: &StageAgent, limit: usize) -> Vec<ToolEntry<'a>> {
        let (case, graph) = (self.case, &self.case.findings.graph);
        let by_capability = self.needed.iter().map(|(_, step)| &step.call).into_group_map_by(|call| &call.capability);
        let names = self.needed.iter().map(|(_, step)| &step.call.capability).unique();
        let needed = names.filter_map(|name| {
            let (manifest, calls) = (case.catalog.get(name)?, &by_capability[name]);
            let mut hosts = calls.iter().filter_map(|call| call.host.clone()).unique().take(limit).collect_vec();
            if hosts.len() > 1 || !hosts.is_empty() && calls.iter().any(|call| call.host.is_none()) {
                hosts.insert(0, WILDCARD.into());
            }
            let targets =
                index_by_label(calls.iter().flat_map(|call| get_target_values(manifest, call)).cloned(), limit);
            Some(ToolEntry { manifest, hosts, targets, is_needed: true })
        });
        let hosts = self.needed.iter().filter_map(|(_, step)| graph.find_host(step.call.host.as_ref()?));
        let hosts = hosts.unique().filter(|host| case.is_reachable(Some(*host))).take(limit).collect_vec();
        let is_check = |manifest: &&Manifest| manifest.stages == [Stage::Assessment] && manifest.parameters.len() == 1;
        let others = agent.list_tools(case).chain(case.catalog.iter().filter(is_check)).unique_by(|it| &it.name);
        let others = others.filter(|manifest| !by_capability.contains_key(&manifest.name));
        needed.chain(others.filter_map(|manifest| self.build_optional_entry(manifest, &hosts, limit))).collect()
    }

    fn build_optional_entry(&self, manifest: &'a Manifest, hosts: &[NodeIndex], limit: usize) -> Option<ToolEntry<'a>> {
        let mut entry = ToolEntry { manifest, hosts: Vec::new(), targets: IndexMap::new(), is_needed: false };
        if manifest.name == MANUAL_STEP {
            return Some(entry);
        }
        let subject = find_target_parameter(manifest).map(|parameter| &parameter.name);
        if manifest.manual_only || manifest.parameters.iter().any(|it| it.required && Some(&it.name) != subject) {
            return None;
        }
        let mut values = Vec::new();
        for host in hosts {
            let name = &self.case.findings.graph[*host].name;
            let done = self.list_handled_targets(manifest, name);
            let open =
                self.list_matching_nodes(manifest, *host).map(|(value, _)| value).filter(|value| !done.contains(value));
            let before = values.len();
            values.extend(open.take(limit));
            if values.len() > before || subject.is_none() && !done.contains(&Value::Null) {
                entry.hosts.push(name.clone());
            }
        }
        entry.targets = index_by_label(values.into_iter(), limit);
        (!entry.hosts.is_empty()).then_some(entry)
    }

    /// The targets on `host` that `manifest` was already applied to. Null represents the host itself.
    pub fn list_handled_targets(&self, manifest: &Manifest, host: &str) -> HashSet<&'a Value> {
        let actions = self.case.state.actions.iter().map(|action_record| &action_record.action);
        let calls = actions.filter(|action| action.status != ActionStatus::Failed).map(|action| &action.step.call);
        let own = calls.filter(|call| call.capability == manifest.name && call.host.as_deref() == Some(host));
        own.flat_map(|call| get_target_values(manifest, call).iter().chain([&Value::Null])).collect()
    }

    /// The nodes on `host` that match the type of `manifest`'s target parameter.
    pub fn list_matching_nodes(
        &self,
        manifest: &Manifest,
        host: NodeIndex,
    ) -> impl Iterator<Item = (Value, NodeIndex)> {
        let findings = self.case.findings;
        let classes: &[NodeClass] = match find_target_parameter(manifest).map(|parameter| parameter.kind) {
            Some(ParameterKind::Network) => &[NodeClass::Address],
            Some(ParameterKind::Domain) => &[NodeClass::Domain],
            Some(ParameterKind::Account) => &[NodeClass::Account],
            Some(ParameterKind::Process) => &[NodeClass::Process],
            Some(ParameterKind::Path) => &[NodeClass::File],
            Some(ParameterKind::UrlPath) => &[NodeClass::Endpoint],
            Some(ParameterKind::Name) => &[NodeClass::Service],
            Some(ParameterKind::Line) if manifest.impact == Impact::None => &[NodeClass::Address, NodeClass::Account],
            _ => &[],
        };
        self.nodes.iter().filter_map(move |index| {
            let node = &findings.graph[*index];
            let value = match findings.artifacts.get(index).map(|artifact| &artifact.kind) {
                Some(ArtifactKind::Process { identity, .. }) => identity,
                _ if node.class == NodeClass::Process => return None,
                _ => &node.name,
            };
            let fits = classes.contains(&node.class) && node.host.is_none_or(|own| own == host);
            fits.then(|| (value.as_str().into(), *index))
        })
    }
}

impl ToolEntry<'_> {
    fn to_tool(&self) -> Tool {
        let parameter = find_target_parameter(self.manifest).map(|parameter| {
            let all = self.is_needed && self.targets.len() != 1;
            let values = all.then(|| WILDCARD.to_owned()).into_iter().chain(self.targets.keys().cloned());
            responses::Parameter { name: parameter.name.clone(), list: parameter.list, values: values.collect() }
        });
        let summary =
            self.manifest.summary.split([',', ';']).next().filter(|start| start.len() > MAX_SUMMARY_CHARS / 2);
        let summary = sanitize_line(summary.unwrap_or(&self.manifest.summary), MAX_SUMMARY_CHARS);
        Tool { name: self.manifest.name.clone(), summary, hosts: self.hosts.clone(), parameter }
    }
}
