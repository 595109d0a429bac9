//! From facts to verdicts: the incident graph, the rules and the solver. It does no I/O.

mod candidates;
mod data;
mod facts;
mod findings;
pub mod graph;
pub mod investigation;
pub mod rules;
mod signal;
mod solver;

/// Incremented whenever a change to the rules or their data can change a verdict.
pub const RULE_SET_VERSION: u32 = 2;
