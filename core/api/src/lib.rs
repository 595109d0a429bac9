//! The engine interface. A front end submits commands, reads views and follows events, and nothing else.
//!
//! Every string in a view may have been written by an attacker. Front ends must keep it text.
//! All that an engine returns is redacted, except evidence in its [`EvidenceForm::Original`].

mod command;
mod view;

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

pub use command::*;
pub use stair_types::*;
pub use view::*;

/// Calls block, so asynchronous front ends make them off their runtime's threads.
pub trait Engine: Send + Sync {
    /// Stores the sources and adds what they say to incidents. When it returns, they are on disk.
    fn ingest_sources(
        &self,
        actor: &Actor,
        destination: IngestDestination,
        sources: Vec<EvidenceSource>,
    ) -> Result<Vec<IngestResult>>;

    /// Carries out a command to its end. A request id that was seen before returns the first outcome.
    fn submit_request(&self, request: Request) -> Result<Outcome>;

    /// Stops a running request after its current step. A change that has begun is finished and verified.
    fn cancel_request(&self, request: &RequestId) -> Result<()>;

    /// Newest first.
    fn list_incidents(&self) -> Result<Vec<IncidentSummary>>;

    fn get_incident(&self, id: IncidentId) -> Result<Arc<Incident>>;

    /// Events of all incidents past the cursor `after`, oldest first, waiting up to `wait` for the first.
    fn list_events(&self, after: u64, wait: Duration) -> Result<Vec<Event>>;

    /// The cursor of the newest event, or 0.
    fn get_cursor(&self) -> Result<u64>;

    fn open_evidence(&self, sha256: &str, form: EvidenceForm) -> Result<Box<dyn Read + Send>>;

    fn list_capabilities(&self) -> Result<Vec<Capability>>;

    /// A sentence for the user if the last call could not reach the team server, so that views are saved copies.
    fn get_offline_notice(&self) -> Option<String> {
        None
    }
}
