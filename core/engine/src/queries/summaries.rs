//! The list of incidents. After [`KEPT_WHOLE_FOR`], only the summary of an ended incident stays cached.

use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::{SignedDuration, Timestamp};
use stair_api::{ErrorKind, IncidentId, IncidentSummary, Result, Severity, Stage, Status};

use crate::engine::LocalEngine;
use crate::store::log;

const CACHE_RETENTION: SignedDuration = SignedDuration::from_mins(30);

impl LocalEngine {
    pub(crate) fn list_summaries(&self) -> Result<Vec<IncidentSummary>> {
        let horizon = Timestamp::now() - CACHE_RETENTION;
        let summary = |(id, revision)| {
            let shelved = self.summary_cache.lock().get(&id).filter(|summary| summary.revision == revision).cloned();
            let summary = shelved.map_or_else(|| self.summarize_incident(id, revision), Ok)?;
            if summary.status.is_terminal() && summary.updated < horizon {
                self.summary_cache.lock().insert(id, summary.clone());
                self.incident_caches.lock().remove(&id);
            }
            Ok(summary)
        };
        self.store.read(log::list_revisions)?.into_iter().map(summary).collect()
    }

    /// An incident that cannot be read gets a placeholder that names the cause and needs a person.
    fn summarize_incident(&self, id: IncidentId, revision: u64) -> Result<IncidentSummary> {
        let error = match catch_unwind(AssertUnwindSafe(|| self.get_redacted_view(id))) {
            Ok(Ok(view)) => return Ok(view.summary.clone()),
            Ok(Err(error)) if error.kind == ErrorKind::NotFound => format!("{id} cannot be read: it has no events"),
            Ok(Err(error)) => error.message,
            Err(_) => format!("{id} cannot be read: its analysis panicked"),
        };
        let times = self.store.read(|connection| log::read_time_range(connection, id)).unwrap_or_default();
        let [opened, updated] = times.map(|time| time.unwrap_or_else(Timestamp::now));
        Ok(IncidentSummary {
            id,
            title: "This incident cannot be read, and its state is unknown".into(),
            status: Status::Waiting,
            stage: Stage::Assessment,
            severity: Severity::High,
            opened,
            updated,
            revision,
            error: Some(error),
        })
    }
}
