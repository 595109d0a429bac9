//! Raw evidence, compressed and addressed by the SHA-256 of the original bytes.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::io::{self, Cursor, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use rusqlite::{Connection, OptionalExtension, params};
use sha2::{Digest, Sha256};
use stair_api::{ErrorKind, Result};
use tempfile::SpooledTempFile;
use zstd::bulk::Compressor;

use super::StoreResultExt;

const PART_BYTES: usize = 1 << 20;
const SPOOL_IN_MEMORY_BYTES: usize = 8 << 20;
const COMPRESSION_LEVEL: i32 = 1;

/// Hashed and compressed, and ready to be written in a transaction.
pub struct CompressedBlob {
    pub sha256: String,
    pub byte_count: u64,
    compressed: SpooledTempFile,
}

impl CompressedBlob {
    pub fn from_bytes(bytes: &[u8]) -> io::Result<Self> {
        // Setting one up costs more than compressing an alert does.
        thread_local!(static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default());
        let mut compressed = SpooledTempFile::new(usize::MAX);
        compressed.write_all(&COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.set_compression_level(COMPRESSION_LEVEL)?;
            compressor.compress(bytes)
        })?)?;
        Ok(Self { sha256: hex::encode(Sha256::digest(bytes)), byte_count: bytes.len() as u64, compressed })
    }

    /// Compresses all of `input` while `parse` reads it. Large input is spooled, by a second thread, to
    /// `directory`.
    pub fn compress_while_parsing<T>(
        mut input: impl Read + Send,
        directory: impl FnOnce() -> Result<PathBuf>,
        parse: impl FnOnce(&mut (dyn Read + Send)) -> Result<T>,
    ) -> Result<(Self, T)> {
        let mut head = Vec::new();
        input.by_ref().take(PART_BYTES as u64).read_to_end(&mut head)?;
        if head.len() < PART_BYTES {
            let parsed = parse(&mut head.as_slice())?;
            return Ok((Self::from_bytes(&head)?, parsed));
        }
        let directory = &directory()?;
        let (copies, received) = mpsc::sync_channel(16);
        std::thread::scope(|scope| {
            let packer = scope.spawn(move || Self::from_chunks(received, directory));
            let mut tee = TeeReader { input: Cursor::new(head).chain(input), copies };
            let parsed = parse(&mut tee).and_then(|parsed| Ok(io::copy(&mut tee, &mut io::sink()).map(|_| parsed)?));
            drop(tee);
            let packed = packer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok((packed, parsed?))
        })
    }

    fn from_chunks(chunks: mpsc::Receiver<Vec<u8>>, directory: &Path) -> io::Result<Self> {
        let mut encoder =
            zstd::Encoder::new(SpooledTempFile::new_in(SPOOL_IN_MEMORY_BYTES, directory), COMPRESSION_LEVEL)?;
        let (mut hasher, mut bytes) = (Sha256::new(), 0);
        for chunk in chunks {
            hasher.update(&chunk);
            encoder.write_all(&chunk)?;
            bytes += chunk.len() as u64;
        }
        Ok(Self { sha256: hex::encode(hasher.finalize()), byte_count: bytes, compressed: encoder.finish()? })
    }

    pub fn write(&mut self, connection: &Connection) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO evidence (sha256, part, data) VALUES (?, ?, ?)";
        let mut insert = connection.prepare_cached(sql).map_store_error()?;
        self.compressed.rewind()?;
        let mut data = Vec::new();
        for part in 0_u32.. {
            data.clear();
            Read::by_ref(&mut self.compressed).take(PART_BYTES as u64).read_to_end(&mut data)?;
            // Nothing inserted means that the item is already stored.
            if data.is_empty() || insert.execute(params![self.sha256, part, data]).map_store_error()? == 0 {
                break;
            }
        }
        Ok(())
    }
}

struct TeeReader<R> {
    input: R,
    copies: mpsc::SyncSender<Vec<u8>>,
}

impl<R: Read> Read for TeeReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.copies.send(buffer[..length].to_vec()).map_err(io::Error::other)?;
        Ok(length)
    }
}

/// The original bytes, streamed.
pub fn open_blob<C: Borrow<Connection>>(connection: C, sha256: &str) -> Result<impl Read + use<C>> {
    let mut parts = BlobReader { connection, sha256: sha256.to_owned(), next: 0, current: Cursor::default() };
    if !parts.load_next_part().map_store_error()? {
        return Err(ErrorKind::NotFound.error(format!("there is no evidence with the hash {sha256}")));
    }
    Ok(zstd::Decoder::new(parts)?)
}

struct BlobReader<C> {
    connection: C,
    sha256: String,
    next: u32,
    current: Cursor<Vec<u8>>,
}

impl<C: Borrow<Connection>> BlobReader<C> {
    fn load_next_part(&mut self) -> rusqlite::Result<bool> {
        let sql = "SELECT data FROM evidence WHERE sha256 = ? AND part = ?";
        let data =
            self.connection.borrow().query_row(sql, params![self.sha256, self.next], |row| row.get(0)).optional()?;
        self.next += 1;
        Ok(data.map(|data| self.current = Cursor::new(data)).is_some())
    }
}

impl<C: Borrow<Connection>> Read for BlobReader<C> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.current.read(buffer)?;
            if length > 0 || buffer.is_empty() || !self.load_next_part().map_err(io::Error::other)? {
                return Ok(length);
            }
        }
    }
}
