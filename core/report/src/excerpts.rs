//! The lines of evidence that a report cites.

use std::io::{self, BufRead, BufReader, Read};

use itertools::Itertools;
use stair_api::format::truncate_chars;
use stair_api::redaction::redact_text;
use stair_api::*;

use crate::postmortem::ExcerptMap;

const MAX_EXCERPT_CHARS: usize = 1000;
/// Exceeds the excerpt length, so that truncation cannot hide a secret from redaction.
const MAX_READ_BYTES: usize = 8192;

#[derive(Default)]
pub struct Excerpts(pub(crate) ExcerptMap);

impl Excerpts {
    /// Reads each cited piece of evidence once, and only as far as its last cited record.
    pub fn read(engine: &dyn Engine, incident: &Incident) -> Result<Self> {
        let mut excerpts = ExcerptMap::new();
        let cited = crate::postmortem::list_cited_lines(incident).into_iter().filter(|pointer| pointer.line > 0);
        for (sha256, pointers) in &cited.chunk_by(|pointer| pointer.sha256.clone()) {
            let mut lines =
                LineReader { reader: BufReader::new(engine.open_evidence(&sha256, EvidenceForm::Text)?), next_line: 1 };
            let mut pointers = pointers.peekable();
            while let Some(pointer) = pointers.next() {
                let record = lines.read_record(pointer.line, pointers.peek().map_or(u64::MAX, |later| later.line))?;
                excerpts.insert(pointer, truncate_chars(&redact_text(&record), MAX_EXCERPT_CHARS));
            }
        }
        Ok(Self(excerpts))
    }
}

struct LineReader<R> {
    reader: R,
    /// The number of the line that is read next.
    next_line: u64,
}

impl<R: BufRead> LineReader<R> {
    /// The line `start`. Indented JSON is followed to its closing brace, but never into the line `limit`.
    fn read_record(&mut self, start: u64, limit: u64) -> io::Result<String> {
        while self.next_line < start && self.reader.skip_until(b'\n')? > 0 {
            self.next_line += 1;
        }
        let first = self.read_next_line()?;
        let Some(indent) = first.strip_suffix('{').filter(|indent| indent.trim().is_empty()) else { return Ok(first) };
        let (mut record, closing) = ("{".to_owned(), format!("{indent}}}"));
        while self.next_line < limit && record.len() < MAX_READ_BYTES && !self.reader.fill_buf()?.is_empty() {
            let line = self.read_next_line()?;
            record.extend([" ", line.trim_start()]);
            if line.starts_with(&closing) {
                break;
            }
        }
        Ok(record)
    }

    fn read_next_line(&mut self) -> io::Result<String> {
        let mut line = Vec::new();
        self.reader.by_ref().take(MAX_READ_BYTES as u64).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            self.reader.skip_until(b'\n')?;
        }
        self.next_line += 1;
        Ok(String::from_utf8_lossy(&line).trim_end().to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indented_json_is_quoted_whole_and_later_lines_keep_their_numbers() {
        let long = "x".repeat(2 * MAX_READ_BYTES);
        let text =
            format!("[\n  {{\n    \"a\": {{\n      \"b\": 1\n    }}\n  }},\n{long}\n  {{\n    \"c\": 2\n  }}\n]");
        let mut lines = LineReader { reader: text.as_bytes(), next_line: 1 };
        assert_eq!(lines.read_record(2, 7).unwrap(), r#"{ "a": { "b": 1 } },"#);
        assert_eq!(lines.read_record(7, 8).unwrap().len(), MAX_READ_BYTES);
        assert_eq!(lines.read_record(8, 10).unwrap(), r#"{ "c": 2"#);
        assert_eq!(lines.read_record(10, u64::MAX).unwrap(), "  }");
    }
}
