//! The findings of a closed incident.

use std::sync::Arc;

use stair_analysis::investigation::investigate;
use stair_api::{IncidentId, Result};
use stair_planning::objectives::{self, IncidentContext};
use stair_state::IncidentState;
use stair_types::schema::{FindingsRef, StoredFindings};

use crate::cache::{CachedClosure, RevisionCache};
use crate::engine::LocalEngine;
use crate::store::findings::load_findings;
use crate::store::log;
use crate::view::findings::capture_findings;
use crate::view::merge::merge_findings;

impl LocalEngine {
    /// The findings that `reference` names, with any later facts of `ledger` applied.
    pub(super) fn get_closure_findings(
        &self,
        ledger: &IncidentState,
        reference: &FindingsRef,
    ) -> Result<Arc<StoredFindings>> {
        let cached = self.get_cache(ledger.id);
        let mut closure = cached.closure.lock();
        closure.take_if(|closure| closure.reference != *reference);
        let CachedClosure { stored, baseline, merged, .. } = match &mut *closure {
            Some(closure) => closure,
            empty => empty.insert(CachedClosure {
                reference: reference.clone(),
                stored: Arc::new(load_findings(&self.store, &reference.sha256)?),
                baseline: None,
                merged: RevisionCache::default(),
            }),
        };
        if ledger.facts_revision <= reference.revision {
            return Ok(stored.clone());
        }
        let baseline = match baseline {
            Some(baseline) => baseline,
            empty => empty.insert(self.derive_findings_at(ledger.id, reference.revision)?),
        };
        let snapshot = self.get_snapshot(ledger.id)?;
        Ok(merged.get_or_derive(snapshot.state.facts_revision, || {
            merge_findings(stored, baseline, &capture_findings(snapshot.get_context(), &snapshot.get_response_plan()))
        }))
    }

    /// Replays the events up to the cursor `revision`, and investigates them.
    fn derive_findings_at(&self, id: IncidentId, revision: u64) -> Result<StoredFindings> {
        let mut ledger = IncidentState::new(id);
        let events = self.store.read(|connection| log::read_payloads(connection, id, 0))?;
        for (event, payload) in events.into_iter().take_while(|(event, _)| event.cursor <= revision) {
            ledger.apply_event(event, payload)?;
        }
        let findings = investigate(&ledger, &self.workspace.config);
        let case = IncidentContext {
            state: &ledger,
            findings: &findings,
            workspace: &self.workspace,
            catalog: &self.catalogue,
        };
        Ok(capture_findings(case, &objectives::build_response_plan(case)))
    }
}
