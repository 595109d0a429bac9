//! Redacts a stream line by line, so that each line keeps its number.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::formats::PRIVATE_KEY_HEADER;
use super::{PLACEHOLDER, redact_text};

/// A longer line is redacted in pieces, which bounds the memory.
const MAX_PIECE_BYTES: u64 = 16 << 20;

static KEY_START: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"{PRIVATE_KEY_HEADER}\r?\n")).expect("the pattern is valid"));
static KEY_LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)^\s*(?:[A-Za-z0-9+/=]*|(?:Proc-Type|DEK-Info|Version): [ -~]*)\s*$")
        .expect("the pattern is valid")
});

pub struct RedactingReader<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    output: Cursor<Vec<u8>>,
    is_in_private_key: bool,
}

impl<R: Read> RedactingReader<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::new(input), line: Vec::new(), output: Cursor::default(), is_in_private_key: false }
    }

    fn redact_next_line(&mut self) -> io::Result<()> {
        self.line.clear();
        self.input.by_ref().take(MAX_PIECE_BYTES).read_until(b'\n', &mut self.line)?;
        self.output.set_position(0);
        let output = self.output.get_mut();
        output.clear();
        if self.is_in_private_key && KEY_LINE.is_match(&self.line) {
            let content_length = self.line.trim_ascii_end().len();
            output.extend(if content_length > 0 { PLACEHOLDER } else { "" }.as_bytes());
            output.extend(&self.line[content_length..]);
            return Ok(());
        }
        self.is_in_private_key = KEY_START.is_match(&self.line);
        for chunk in self.line.utf8_chunks() {
            output.extend(redact_text(chunk.valid()).as_bytes());
            output.extend(chunk.invalid());
        }
        Ok(())
    }
}

impl<R: Read> Read for RedactingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.output.fill_buf()?.is_empty() {
            self.redact_next_line()?;
        }
        self.output.read(buffer)
    }
}
