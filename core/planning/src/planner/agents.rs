//! The six stage agents. Each has its own tools, its own working memory, and its own rule for reading experience.

use stair_api::format::{format_count, format_list, truncate_chars};
use stair_api::{Action, Effect, Stage, Step};
use stair_harness::Manifest;

use crate::experience::{Experience, StateFeatures, StoredExperience};
use crate::objectives::IncidentContext;

pub struct StageAgent {
    pub stage: Stage,
    pub responsibility: &'static str,
    /// Its rule for applying experience, as prompt text.
    pub rule: &'static str,
    /// The minimum similarity at which a high-risk record excludes an action.
    min_harm_similarity: f64,
}

/// An agent's assessment of the earlier uses of a capability.
#[derive(Debug, Clone, Default)]
pub struct ExperienceAssessment {
    pub successes: f64,
    pub failures: f64,
    pub avoid: bool,
    /// A sentence that cites the supporting record.
    pub citation: Option<String>,
}

const AGENTS: [StageAgent; 6] = [
    StageAgent {
        stage: Stage::Containment,
        responsibility: "Stop the attack from going on or spreading, without cutting off legitimate users.",
        rule: "Delay costs most here: avoid an action only if it did harm in nearly the same situation.",
        min_harm_similarity: 0.75,
    },
    StageAgent {
        stage: Stage::Assessment,
        responsibility: "Find out which hosts, accounts and files the attacker reached.",
        rule: "Looking harms nothing: prefer what found most before, and avoid nothing.",
        min_harm_similarity: f64::INFINITY,
    },
    StageAgent {
        stage: Stage::Preservation,
        responsibility: "Copy the evidence off the host before anything destroys it.",
        rule: "Evidence cannot be had later: avoid an action only if it did harm in the very same situation.",
        min_harm_similarity: 1.0,
    },
    StageAgent {
        stage: Stage::Eviction,
        responsibility: "Remove every artifact of the attacker, and nothing else.",
        rule: "Repeat what removed such artifacts, and avoid what broke a closely similar host.",
        min_harm_similarity: 0.65,
    },
    StageAgent {
        stage: Stage::Hardening,
        responsibility: "Close the initial access vector to anyone, not only to the address that was seen.",
        rule: "There is time to be careful: avoid whatever broke a service in any similar situation.",
        min_harm_similarity: 0.5,
    },
    StageAgent {
        stage: Stage::Restoration,
        responsibility: "Check that nothing came back, bring services up, and lift temporary containment.",
        rule: "Prefer what restored service before, and avoid what failed the same services.",
        min_harm_similarity: 0.8,
    },
];

impl StageAgent {
    pub fn from_stage(stage: Stage) -> &'static Self {
        &AGENTS[stage as usize]
    }

    pub fn list_tools<'a>(&self, case: IncidentContext<'a>) -> impl Iterator<Item = &'a Manifest> {
        case.catalog.iter().filter(|manifest| manifest.stages.contains(&self.stage))
    }

    /// Its own earlier actions in this incident, with their results.
    pub fn list_past_actions<'a>(&self, case: IncidentContext<'a>) -> impl Iterator<Item = &'a Action> {
        case.state.actions.iter().map(|action_record| &action_record.action).filter(|action| action.stage == self.stage)
    }

    pub fn assess_step(&self, case: IncidentContext, experience: &Experience, step: &Step) -> ExperienceAssessment {
        let capability = &step.call.capability;
        let mut advice = ExperienceAssessment::default();
        if step.manual {
            return advice;
        }
        let earlier_uses = self
            .list_past_actions(case)
            .filter(|action| action.step.call.capability == *capability && action.step.call.host == step.call.host);
        advice.failures = earlier_uses.filter(|action| action.effect == Some(Effect::Ineffective)).count() as f64;
        let records = experience.find_similar(self.stage, Some(capability), &StateFeatures::from_step(case, step));
        let high_risk = records.iter().find(|(stored, similarity)| {
            stored.lesson.effect == Effect::HighRisk && *similarity >= self.min_harm_similarity
        });
        let effective = records.iter().filter(|(stored, _)| stored.lesson.effect == Effect::Effective);
        advice.successes =
            effective.clone().map(|(stored, similarity)| f64::from(stored.lesson.count) * similarity).sum();
        advice.avoid = high_risk.is_some();
        advice.citation =
            match (high_risk, effective.clone().map(|(stored, _)| u64::from(stored.lesson.count)).sum::<u64>()) {
                (Some((StoredExperience { id, lesson }, _)), _) => Some(format!(
                    "Avoiding {capability}: in {} it did harm in a similar situation (record {id}: {}).",
                    lesson.origin,
                    truncate_chars(&lesson.feedback, 240)
                )),
                (None, 0) => None,
                (None, count) => Some(format!(
                    "{capability} worked {} in similar situations ({}).",
                    format_count(count, "time"),
                    format_list(effective.map(|(stored, _)| stored.id))
                )),
            };
        advice
    }
}
