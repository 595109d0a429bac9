//! The redacting stderr writer for `tracing`.

use std::io::{self, Write};

use stair_api::redaction::redact_text;

/// Redacts each write. `tracing_subscriber` passes a whole event in one write.
pub struct LogWriter<W>(W);

impl LogWriter<io::Stderr> {
    pub fn to_stderr() -> Self {
        Self(io::stderr())
    }
}

impl<W: Write> Write for LogWriter<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0.write_all(redact_text(&String::from_utf8_lossy(event)).as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_redacted() {
        let mut writer = LogWriter(Vec::new());
        writer.write_all(b"WARN cannot read ftp://bob:S3cret@files.example\n").unwrap();
        assert_eq!(writer.0, b"WARN cannot read ftp://bob:***@files.example\n");
    }
}
