//! Runs capabilities on hosts, each change as a transaction with guards and undo.

mod catalogue;
mod diagnosis;
mod execute;
pub mod guards;
mod manifest;
pub mod policy;
mod providers;
mod quoting;
mod request_rules;
mod ssh_keys;
mod types;

pub use catalogue::Catalog;
pub use diagnosis::{Check, Verdict};
pub use execute::{Executor, Harness};
pub use manifest::*;
pub use policy::ApprovedStep;
pub use ssh_keys::compute_key_fingerprint;
pub use types::*;
