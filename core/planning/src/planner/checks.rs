//! Read-only checks that may inform a model which abstained.

use stair_api::{CapabilityCall, Impact, NodeClass, PlanEvaluation, Step};
use stair_harness::policy;

use crate::objectives::{IncidentContext, Objective};

fn can_run_without_approval(case: IncidentContext, check: &Step) -> bool {
    let is_new = case.state.actions.iter().all(|action_record| action_record.action.step.call != check.call);
    let host = check.call.host.as_ref().and_then(|name| case.findings.graph.find_host(name));
    check.impact == Impact::None
        && is_new
        && case.is_reachable(host)
        && policy::count_step_approvals(&case.workspace.config, check) == Ok(0)
}

/// A read-only step of a candidate in `abstained` that `objective` does not already require.
pub fn find_requested_check(case: IncidentContext, objective: &Objective, abstained: &PlanEvaluation) -> Option<Step> {
    let is_needed = |step: &Step| {
        objective
            .alternatives
            .iter()
            .flat_map(|need| &need.options)
            .any(|option| option.call.capability == step.call.capability)
    };
    let mut steps = abstained.candidates.iter().flat_map(|candidate| candidate.steps.iter());
    steps.find(|step| !is_needed(step) && can_run_without_approval(case, step)).cloned()
}

/// A read-only check of a target that only some candidates would change.
pub fn find_disputed_target_check(case: IncidentContext, abstained: &PlanEvaluation) -> Option<Step> {
    let graph = &case.findings.graph;
    let sampled = || abstained.candidates.iter().filter(|candidate| candidate.votes > 0 && !candidate.steps.is_empty());
    let is_disputed = |id: &&String| sampled().any(|other| other.steps.iter().all(|step| !step.targets.contains(id)));
    let changes = sampled().flat_map(|candidate| candidate.steps.iter()).filter(|step| step.impact != Impact::None);
    let mut targets =
        changes.flat_map(|step| step.targets.iter().take(8).filter(is_disputed).map(move |id| (step, id)));
    targets.find_map(|(step, id)| {
        let node = &graph[graph.find_node(id)?];
        let (capability, parameter) = match node.class {
            NodeClass::File => ("inspect_file", "path"),
            NodeClass::Address | NodeClass::Domain | NodeClass::Account | NodeClass::Endpoint => {
                ("search_logs", "text")
            }
            _ => return None,
        };
        let arguments = [(parameter.into(), node.name.as_str().into())].into();
        let call = CapabilityCall { capability: capability.into(), host: step.call.host.clone(), arguments };
        let check = case.catalog.build_step(case.workspace, &call, false).ok()?;
        let reason = format!("The model's candidates disagree about {}", node.name);
        can_run_without_approval(case, &check).then(|| Step { targets: vec![id.clone()], reason, ..check })
    })
}
