//! Stair's planner with one component removed. The harness and its guards are unchanged.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use stair_analysis::investigation::investigate;
use stair_api::{Candidate, EvidenceKind, PlanEvaluation, Result};
use stair_planning::experience::Experience;
use stair_planning::objectives::{IncidentContext, Objective, Phase, build_response_plan};
use stair_planning::planner::{Planner, PlannerOutput, PlanningContext, gate};

#[derive(Debug, Clone, Copy)]
pub enum PlannerComponent {
    Experience,
    Graph,
    StageAgents,
    Lookahead,
    Abstention,
    Feedback,
}

pub struct AblatedPlanner {
    pub inner: Arc<dyn Planner>,
    pub without: PlannerComponent,
}

impl Planner for AblatedPlanner {
    fn plan(&self, context: &PlanningContext) -> Result<PlannerOutput> {
        match self.without {
            PlannerComponent::Experience => {
                self.inner.plan(&PlanningContext { experience: &Experience::default(), ..*context })
            }
            PlannerComponent::Graph => self.plan_from_the_alerts(context),
            PlannerComponent::StageAgents => self.plan_in_any_order(context),
            PlannerComponent::Lookahead => self.inner.plan(context).map(|planned| discard_ranking(planned, context)),
            PlannerComponent::Abstention => {
                let mut planned = self.inner.plan(context)?;
                planned.deliberation.threshold = -1.0;
                Ok(planned)
            }
            PlannerComponent::Feedback => self.plan_each_change_once(context),
        }
    }
}

impl AblatedPlanner {
    /// Drops the surveys and host logs, so only entities that the alerts name are acted on.
    fn plan_from_the_alerts(&self, context: &PlanningContext) -> Result<PlannerOutput> {
        let mut ledger = context.case.state.clone();
        ledger.surveys.clear();
        ledger.evidence.retain(|evidence| evidence.kind == EvidenceKind::Input);
        Arc::make_mut(&mut ledger.aggregates).retain(|(_, fetched_from), _| fetched_from.is_none());
        let findings = investigate(&ledger, &context.case.workspace.config);
        let case = IncidentContext { state: &ledger, findings: &findings, ..context.case };
        let open = context.objectives[0];
        match build_response_plan(case).objectives.iter().find(|objective| objective.key == open.key) {
            Some(objective) => self.inner.plan(&PlanningContext { case, objectives: &[objective], ..*context }),
            None => Ok(build_empty_plan(open)),
        }
    }

    /// No router puts the stages in order.
    fn plan_in_any_order(&self, context: &PlanningContext) -> Result<PlannerOutput> {
        let objective = derive_random_index(context) % context.objectives.len();
        let planned = self.inner.plan(&PlanningContext { objectives: &[context.objectives[objective]], ..*context })?;
        Ok(PlannerOutput { objective, ..planned })
    }

    /// Neither a failed check nor the final validation causes a retry.
    fn plan_each_change_once(&self, context: &PlanningContext) -> Result<PlannerOutput> {
        let open = context.objectives[0];
        let changes = matches!(open.phase, Phase::Contain | Phase::Evict | Phase::Harden | Phase::Restart);
        if changes && context.case.state.proposals.iter().any(|offered| offered.objective == open.key) {
            return Ok(build_empty_plan(open));
        }
        self.inner.plan(&PlanningContext { objectives: &[open], ..*context })
    }
}

/// Picks any candidate of the majority's class, and computes the consistency from the votes alone.
fn discard_ranking(mut planned: PlannerOutput, context: &PlanningContext) -> PlannerOutput {
    let PlanEvaluation { candidates, consistency, .. } = &mut planned.deliberation;
    let Some(best) = candidates.first() else { return planned };
    let classify = |candidate: &Candidate| (candidate.steps.is_empty(), candidate.steps.iter().any(|step| step.manual));
    let equivalent: Vec<_> =
        (0..candidates.len()).filter(|index| classify(&candidates[*index]) == classify(best)).collect();
    let votes: u32 = candidates.iter().map(|candidate| candidate.votes).sum();
    let agreeing: u32 = equivalent.iter().map(|index| candidates[*index].votes).sum();
    *consistency = f64::from(agreeing) / f64::from(votes.max(1));
    candidates.swap(0, equivalent[derive_random_index(context) % equivalent.len()]);
    planned
}

/// A deterministic pseudo-random index.
fn derive_random_index(context: &PlanningContext) -> usize {
    let mut hasher = DefaultHasher::new();
    context.case.workspace.config.hosts.keys().for_each(|name| name.hash(&mut hasher));
    context.case.state.proposals.len().hash(&mut hasher);
    hasher.finish() as usize
}

fn build_empty_plan(objective: &Objective) -> PlannerOutput {
    let deliberation = PlanEvaluation {
        stage: objective.phase.to_stage(),
        focus: objective.focus.clone(),
        candidates: Vec::new(),
        consistency: 1.0,
        threshold: gate::DEFAULT_THRESHOLD,
        calibrated: false,
        reasoner: "benchmark variant".into(),
        notice: None,
        experience: Vec::new(),
    };
    PlannerOutput::from_first_objective(deliberation)
}
