//! The team server behind `stair serve`, and the engine that front ends use to work against it.

mod http;
mod ingest_queue;
mod metrics;
mod planning_pass;
mod private_file;
mod remote;
mod scheduler;
mod serve;
pub mod tls;
mod tokens;
mod wire;

use std::sync::Arc;

use stair_api::{Engine, ErrorKind, Result};

pub use remote::{RemoteEngine, connect_engine, use_token};
pub use serve::Server;
pub use stair_bot::{Credentials as SlackCredentials, run_slack_preflight};
pub use tokens::{Principal, Role, TokenStore};

/// Runs the blocking `call` on the runtime's blocking thread pool.
fn spawn_engine_call<
    E: Engine + ?Sized + 'static,
    T: Send + 'static,
    Call: FnOnce(&E) -> Result<T> + Send + 'static,
>(
    engine: &Arc<E>,
    call: Call,
) -> impl Future<Output = Result<T>> + use<E, T, Call> {
    let engine = engine.clone();
    let thread = tokio::task::spawn_blocking(move || call(&engine));
    async { thread.await.map_err(|error| ErrorKind::Internal.error(error))? }
}
