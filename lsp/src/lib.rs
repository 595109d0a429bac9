//! The incident notebook and its language server. Nothing here decides or executes: that is the engine's part.

mod blocks;
mod client;
mod confirmation;
mod entity_index;
mod evidence;
mod features;
#[cfg(test)]
mod fixtures;
mod jobs;
pub mod notebook;
mod server;
mod server_state;
mod snapshot;
mod stdout;
mod sync;
mod tasks;
mod text;

use std::sync::Arc;

pub use server::serve;
use stair_api::{Actor, Engine, Result, Technique};
use stair_config::Workspace;

/// The dependencies that the calling program supplies.
pub struct ServerOptions {
    pub actor: Actor,
    /// Called when a workspace is first needed, and again when its configuration changes.
    pub connect: fn(&Workspace) -> Result<Arc<dyn Engine>>,
    /// Looks up an ATT&CK id that the incident itself does not use.
    pub technique: fn(&str) -> Option<Technique>,
}
