//! Builds errors, whose messages are always redacted.

use super::redact_text;
use crate::error::{Error, ErrorKind};

impl ErrorKind {
    /// Secrets in `message` are redacted.
    pub fn error(self, message: impl ToString) -> Error {
        Error { kind: self, message: redact_text(&message.to_string()).into_owned() }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        ErrorKind::Internal.error(error)
    }
}
