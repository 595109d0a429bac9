//! Pauses, resumes and closes an incident, and accepts its coverage gaps.

use itertools::Itertools;
use stair_analysis::RULE_SET_VERSION;
use stair_api::format::format_count;
use stair_api::*;
use stair_types::schema::{EventPayload, FindingsRef};

use super::proposal::withdraw_waiting_proposal;
use super::request_handler::RequestHandler;
use crate::store::{self, evidence::CompressedBlob};
use crate::view::findings::capture_findings;

impl RequestHandler<'_> {
    pub fn accept_gaps(&self, ids: &[String], reason: String) -> Result<Outcome> {
        self.require_lead("accept a coverage gap")?;
        let known_gaps = &self.engine.get_view(self.incident)?.coverage_gaps;
        let find_gap = |id: &String| {
            let gap = known_gaps.iter().find(|gap| gap.id.eq_ignore_ascii_case(id)).cloned();
            gap.ok_or_else(|| ErrorKind::NotFound.error(format!("{} has no coverage gap {id}", self.incident)))
        };
        let gaps: Vec<_> = ids.iter().unique().map(find_gap).try_collect()?;
        if gaps.is_empty() {
            return Err(ErrorKind::Invalid.error("name at least one coverage gap to accept"));
        }
        let message = format!("Accepted {}.", format_count(gaps.len(), "coverage gap"));
        self.write_events(|writer| writer.append(&self.actor, EventPayload::Accepted { gaps, reason }))?;
        Ok(Outcome::Recorded { message })
    }

    /// Runs outside the transaction, so that a large graph blocks no other writer.
    fn compress_findings(&self) -> Result<(FindingsRef, CompressedBlob)> {
        let snapshot = self.get_snapshot()?;
        let blob = store::findings::compress_findings(&capture_findings(
            snapshot.get_context(),
            &snapshot.get_response_plan(),
        ))?;
        let (sha256, revision) = (blob.sha256.clone(), snapshot.state.get_revision());
        Ok((FindingsRef { sha256, rule_set_version: RULE_SET_VERSION, revision }, blob))
    }

    pub fn set_status(&self, status: Status, reason: String) -> Result<Outcome> {
        let packed_findings = status.is_closed().then(|| self.compress_findings()).transpose()?;
        self.write_events(|writer| {
            if writer.get_state().status_override.unwrap_or(Status::Open) == status {
                return Ok(());
            }
            if writer.get_state().status_override.is_some_and(Status::is_terminal) {
                self.require_lead("reopen an incident")?;
            }
            if status.is_closed() {
                self.require_lead("close an incident")?;
                withdraw_waiting_proposal(writer, &self.actor, "the incident was closed")?;
            }
            // A change between `Closed` and `FalseAlarm` keeps the findings of the first closure.
            let findings = packed_findings.filter(|_| writer.get_state().stored_findings.is_none());
            let findings =
                findings.map(|(reference, mut blob)| blob.write(writer.connection).map(|()| reference)).transpose()?;
            writer.append(&self.actor, EventPayload::StatusSet { status, reason, findings })
        })?;
        let view = self.engine.get_view(self.incident)?;
        let mut message = format!(
            "{} is {}.",
            self.incident,
            if status == Status::FalseAlarm { "closed as a false alarm".into() } else { format::format_label(status) }
        );
        if status.is_closed() {
            let remaining = [
                (view.list_active_changes().count(), "change"),
                (view.list_pending_manual_steps().count(), "manual step"),
                (view.list_open_questions().count(), "question"),
            ];
            let remaining = remaining
                .into_iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, noun)| format_count(count, noun))
                .collect_vec();
            if !remaining.is_empty() {
                message += &format!(" Still open or in force: {}.", format::format_list(remaining));
            }
        }
        Ok(Outcome::Recorded { message })
    }
}
