//! Tests the cases themselves: every check must be able to pass, and every check of the intrusion able to fail.

use super::{Responder, TrialResult};
use crate::case::CheckKind;

/// Lists the defects of a case, given a `run` of the reference response or of no response.
pub fn list_case_defects(run: &TrialResult) -> Vec<String> {
    let passes_without_response = |kind| matches!(kind, CheckKind::Legitimate | CheckKind::Unchanged);
    let expected = |kind| run.trial.responder == Responder::Reference || passes_without_response(kind);
    let checks = run.checks.iter().filter(|check| check.has_passed() != expected(check.kind)).map(ToString::to_string);
    let steps = run.response.steps.iter().filter(|step| !step.succeeded);
    checks.chain(steps.map(|step| format!("{}: {}", step.title, step.result))).collect()
}
