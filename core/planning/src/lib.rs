//! From verdicts to proposals: goals, planners, feedback and experience. It changes no host and stores nothing.

pub mod coverage;
pub mod experience;
pub mod feedback;
pub mod objectives;
pub mod planner;
