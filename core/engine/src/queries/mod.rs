//! Reads of the workspace. They append no event.

mod audit;
mod closure;
mod incident;
pub mod redaction;
pub mod snapshot;
mod summaries;
