//! The view of one incident.

use std::sync::Arc;

use jiff::Timestamp;
use stair_api::*;
use stair_types::schema::StoredFindings;

use super::snapshot::Snapshot;
use crate::cache::CachedView;
use crate::engine::LocalEngine;
use crate::view::{self, findings::FindingsView};

enum FindingsSource<'a> {
    Stored(Arc<StoredFindings>),
    Rules(Snapshot<'a>),
}

impl LocalEngine {
    pub(crate) fn get_redacted_view(&self, id: IncidentId) -> Result<Arc<Incident>> {
        self.redact_view(self.mark_interrupted_actions(self.get_view(id)?))
    }

    /// Not redacted. A closed incident with no later facts needs no investigation.
    pub(crate) fn get_view(&self, id: IncidentId) -> Result<Arc<Incident>> {
        let cached = self.get_cache(id);
        let mut cached_view = cached.view.lock();
        let (ledger, now) = (self.load_state(id)?, Timestamp::now());
        let stored = ledger.stored_findings.as_ref().map(|reference| self.get_closure_findings(&ledger, reference));
        let load_error = stored.clone().and_then(Result::err);
        let (stored_findings, ledger, source) = match stored {
            Some(Ok(stored)) => (ledger.stored_findings.clone(), ledger, FindingsSource::Stored(stored)),
            _ => {
                // A second reference would make the snapshot copy the state to apply new events.
                drop(ledger);
                let snapshot = self.get_snapshot(id)?;
                (None, snapshot.state.clone(), FindingsSource::Rules(snapshot))
            }
        };
        let facts_revision = ledger.facts_revision;
        let previous = cached_view
            .as_ref()
            .filter(|it| it.facts_revision == facts_revision && it.stored_findings == stored_findings);
        let previous = previous.map(|previous| &previous.incident);
        if let Some(current) =
            previous.filter(|it| it.summary.revision == ledger.get_revision() && now < view::find_next_expiry(it))
        {
            return Ok(current.clone());
        }
        let actions = view::list_actions(&ledger, now);
        let graph = previous.filter(|it| it.actions == actions).map(|it| (it.nodes.clone(), it.edges.clone()));
        let findings = match &source {
            FindingsSource::Stored(stored) => {
                FindingsView::from_stored(stored, &ledger, &self.catalogue, &actions, graph)
            }
            FindingsSource::Rules(snapshot) => {
                FindingsView::from_rules(snapshot.get_context(), &snapshot.get_response_plan(), &actions, graph)
            }
        };
        let mut incident = view::build_incident(&ledger, findings, actions, now);
        incident.notices.extend(load_error.map(|error| {
            format!("The findings stored at closure cannot be read ({error}), so these are derived again. Run `stair verify`.")
        }));
        Ok(cached_view
            .insert(CachedView { incident: Arc::new(incident), facts_revision, stored_findings })
            .incident
            .clone())
    }

    /// Shows an action whose process died as unknown, until the next command finds out.
    fn mark_interrupted_actions(&self, view: Arc<Incident>) -> Arc<Incident> {
        let id = view.summary.id;
        let unchanged = || self.load_state(id).is_ok_and(|ledger| ledger.get_revision() == view.summary.revision);
        if !(view.actions.iter().any(Action::is_executing)
            && self.try_lock_incident(id).is_ok_and(|lock| lock.is_some() && unchanged()))
        {
            return view;
        }
        let mut view = Incident::clone(&view);
        for action in view.actions.iter_mut().filter(|action| action.is_executing()) {
            (action.status, action.result) = (ActionStatus::Unknown, "Stair stopped during this step".into());
        }
        view.summary.status = Status::Open;
        view.notices
            .insert(0, "Stair stopped in the middle of a step. The next plan or run looks at the host first.".into());
        Arc::new(view)
    }
}
