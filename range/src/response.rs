//! What a responder did, as far as scoring needs to know.

use std::io::Read;

use anyhow::{Result, ensure};
use serde::Serialize;
use sha2::{Digest, Sha256};
use stair_api::{ActionStatus, Channel, Effect, Engine, EvidenceForm, EvidenceKind, Impact, IncidentId, Stage};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Response {
    pub steps: Vec<ExecutedStep>,
    /// Approvals that a person gave.
    pub decisions: usize,
    /// What it asked a person. Nobody answers in the range.
    pub questions: Vec<String>,
    /// The responder's reason for stopping.
    pub ending: String,
    /// Copies from the hosts, each of which matches its recorded hash.
    #[serde(skip)]
    pub evidence: Vec<Vec<u8>>,
}

/// One capability on one host.
#[derive(Debug, Clone, Serialize)]
pub struct ExecutedStep {
    pub title: String,
    pub result: String,
    pub succeeded: bool,
    /// It altered a host, if only for a while.
    pub changed: bool,
    /// It failed, had no effect, or repeated a change.
    pub ineffective: bool,
}

impl Response {
    /// Builds the response from the record of `incident`. A manual step counts as not executed.
    pub fn from_incident(engine: &dyn Engine, incident: IncidentId) -> Result<Self> {
        let incident = engine.get_incident(incident)?;
        let mut response = Self::default();
        for (index, action) in incident.actions.iter().enumerate() {
            let succeeded = matches!(action.status, ActionStatus::Succeeded | ActionStatus::Undone);
            let alters = action.step.impact > Impact::None && action.stage != Stage::Preservation;
            let repeats =
                alters && incident.actions[..index].iter().any(|earlier| earlier.step.call == action.step.call);
            response.steps.push(ExecutedStep {
                title: action.step.title.clone(),
                result: action.result.clone(),
                succeeded,
                changed: alters && action.status != ActionStatus::Failed,
                ineffective: !succeeded || repeats || action.effect == Some(Effect::Ineffective),
            });
        }
        let decisions = incident.proposals.iter().flat_map(|proposal| &proposal.decisions);
        response.decisions = decisions.filter(|decision| decision.by.via != Channel::Stair).count();
        response.questions = incident.questions.iter().map(|question| question.text.clone()).collect();
        response.ending = incident.summary.status.to_string();
        for evidence in incident.evidence.iter().filter(|evidence| evidence.kind != EvidenceKind::Input) {
            let mut copy = Vec::new();
            engine.open_evidence(&evidence.sha256, EvidenceForm::Original)?.read_to_end(&mut copy)?;
            ensure!(hex::encode(Sha256::digest(&copy)) == evidence.sha256, "{} does not match its hash", evidence.name);
            response.evidence.push(copy);
        }
        Ok(response)
    }

    pub(crate) fn add_change(&mut self, title: String, failure: Option<String>) {
        let succeeded = failure.is_none();
        let result = failure.unwrap_or_default();
        self.steps.push(ExecutedStep { title, result, succeeded, changed: true, ineffective: !succeeded });
    }

    pub(crate) fn list_changes(&self) -> impl Iterator<Item = &str> {
        self.steps.iter().filter(|step| step.changed).map(|step| step.title.as_str())
    }
}
