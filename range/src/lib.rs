//! Staged incidents on sandboxed hosts, their hidden scoring, and the benchmark. The planner sees none of it.

pub mod bench;
pub mod case;
mod drill;
mod response;
mod score;

pub use case::Case;
pub use drill::Drill;
pub use response::{ExecutedStep, Response};
pub use score::{CheckResult, Score, compute_ods};
pub use stair_sandbox as sandbox;
