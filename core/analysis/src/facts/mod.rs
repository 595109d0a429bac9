//! Facts that several rules derive from the evidence and the verdicts so far. Nothing here mutates the findings.

pub mod access_windows;
pub mod accounts;
pub mod alerts;
pub mod credentials;
pub mod entries;
pub mod files;
pub mod logins;
pub mod postfix;
pub mod requests;
pub mod score;
pub mod script_usage;
pub mod services;
pub mod setuid;
pub mod signatures;
pub mod temporal_attribution;
pub mod timing;

use stair_config::Config;

use crate::findings::host_evidence::HostEvidence;

/// How far a pass may go.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum InferencePass {
    Direct,
    /// Also attributes a change to the one line that is left, which is safe only once direct evidence is used up.
    ByElimination,
    /// Records what remains in doubt, and what is cleared.
    Last,
}

/// The inputs of a rule other than the findings.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub hosts: &'a [HostEvidence<'a>],
    pub config: &'a Config,
    pub pass: InferencePass,
}
