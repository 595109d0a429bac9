//! Evicted behaviours, compressed in a temporary file until the end of the input shows which sources matter.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use crate::AggregatedEvent;

const COMPRESSION_LEVEL: i32 = 1;

/// Each entry is the source's hash in 8 bytes, then a line of JSON.
#[derive(Default)]
pub struct OverflowFile {
    writer: Option<BufWriter<zstd::Encoder<'static, File>>>,
}

impl OverflowFile {
    pub fn write_behaviour(&mut self, source_hash: u64, behaviour: &AggregatedEvent) -> io::Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            unopened => unopened.insert(BufWriter::new(zstd::Encoder::new(tempfile::tempfile()?, COMPRESSION_LEVEL)?)),
        };
        writer.write_all(&source_hash.to_le_bytes())?;
        serde_json::to_writer(&mut *writer, behaviour)?;
        writer.write_all(b"\n")
    }

    /// Passes each behaviour whose source hash `is_selected` to `visit`, in order of eviction.
    pub fn read_behaviours(
        self,
        is_selected: impl Fn(u64) -> bool,
        mut visit: impl FnMut(u64, AggregatedEvent),
    ) -> io::Result<()> {
        let Some(writer) = self.writer else { return Ok(()) };
        let mut file = writer.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?;
        file.rewind()?;
        let mut reader = BufReader::new(zstd::Decoder::new(file)?);
        let (mut hash_bytes, mut json) = ([0; 8], Vec::new());
        while !reader.fill_buf()?.is_empty() {
            reader.read_exact(&mut hash_bytes)?;
            json.clear();
            reader.read_until(b'\n', &mut json)?;
            let source_hash = u64::from_le_bytes(hash_bytes);
            if is_selected(source_hash) {
                visit(source_hash, serde_json::from_slice(&json)?);
            }
        }
        Ok(())
    }
}
