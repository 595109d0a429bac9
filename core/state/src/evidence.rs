//! Folds a piece of evidence into the state.

use std::sync::Arc;

use itertools::Itertools;
use stair_types::facts::ParsedInput;
use stair_types::facts::survey::Survey;
use stair_types::schema::EvidenceContent;
use stair_types::*;

use crate::aggregates::{self, EvidenceOrigin};
use crate::incident_state::IncidentState;
use crate::records::{ActionRecord, InactiveReason, SurveyRecord};

impl IncidentState {
    pub(crate) fn add_evidence(&mut self, evidence: Evidence, content: EvidenceContent, cursor: u64) {
        let sha256: Arc<str> = evidence.sha256.as_str().into();
        match content {
            EvidenceContent::Opaque => {}
            EvidenceContent::Survey(survey) => {
                self.mark_lost_changes(&survey, &evidence);
                self.surveys.push(SurveyRecord {
                    host: evidence.host.clone().unwrap_or_default(),
                    survey,
                    sha256,
                    cursor,
                });
                self.facts_revision = cursor;
            }
            EvidenceContent::Digest(digest) => {
                if evidence.kind == EvidenceKind::Input {
                    self.record_counts.read += digest.records.read;
                    self.record_counts.unreadable += digest.records.unreadable;
                    self.model_history
                        .unread_reports
                        .extend((digest.formats == ["prose"]).then(|| evidence.sha256.clone()));
                }
                let index = self.evidence.len();
                self.input_gaps.extend(digest.list_gaps().map(|gap| (index, gap.to_owned())));
                let origin = EvidenceOrigin {
                    overlaps: self.detect_overlap(&evidence, &digest),
                    evidence: &evidence,
                    sha256,
                    cursor,
                };
                let known = Arc::make_mut(&mut self.aggregates);
                known.reserve(digest.behaviours.len());
                digest
                    .behaviours
                    .into_iter()
                    .for_each(|behaviour| aggregates::merge_aggregate(known, behaviour, &origin));
                self.facts_revision = cursor;
            }
        }
        if evidence.kind == EvidenceKind::Input {
            self.inputs.insert(evidence.sha256.clone());
        }
        self.evidence.push(evidence);
    }

    fn mark_lost_changes(&mut self, survey: &Survey, evidence: &Evidence) {
        for ActionRecord { action, inactive_reason: lapse, .. } in &mut self.actions {
            let is_due = action.in_force && action.expires.is_none_or(|expires| expires > evidence.collected);
            if is_due && action.step.call.host == evidence.host && survey.lost_changes.contains(&action.id) {
                (action.in_force, *lapse) = (false, Some(InactiveReason::Lost));
            }
        }
    }

    /// Evidence from a host repeats itself. So may an input that spans a time which earlier ones reach into. A lone
    /// alert never does: several can come in one second.
    fn detect_overlap(&mut self, evidence: &Evidence, digest: &ParsedInput) -> bool {
        if evidence.host.is_some() {
            return true;
        }
        let ends = digest.behaviours.iter().flat_map(|it| [it.sightings.first(), it.sightings.last()]).flatten();
        let Some((first, last)) = ends.filter_map(|sighting| sighting.time).minmax().into_option() else {
            return false;
        };
        let known_until = self.latest_input_time;
        self.latest_input_time = known_until.max(Some(last));
        first < last && Some(first) <= known_until
    }
}
