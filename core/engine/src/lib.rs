//! The engine on a local workspace. Each module imports only from those after it:
//! `api`, `handlers`, `queries`, `transaction`, `engine`, and then `cache`, `correlation`, `view` and `store`.

mod api;
mod cache;
mod correlation;
mod engine;
mod handlers;
mod queries;
mod store;
mod transaction;
mod view;

pub use engine::LocalEngine;
pub use store::audit::{AuditResult, HashChain};
