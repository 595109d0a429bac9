use serde::{Deserialize, Serialize};

pub type Result<T> = std::result::Result<T, Error>;

/// A message for the user, and a kind that a front end can branch on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Invalid,
    /// The input has no records at all.
    EmptyInput,
    NotFound,
    /// Someone else decided first, or the proposal expired or was replaced.
    Stale,
    Forbidden,
    /// Another request is working on the incident.
    Busy,
    /// Unattended planning reached an iteration limit.
    Stuck,
    Cancelled,
    /// A host or the server cannot be reached.
    Unreachable,
    Internal,
}

/// The innermost cause, which for a failed connection is the one that a person can act on.
pub fn format_root_cause(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
