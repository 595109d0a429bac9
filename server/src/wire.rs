//! The wire types of the server and its client, beyond the engine's own.

use serde::{Deserialize, Serialize};
use stair_api::{Actor, Channel, Command, EvidenceForm, IngestDestination, RequestId};

/// The longest that one request for events waits.
pub const MAX_WAIT_MS: u64 = 25_000;

/// A [`stair_api::Request`] as a client may write it. Of the actor only the channel counts.
#[derive(Deserialize)]
pub struct Submission {
    pub id: RequestId,
    pub actor: Option<Actor>,
    pub command: Command,
}

/// The first line of an upload. The bytes of each source follow it, in order.
#[derive(Serialize, Deserialize)]
pub struct UploadHeader {
    pub via: Option<Channel>,
    pub destination: IngestDestination,
    pub sources: Vec<UploadPart>,
}

#[derive(Serialize, Deserialize)]
pub struct UploadPart {
    pub name: String,
    pub bytes: u64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EventsQuery {
    pub after: u64,
    pub wait_ms: u64,
}

#[derive(Serialize, Deserialize)]
pub struct EvidenceQuery {
    pub form: Option<EvidenceForm>,
}
