//! Who must agree before a step runs.

use std::collections::BTreeSet;

use jiff::Timestamp;
use stair_api::{Channel, ErrorKind, Impact, Proposal, Result, Step};
use stair_config::{Config, PolicyDecision, PolicyRule, matches_pattern};

/// The only thing that the harness executes. Only [`approve`] makes one.
#[derive(Debug, Clone)]
pub struct ApprovedStep(Step);

impl ApprovedStep {
    pub fn get_step(&self) -> &Step {
        &self.0
    }
}

fn matches_step(rule: &PolicyRule, step: &Step) -> bool {
    let is_match = |patterns: &[String], name: Option<&str>| {
        patterns.is_empty() || name.is_some_and(|name| patterns.iter().any(|pattern| matches_pattern(pattern, name)))
    };
    is_match(&rule.capabilities, Some(&step.call.capability))
        && is_match(&rule.hosts, step.call.host.as_deref())
        && (rule.impacts.is_empty() || rule.impacts.contains(&step.impact))
}

/// 0, 1 or 2. In shadow mode no change runs by itself, so each stays a proposal.
pub fn count_step_approvals(config: &Config, step: &Step) -> Result<u8> {
    let strictest = config.policy.rules.iter().filter(|rule| matches_step(rule, step)).max_by_key(|rule| rule.decision);
    let only_reads = step.impact == Impact::None && !step.manual;
    match strictest.map_or(if only_reads { PolicyDecision::Allow } else { PolicyDecision::Ask }, |rule| rule.decision) {
        PolicyDecision::Allow => Ok(u8::from(config.policy.shadow && !only_reads)),
        PolicyDecision::Ask => Ok(1),
        PolicyDecision::TwoApprovers => Ok(2),
        PolicyDecision::Forbid => {
            let location = step.call.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
            let reason = strictest.and_then(|rule| rule.reason.as_ref()).map(|reason| format!(": {reason}"));
            let capability = &step.call.capability;
            Err(ErrorKind::Forbidden
                .error(format!("policy forbids {capability}{location}{}", reason.unwrap_or_default())))
        }
    }
}

/// The most that any of `steps` needs.
pub fn count_approvals_needed(config: &Config, steps: &[Step]) -> Result<u8> {
    steps.iter().try_fold(0, |most, step| Ok(most.max(count_step_approvals(config, step)?)))
}

/// Fails in shadow mode.
pub fn check_shadow_mode(config: &Config) -> Result<()> {
    let message = "shadow mode only proposes; set policy.shadow = false in stair.toml to act";
    (!config.policy.shadow).ok_or_else(|| ErrorKind::Forbidden.error(message))
}

/// Judges by the policy as it is now, not as it was when the proposal was made.
pub fn check_approvals(config: &Config, proposal: &Proposal, now: Timestamp) -> Result<()> {
    let id = proposal.id;
    if now >= proposal.expires {
        return Err(ErrorKind::Stale.error(format!("{id} expired at {:.0}; plan again", proposal.expires)));
    }
    if let Some(rejection) = proposal.decisions.iter().find(|decision| !decision.approved) {
        return Err(ErrorKind::Stale.error(format!("{id} was rejected by {}", rejection.by.name)));
    }
    let people = proposal.decisions.iter().map(|decision| &decision.by).filter(|actor| actor.via != Channel::Stair);
    let approvers: BTreeSet<String> =
        people.map(|actor| actor.name.trim().to_lowercase()).filter(|name| !name.is_empty()).collect();
    let needed = count_approvals_needed(config, &proposal.steps)?;
    if approvers.len() < needed.into() {
        let who = if needed == 1 { "a named person" } else { "two different people" };
        return Err(ErrorKind::Forbidden.error(format!("{id} needs the approval of {who}")));
    }
    Ok(())
}

pub fn approve_proposal(config: &Config, proposal: &Proposal, now: Timestamp) -> Result<Vec<ApprovedStep>> {
    if proposal.steps.iter().any(|step| step.impact != Impact::None) {
        check_shadow_mode(config)?;
    }
    check_approvals(config, proposal, now)?;
    Ok(proposal.steps.iter().cloned().map(ApprovedStep).collect())
}
