//! Goal generators: from findings to remediation goals, with one module for each stage.

pub mod assessment;
mod common;
mod containment;
mod eviction;
mod hardening;
mod manual;
mod preservation;
mod restoration;

use super::context::IncidentContext;
use super::remediation_goal::RemediationGoal;

/// Within a phase, steps are proposed in this order.
const GENERATORS: &[fn(IncidentContext, &mut Vec<RemediationGoal>)] = &[
    assessment::add_survey_goals,
    containment::add_source_blocks,
    containment::add_callback_blocks,
    containment::add_ransomware_containment,
    containment::add_account_locks,
    preservation::add_preservation_goals,
    eviction::add_eviction_goals,
    hardening::add_hardening_goals,
    restoration::add_restoration_goals,
    manual::add_manual_goals,
];

/// Every goal that the findings call for, including those that are already achieved.
pub fn generate_goals(case: IncidentContext) -> Vec<RemediationGoal> {
    let mut remediations = Vec::new();
    for generate in GENERATORS {
        generate(case, &mut remediations);
    }
    remediations
}
