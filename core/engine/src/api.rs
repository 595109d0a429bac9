//! The [`Engine`] trait, implemented by the handlers and queries.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use stair_api::redaction::{RedactingReader, redact_value};
use stair_api::*;

use crate::engine::LocalEngine;
use crate::handlers::RequestHandler;
use crate::queries::redaction::redact_error;
use crate::store::{self, log};

/// How soon a change that another process made is noticed.
const EVENT_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Each method redacts its result. An error is redacted when it is made, and again here if it comes from the store.
impl Engine for LocalEngine {
    fn ingest_sources(
        &self,
        actor: &Actor,
        destination: IngestDestination,
        sources: Vec<EvidenceSource>,
    ) -> Result<Vec<IngestResult>> {
        self.ingest_with_role(actor, true, destination, sources).and_then(redact_value)
    }

    fn submit_request(&self, request: Request) -> Result<Outcome> {
        let (handler, id) = (RequestHandler::new(self, &request), request.command.get_incident_id());
        let outcome = handler.handle_command(self.restore_command(request.command)?).map_err(redact_error)?;
        self.redact_outcome(id, outcome)
    }

    fn cancel_request(&self, request: &RequestId) -> Result<()> {
        if let Some(cancelled) = self.running_requests.lock().get(request) {
            cancelled.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn list_incidents(&self) -> Result<Vec<IncidentSummary>> {
        self.list_summaries().and_then(redact_value)
    }

    fn get_incident(&self, id: IncidentId) -> Result<Arc<Incident>> {
        self.get_redacted_view(id)
    }

    fn list_events(&self, after: u64, wait: Duration) -> Result<Vec<Event>> {
        let start = Instant::now();
        loop {
            let events = self.store.read(|connection| log::list_events(connection, after))?;
            let remaining_time = wait.saturating_sub(start.elapsed());
            if !events.is_empty() || remaining_time.is_zero() {
                return redact_value(events);
            }
            self.changed.wait_for(&mut self.running_requests.lock(), remaining_time.min(EVENT_POLL_INTERVAL));
        }
    }

    fn get_cursor(&self) -> Result<u64> {
        self.store.read(log::get_cursor)
    }

    fn open_evidence(&self, sha256: &str, form: EvidenceForm) -> Result<Box<dyn Read + Send>> {
        let original = store::evidence::open_blob(self.store.connect()?, sha256)?;
        Ok(match form {
            EvidenceForm::Original => Box::new(original),
            EvidenceForm::Text => Box::new(RedactingReader::new(stair_intake::open_text_reader(original)?)),
        })
    }

    fn list_capabilities(&self) -> Result<Vec<Capability>> {
        let capabilities = self.catalogue.iter().map(|manifest| Capability {
            name: manifest.name.clone(),
            summary: manifest.summary.clone(),
            stages: manifest.stages.clone(),
            impact: manifest.impact,
            parameters: manifest.parameters.iter().map(|parameter| parameter.name.clone()).collect(),
            lists: manifest.parameters.iter().filter(|it| it.list).map(|parameter| parameter.name.clone()).collect(),
        });
        redact_value(capabilities.collect())
    }
}
