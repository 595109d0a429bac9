//! Stores model transcripts, runs entity extraction, and collects feedback when the model abstains.

use std::io::Read;

use jiff::Timestamp;
use stair_api::*;

use super::proposal::{build_proposal, build_proposed_record, render_steps};
use super::request_handler::RequestHandler;
use crate::store::evidence::CompressedBlob;
use crate::transaction::EventWriter;
use stair_planning::objectives::{IncidentContext, Objective};
use stair_planning::planner::{self, MAX_REPORT_BYTES};
use stair_state::model_history::get_outage_cause;
use stair_types::schema::{EventPayload, EvidenceContent};

/// Stores the records of a decision, with what the model saw and answered as evidence.
pub fn store_model_events(
    writer: &mut EventWriter,
    records: Vec<EventPayload>,
    transcript: Option<Vec<u8>>,
    about: &str,
) -> Result<()> {
    let by = Actor::new_system();
    if let Some(transcript) = transcript {
        let mut packed = CompressedBlob::from_bytes(&transcript)?;
        packed.write(writer.connection)?;
        let earlier = writer.get_state().evidence.iter().filter(|it| it.kind == EvidenceKind::ModelExchange).count();
        let evidence = Evidence {
            sha256: packed.sha256,
            name: format!("model-{}-{about}.json", earlier + 1),
            kind: EvidenceKind::ModelExchange,
            host: None,
            bytes: packed.byte_count,
            collected: Timestamp::now(),
            by: by.clone(),
        };
        writer.append(&by, EventPayload::EvidenceAdded { evidence, content: EvidenceContent::Opaque })?;
    }
    records.into_iter().try_for_each(|record| writer.append(&by, record))
}

impl RequestHandler<'_> {
    /// Returns whether there was a report to try.
    pub fn extract_report_entities(&self, case: IncidentContext) -> Result<bool> {
        let unread = case.state.model_history.unread_reports.first().filter(|_| get_outage_cause(case.state).is_none());
        let Some((model, sha256)) = self.engine.model.as_ref().zip(unread) else { return Ok(false) };
        let mut text = Vec::new();
        self.engine.open_evidence(sha256, EvidenceForm::Text)?.take(MAX_REPORT_BYTES).read_to_end(&mut text)?;
        let (records, transcript) =
            model.extract_entities(case, (sha256, &String::from_utf8_lossy(&text)), &self.cancelled)?;
        self.write_events(|writer| store_model_events(writer, records, transcript, "report")).map(|()| true)
    }

    /// Runs a check that a candidate asked for, or else tests the best candidate on a twin, or else surveys its target.
    /// Returns whether any of them could be done.
    pub fn collect_feedback(
        &self,
        case: IncidentContext,
        objective: &Objective,
        abstained: &PlanEvaluation,
    ) -> Result<bool> {
        let requested_check = planner::find_requested_check(case, objective, abstained);
        if requested_check.is_none() && self.test_on_twin(case, objective, abstained)? {
            return Ok(true);
        }
        let Some(check) = requested_check.or_else(|| planner::find_disputed_target_check(case, abstained)) else {
            return Ok(false);
        };
        let notice = Some("The model was not sure how to go on, so this looks first.".into());
        let deliberation = PlanEvaluation { stage: Stage::Assessment, notice, ..abstained.clone() };
        let proposal = build_proposal(case, render_steps(case, &[check])?, objective.grounds.clone(), deliberation)?;
        let (id, agenda) = (proposal.id, self.get_snapshot()?.get_response_plan());
        match self.append_event(build_proposed_record(proposal, &objective.key, &agenda)) {
            Ok(()) => self.approve_proposal_as(&Actor::new_system(), id).map(|_| true),
            Err(error) if error.kind == ErrorKind::Stale => Ok(true),
            Err(error) => Err(error),
        }
    }
}
