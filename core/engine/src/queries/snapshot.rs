//! An incident's current state, with the findings and objectives that follow from it.

use std::sync::Arc;

use stair_analysis::investigation::{Findings, investigate};
use stair_api::*;
use stair_planning::objectives::{self, IncidentContext, ResponsePlan};
use stair_state::IncidentState;

use crate::cache::replay_new_events;
use crate::engine::LocalEngine;

/// An incident at one revision.
pub struct Snapshot<'a> {
    engine: &'a LocalEngine,
    pub state: Arc<IncidentState>,
    pub findings: Arc<Findings>,
}

impl Snapshot<'_> {
    pub fn get_context(&self) -> IncidentContext<'_> {
        IncidentContext {
            state: &self.state,
            findings: &self.findings,
            workspace: &self.engine.workspace,
            catalog: &self.engine.catalogue,
        }
    }

    pub fn get_response_plan(&self) -> Arc<ResponsePlan> {
        let cached = self.engine.get_cache(self.state.id);
        cached
            .agenda
            .lock()
            .get_or_derive(self.state.plan_revision, || objectives::build_response_plan(self.get_context()))
    }
}

impl LocalEngine {
    pub(crate) fn load_state(&self, id: IncidentId) -> Result<Arc<IncidentState>> {
        let ledger = self.store.read(|connection| {
            let cached = self.get_cache(id);
            let mut ledger = cached.state.lock();
            replay_new_events(connection, &mut ledger).map(|()| Some(ledger.clone()))
        })?;
        ledger.filter(|ledger| !ledger.events.is_empty()).ok_or_else(|| {
            self.incident_caches.lock().remove(&id);
            ErrorKind::NotFound.error(format!("there is no incident {id}"))
        })
    }

    pub(crate) fn get_snapshot(&self, id: IncidentId) -> Result<Snapshot<'_>> {
        let cached = self.get_cache(id);
        let mut known = cached.findings.lock();
        let ledger = self.load_state(id)?;
        let findings = known.get_or_derive(ledger.facts_revision, || investigate(&ledger, &self.workspace.config));
        Ok(Snapshot { engine: self, state: ledger, findings })
    }

    /// Saves the next snapshot the work, if it is of the same facts.
    pub(crate) fn cache_findings(&self, id: IncidentId, facts_revision: u64, findings: Findings) {
        self.get_cache(id).findings.lock().get_or_derive(facts_revision, || findings);
    }
}
