//! One planning step: route to a stage, sample candidates from its agent, and apply the consistency gate.

pub mod agents;
mod builtin;
pub mod calibration;
mod checks;
pub mod gate;
mod model;
mod question;

use std::sync::atomic::AtomicBool;

use stair_api::format::format_count;
use stair_api::{PlanEvaluation, Result, Step};

pub use self::builtin::BuiltInPlanner;
pub use self::checks::{find_disputed_target_check, find_requested_check};
pub use self::model::{MAX_REPORT_BYTES, ModelReasoner};
pub use self::question::build_question;
use crate::experience::Experience;
use crate::objectives::{IncidentContext, Objective, Phase};
use stair_types::schema::EventPayload;

/// The name of the reasoner that needs no model.
pub const BUILT_IN: &str = "built-in";

pub struct PlanningContext<'a> {
    pub case: IncidentContext<'a>,
    pub experience: &'a Experience,
    pub thresholds: &'a gate::Thresholds,
    /// The open objectives that no question defers, in execution order. Never empty.
    pub objectives: &'a [&'a Objective],
    pub cancelled: &'a AtomicBool,
}

pub struct PlannerOutput {
    /// An index into [`PlanningContext::objectives`].
    pub objective: usize,
    /// If it passes the gate, its first candidate is proposed. A candidate with no steps skips the objective.
    pub deliberation: PlanEvaluation,
    /// Stored with the decision.
    pub records: Vec<EventPayload>,
    /// The model's prompts and responses.
    pub transcript: Option<Vec<u8>>,
}

impl PlannerOutput {
    pub fn from_first_objective(deliberation: PlanEvaluation) -> Self {
        Self { objective: 0, deliberation, records: Vec::new(), transcript: None }
    }
}

/// A planner's output is validated, guarded and approved like any other input.
pub trait Planner: Send + Sync {
    fn plan(&self, context: &PlanningContext) -> Result<PlannerOutput>;
}

/// The leading objectives in `open` among which a router may choose. Containment and preservation precede eviction and
/// hardening.
pub fn list_ready_objectives<'a, 'b>(open: &'a [&'b Objective]) -> &'a [&'b Objective] {
    let group = |objective: &Objective| match objective.phase {
        _ if objective.pending_verdict.is_some() => None,
        Phase::Contain | Phase::Assess | Phase::Preserve => Some(Phase::Contain),
        Phase::Evict | Phase::Harden => Some(Phase::Evict),
        _ => None,
    };
    open.chunk_by(|a, b| group(a).is_some() && group(a) == group(b)).next().unwrap_or_default()
}

/// A title for steps that are proposed together.
pub fn format_steps_title(steps: &[Step]) -> String {
    let Some((first, rest)) = steps.split_first() else { return "Leave it alone".into() };
    // A different capability is more informative than the same one on a second host.
    let of_another_kind = rest.iter().find(|step| step.call.capability != first.call.capability);
    let Some(second) = of_another_kind.or(rest.first()) else { return first.title.clone() };
    let (initial, remainder) = second.title.split_at_checked(1).unwrap_or(("", &second.title));
    let second = initial.to_lowercase() + remainder;
    match rest.len() - 1 {
        0 => format!("{}, and {second}", first.title),
        more => format!("{}, {second}, and {}", first.title, format_count(more, "more step")),
    }
}
