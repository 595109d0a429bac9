//! Ids, facts and the stored event schema, which every other crate shares. Nothing here does I/O or is a view.

mod error;
pub mod facts;
pub mod format;
pub mod goals;
mod id;
pub mod redaction;
mod sanitize;
pub mod schema;
mod values;

pub use error::*;
pub use id::*;
pub use sanitize::*;
pub use schema::{
    Action, ActionStatus, Candidate, Choice, CoverageGap, Decision, Event, EventKind, Evidence, EvidenceKind,
    ModelUsage, Note, PlanEvaluation, Proposal, ProposalStatus, Question, Rationale, Status, Step,
};
pub use values::*;
