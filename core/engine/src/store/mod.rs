//! The workspace's SQLite database: the event log, evidence and experience.

pub mod audit;
pub mod calibration;
pub mod database_file;
pub mod entity_index;
pub mod evidence;
pub mod experience;
pub mod findings;
pub mod log;
pub mod requests;

use std::fs::{DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior};
use stair_api::{Error, ErrorKind, Result};
use stair_config::Workspace;

const DATABASE_FILE: &str = "stair.db";
/// With less free space than this, the store counts as unavailable.
const MIN_FREE_BYTES: u64 = 1 << 20;

pub struct Store {
    path: PathBuf,
    notebook_directory: PathBuf,
    /// Opened on first use, so that a read creates no files.
    connection: Mutex<Option<Connection>>,
    has_failed_write: AtomicBool,
}

/// Lets `?` turn the database's errors into the engine's.
pub trait StoreResultExt<T> {
    fn map_store_error(self) -> Result<T>;
}

impl<T, E: std::error::Error> StoreResultExt<T> for std::result::Result<T, E> {
    fn map_store_error(self) -> Result<T> {
        self.map_err(|error| ErrorKind::Internal.error(format!("the workspace's database: {error}")))
    }
}

impl Store {
    pub fn new(workspace: &Workspace) -> Self {
        Self {
            path: workspace.get_state_directory().join(DATABASE_FILE),
            notebook_directory: workspace.get_notebook_directory(),
            connection: Mutex::new(None),
            has_failed_write: AtomicBool::new(false),
        }
    }

    pub fn get_directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Gives the default value while there is no database.
    pub fn read<T: Default>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let mut cached = self.connection.lock();
        match &*cached {
            Some(connection) => query(connection),
            None if !self.path.exists() => self.check_not_lost().map(|()| T::default()),
            None => match self.open_writable() {
                Ok(connection) => query(cached.insert(connection)),
                Err(error) => query(&self.open_read_only(error)?),
            },
        }
    }

    /// One durable transaction, exclusive among all processes.
    pub fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.write_with_rollback_hook(change, || ())
    }

    /// If the transaction fails or panics, `rolled_back` runs before anyone else can use the store.
    pub fn write_with_rollback_hook<T>(
        &self,
        change: impl FnOnce(&Connection) -> Result<T>,
        rolled_back: impl FnOnce(),
    ) -> Result<T> {
        let mut cached = self.connection.lock();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            // An open connection would go on committing to a deleted file.
            self.check_not_lost()?;
            let connection = match &mut *cached {
                Some(connection) => connection,
                unopened => unopened.insert(self.open_writable()?),
            };
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate).map_store_error()?;
            change(&transaction).and_then(|value| transaction.commit().map_store_error().map(|()| value))
        }));
        let has_failed = !matches!(outcome, Ok(Ok(_)));
        self.has_failed_write.store(has_failed, Ordering::Relaxed);
        if has_failed {
            rolled_back();
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// A connection of the caller's own, for long reads.
    pub fn connect(&self) -> Result<Connection> {
        self.open_writable().or_else(|error| self.open_read_only(error))
    }

    fn open_writable(&self) -> Result<Connection> {
        self.check_writable()?;
        self.create_directory()?;
        // Switching to WAL does not wait for other processes, so a directory lock serializes opening.
        let opening = File::open(self.get_directory())?;
        opening.lock()?;
        database_file::open_writable(&self.path, &self.notebook_directory)
    }

    /// For a read-only workspace or a full disk. `write_error` is why [`Self::open_writable`] failed.
    fn open_read_only(&self, write_error: Error) -> Result<Connection> {
        self.check_not_lost()?;
        let connection = database_file::open_read_only(&self.path).map_err(|_| write_error.clone())?;
        match database_file::read_version(&connection)? {
            0 => Err(write_error),
            _ => Ok(connection),
        }
    }

    fn check_not_lost(&self) -> Result<()> {
        database_file::check_not_lost(&self.path, &self.notebook_directory)
    }

    /// Fails with the cause if only reading is possible. Afterwards reads see the current schema.
    pub fn prepare_writing(&self) -> Result<()> {
        let mut cached = self.connection.lock();
        if cached.is_none() {
            *cached = Some(self.open_writable()?);
        }
        Ok(())
    }

    fn check_writable(&self) -> Result<()> {
        if database_file::is_read_only(&self.path) {
            let message = format!("{} is read-only, so nothing can be changed", self.get_directory().display());
            return Err(ErrorKind::Forbidden.error(message));
        }
        Ok(())
    }

    /// Fails unless `byte_count` bytes, and at least [`MIN_FREE_BYTES`], can be stored now.
    pub fn check_available(&self, byte_count: u64) -> Result<()> {
        self.check_not_lost()?;
        self.check_writable()?;
        // A real write also meets quotas and reserved blocks. The file is never synced.
        let mut zero_bytes = io::repeat(0).take(byte_count.max(MIN_FREE_BYTES));
        tempfile::tempfile_in(self.get_directory())
            .and_then(|mut file| io::copy(&mut zero_bytes, &mut file))
            .map_store_error()?;
        if !self.has_failed_write.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.write(|connection| {
            let version = database_file::read_version(connection)? as u32;
            connection.pragma_update(None, "user_version", version).map_store_error()
        })
    }

    /// Evidence holds secrets, so the directory is private and kept out of version control.
    pub fn create_directory(&self) -> Result<()> {
        let directory = self.get_directory();
        let to_write_error =
            |error| -> Error { ErrorKind::Internal.error(format!("cannot write {}: {error}", directory.display())) };
        DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(to_write_error)?;
        let ignore = directory.join(".gitignore");
        if !ignore.exists() {
            std::fs::write(ignore, "*\n").map_err(to_write_error)?;
        }
        Ok(())
    }
}
