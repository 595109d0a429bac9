//! The results of model calls, as the event log stores it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::format::format_count;
use crate::goals::ObjectiveKey;
use crate::values::{CapabilityCall, Effect, Stage};

use super::incident::EventKind;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelUsage {
    pub calls: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// In US dollars, if the configuration gives prices.
    pub cost: Option<f64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelEvent {
    Sampled(ModelSample),
    /// With no objective, no call is worth making for a while.
    Failed {
        objective: Option<ObjectiveKey>,
        cause: String,
    },
    Rehearsed {
        objective: ObjectiveKey,
        call: CapabilityCall,
        effect: Option<Effect>,
        result: String,
    },
    /// What the model found in a report in prose. Each name occurs in the text.
    Read {
        sha256: String,
        entities: Vec<ExtractedEntity>,
    },
}

/// One set of candidates, whether or not it passed the gate.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ModelSample {
    pub reasoner: String,
    pub objective: ObjectiveKey,
    pub stage: Stage,
    /// How many sets came before it with no progress.
    pub round: usize,
    pub earlier_proposals: usize,
    pub consistency: f64,
    /// λ from the lookaheads alone.
    pub agreement: f64,
    pub passed: bool,
    /// Those of the best candidate.
    pub calls: Vec<CapabilityCall>,
    /// The best candidate may be proposed, and it meets an open goal.
    pub advances: bool,
    /// What the next round is told.
    pub review: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ExtractedEntity {
    pub kind: EntityKind,
    pub name: String,
    pub line: u64,
}

impl ModelEvent {
    pub fn describe_event(&self) -> (EventKind, Option<String>, String) {
        let (kind, text) = match self {
            Self::Sampled(ModelSample { consistency, passed, .. }) => {
                let outcome = if *passed { "passed" } else { "did not pass" };
                (EventKind::Other, format!("The model's candidates {outcome} with consistency {consistency:.2}"))
            }
            Self::Failed { cause, .. } => (EventKind::StatusChanged, format!("The model {cause}")),
            Self::Rehearsed { result, .. } => (EventKind::StatusChanged, result.clone()),
            Self::Read { entities, .. } => {
                (EventKind::Other, format!("The model found {} in a report", format_count(entities.len(), "name")))
            }
        };
        (kind, None, text)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntityKind {
    AttackerAddress,
    AttackerDomain,
    AffectedHost,
    AffectedAccount,
    SuspiciousFile,
}
