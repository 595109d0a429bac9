//! Authorizes every approval and every change to a host: pause, shadow mode, policy and guards.

use foldhash::HashMap;
use jiff::Timestamp;
use stair_api::*;
use stair_harness::{ApprovedStep, EvaluationProfile, guards, policy};

use stair_planning::objectives::{self, IncidentContext};
use stair_state::IncidentState;

/// The operation to authorize.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Execute,
    /// A person carried them out, so Stair changes no host, and shadow mode is no obstacle.
    RecordAsDone,
    /// Allowed after an incident is closed, since its blocks outlive it.
    Extend,
    /// Allowed in any status and to any one person, since it is how a harmful change is stopped.
    Undo,
}

/// Fails if the incident's status or shadow mode rules the operation out.
pub fn check_mode(case: IncidentContext, ledger: &IncidentState, operation: Operation, steps: &[Step]) -> Result<()> {
    let blocking_status = ledger.status_override.filter(|status| match operation {
        Operation::Execute | Operation::RecordAsDone => true,
        Operation::Extend => *status == Status::Paused,
        Operation::Undo => false,
    });
    if let Some(status) = blocking_status {
        let status = format::format_label(status);
        return Err(ErrorKind::Forbidden.error(format!("{} is {status}; resume it first", ledger.id)));
    }
    let changes_host = |step: &Step| match operation {
        Operation::RecordAsDone => false,
        Operation::Undo => !step.manual,
        Operation::Execute | Operation::Extend => step.impact != Impact::None,
    };
    if steps.iter().any(changes_host) { policy::check_shadow_mode(&case.workspace.config) } else { Ok(()) }
}

/// Checks `steps` against stored facts. The harness checks again against the live host before it acts.
pub fn check_guards<'a>(case: IncidentContext, steps: impl IntoIterator<Item = &'a Step>) -> Result<()> {
    let mut profiles = HashMap::default();
    for Step { call, .. } in steps {
        let Some(manifest) = case.catalog.get(&call.capability) else { continue };
        let survey_record = call.host.as_ref().and_then(|host| case.state.get_last_survey(host));
        let profile = profiles.entry(&call.host).or_insert_with(|| build_call_profile(case, call));
        guards::check_call(
            case.workspace,
            manifest,
            call,
            profile,
            survey_record.map(|survey_record| &survey_record.survey.access),
        )?;
    }
    Ok(())
}

/// Adds the approval of `by` to `proposal`. Returns its steps, or `None` while a second approval is missing.
///
/// `ledger` is the one that the caller's transaction holds, which can be newer than that of `case`.
pub fn authorize_proposal(
    case: IncidentContext,
    ledger: &IncidentState,
    operation: Operation,
    mut proposal: Proposal,
    by: &Actor,
) -> Result<Option<Vec<ApprovedStep>>> {
    let (config, now) = (&case.workspace.config, Timestamp::now());
    check_mode(case, ledger, operation, &proposal.steps)?;
    check_guards(case, proposal.steps.iter().filter(|step| step.manual || operation != Operation::Execute))?;
    if proposal.decisions.iter().any(|decision| decision.by.name.eq_ignore_ascii_case(&by.name)) {
        let message = format!("you have approved {} already; it needs a second person", proposal.id);
        return Err(ErrorKind::Forbidden.error(message));
    }
    proposal.decisions.push(Decision { by: by.clone(), approved: true, reason: None, at: now });
    let is_first_of_two = usize::from(policy::count_approvals_needed(config, &proposal.steps)?)
        > proposal.decisions.len()
        && by.via != Channel::Stair
        && now < proposal.expires;
    match operation {
        _ if is_first_of_two => Ok(None),
        Operation::RecordAsDone => policy::check_approvals(config, &proposal, now).map(|()| Some(Vec::new())),
        _ => policy::approve_proposal(config, &proposal, now).map(Some),
    }
}

pub fn build_call_profile(case: IncidentContext, call: &CapabilityCall) -> EvaluationProfile {
    objectives::build_profile(case, call.host.as_ref().and_then(|name| case.findings.graph.find_host(name)))
}
