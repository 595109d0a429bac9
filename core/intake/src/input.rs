//! Decompresses and decodes an input into a sliding text window.

use std::io::{self, BufReader, Cursor, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::limits::{MAX_COMPRESSION_RATIO, MAX_DECOMPRESSED_BYTES, MAX_RECORD_BYTES, RATIO_CHECK_THRESHOLD_BYTES};
use crate::normalize::truncate_bytes;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const BLOCK_BYTES: usize = 4 * MAX_RECORD_BYTES;
const MAX_QUEUED_BLOCKS: usize = 1;
const CHUNK_BYTES: usize = 128 << 10;

/// Decompresses `input` and transcodes it to UTF-8. Line numbers refer to this text.
pub fn open_text_reader<'a>(mut input: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
    let mut magic = Vec::new();
    input.by_ref().take(2).read_to_end(&mut magic)?;
    let compressed = magic == GZIP_MAGIC;
    let input = Cursor::new(magic).chain(input);
    let bytes: Box<dyn Read + Send + 'a> = if compressed {
        Box::new(BoundedGzipReader {
            decoder: MultiGzDecoder::new(BufReader::new(CountingReader { input, bytes: 0 })),
            bytes: 0,
        })
    } else {
        Box::new(input)
    };
    let mut builder = DecodeReaderBytesBuilder::new();
    builder.encoding(Some(encoding_rs::UTF_8)).bom_override(true).strip_bom(true);
    Ok(Box::new(builder.build_with_buffer(bytes, vec![0; CHUNK_BYTES])?))
}

struct CountingReader<R> {
    input: R,
    bytes: u64,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer).inspect(|length| self.bytes += *length as u64)
    }
}

struct BoundedGzipReader<R> {
    decoder: MultiGzDecoder<BufReader<CountingReader<R>>>,
    bytes: u64,
}

impl<R: Read> Read for BoundedGzipReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let map_gzip_error = |error| {
            io::Error::new(io::ErrorKind::UnexpectedEof, format!("the gzip data is truncated or corrupt: {error}"))
        };
        let length = self.decoder.read(buffer).map_err(map_gzip_error)?;
        self.bytes += length as u64;
        let max_bytes = (self.decoder.get_ref().get_ref().bytes * MAX_COMPRESSION_RATIO)
            .clamp(RATIO_CHECK_THRESHOLD_BYTES, MAX_DECOMPRESSED_BYTES);
        if self.bytes > max_bytes {
            let cause = format!(
                "the input decompresses to more than {MAX_COMPRESSION_RATIO} times its size or {} GiB; if that is expected, decompress it first",
                MAX_DECOMPRESSED_BYTES >> 30
            );
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        Ok(length)
    }
}

/// A block that overlaps the previous one, so that every record is contained in one block.
struct TextBlock {
    text: String,
    overlap_bytes: usize,
}

/// Sends the text of `input` in blocks until EOF, a read error, or the receiver is dropped.
fn send_text(input: impl Read + Send, pieces: &SyncSender<io::Result<TextBlock>>) -> io::Result<()> {
    let (mut input, mut bytes, mut repeated) = (open_text_reader(input)?, Vec::new(), 0);
    // Classic Mac OS exports end lines with a bare CR. The first block determines the line ending.
    let mut has_cr_line_endings = None;
    loop {
        let outcome = input.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut bytes);
        if *has_cr_line_endings.get_or_insert_with(|| !bytes.contains(&b'\n') && bytes.contains(&b'\r')) {
            bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        // A block boundary can split a UTF-8 sequence.
        let (text, partial_char) = String::from_utf8(bytes).map(|text| (text, Vec::new())).unwrap_or_else(|error| {
            let (valid_bytes, partial_char) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
            (String::from_utf8_lossy(valid_bytes).into_owned(), partial_char.to_vec())
        });
        let is_last = !matches!(outcome, Ok(BLOCK_BYTES));
        let end = &text[truncate_bytes(&text, text.len().saturating_sub(MAX_RECORD_BYTES)).len()..];
        bytes = if is_last { Vec::new() } else { Vec::with_capacity(end.len() + partial_char.len() + BLOCK_BYTES) };
        if !is_last {
            bytes.extend_from_slice(end.as_bytes());
            bytes.extend(partial_char);
        }
        let repeated = std::mem::replace(&mut repeated, end.len());
        if pieces.send(Ok(TextBlock { text, overlap_bytes: repeated })).is_err() || is_last {
            return outcome.map(drop);
        }
    }
}

/// Buffers at least one complete record after the position, so that decoders operate on slices.
pub struct InputWindow {
    blocks: Receiver<io::Result<TextBlock>>,
    text: String,
    position: usize,
    ended: bool,
    /// The cause, if the input is truncated.
    pub truncation_error: Option<String>,
    pub line: u64,
    /// The number of bytes consumed.
    pub offset: u64,
}

impl InputWindow {
    /// Reads, decompresses and decodes the input on a second thread while `consume` moves through it.
    pub fn with_input<T>(mut input: impl Read + Send, consume: impl FnOnce(Self) -> io::Result<T>) -> io::Result<T> {
        let (sender, pieces) = sync_channel(MAX_QUEUED_BLOCKS);
        let mut head = Vec::new();
        input.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut head)?;
        // A small input fits in the channel, and spawning a thread would cost more than reading it.
        let is_small = head.len() < CHUNK_BYTES && !head.starts_with(&GZIP_MAGIC);
        let input = Cursor::new(head).chain(input.take(if is_small { 0 } else { u64::MAX }));
        let send = move || drop(send_text(input, &sender).map_err(|error| sender.send(Err(error))));
        std::thread::scope(|scope| {
            if is_small {
                send();
            } else {
                scope.spawn(send);
            }
            consume(Self {
                blocks: pieces,
                text: String::new(),
                position: 0,
                ended: false,
                truncation_error: None,
                line: 1,
                offset: 0,
            })
        })
    }

    pub fn fill(&mut self) -> io::Result<()> {
        while !self.ended && !self.has_more() {
            match self.blocks.recv() {
                Ok(Ok(TextBlock { text, overlap_bytes: repeated })) => {
                    self.position = repeated - (self.text.len() - self.position);
                    self.text = text;
                }
                Ok(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    self.truncation_error = Some(error.to_string())
                }
                Ok(Err(error)) => return Err(error),
                Err(_) => self.ended = true,
            }
        }
        Ok(())
    }

    /// The unconsumed text, up to the record size limit. Finding its end costs a cache miss, which single lines avoid.
    pub fn peek_record(&self) -> &str {
        truncate_bytes(self.peek_buffer(), MAX_RECORD_BYTES)
    }

    /// All buffered text that is not yet consumed.
    pub fn peek_buffer(&self) -> &str {
        &self.text[self.position..]
    }

    /// Whether the buffered text exceeds the record size limit.
    pub fn has_more(&self) -> bool {
        self.text.len() - self.position > MAX_RECORD_BYTES
    }

    pub fn advance(&mut self, bytes: usize) {
        let consumed = &self.text.as_bytes()[self.position..self.position + bytes];
        // `count` is optimised for long inputs, and is three times slower on one line.
        memchr::memchr_iter(b'\n', consumed).for_each(|_| self.line += 1);
        self.position += bytes;
        self.offset += bytes as u64;
    }

    /// Moves past the end of the current line, however long it is.
    pub fn skip_line(&mut self) -> io::Result<()> {
        loop {
            let (ahead, more) = (self.peek_record(), self.has_more());
            let end = memchr::memchr(b'\n', ahead.as_bytes());
            self.advance(end.map_or(ahead.len(), |end| end + 1));
            self.fill()?;
            if end.is_some() || !more {
                return Ok(());
            }
        }
    }
}
