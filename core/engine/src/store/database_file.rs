//! Opens the database file: for writing, or for reading where nothing can be written.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};
use rustix::fs::{Access, access};
use rustix::io::Errno;
use stair_api::{Error, ErrorKind, IncidentId, Result};

use super::StoreResultExt;

/// The format version is the number of these that have run.
const MIGRATIONS: &[&str] = &[include_str!("schema.sql"), "ALTER TABLE requests ADD COLUMN command TEXT"];
const BUSY_TIMEOUT: Duration = Duration::from_mins(1);
/// Created beside the database once its schema is committed.
const MARKER_FILE: &str = "initialized";

/// Creates or migrates the database. The caller must hold the lock on its directory.
pub fn open_writable(path: &Path, notebook_directory: &Path) -> Result<Connection> {
    // This comes first, because SQLite deletes the write-ahead log of an empty file when it opens it.
    check_not_lost(path, notebook_directory)?;
    let mut connection = Connection::open(path).map_store_error()?;
    connection.busy_timeout(BUSY_TIMEOUT).map_store_error()?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL").map_store_error()?;
    let current_version = read_version(&connection)?;
    if current_version == 0 {
        find_initialization_marker(path, notebook_directory)
            .map_or(Ok(()), |marker| Err(describe_loss(path, &marker)))?;
    }
    for (migration, version) in MIGRATIONS.iter().zip(1_u32..).skip(current_version) {
        let transaction = connection.transaction().map_store_error()?;
        transaction.execute_batch(migration).map_store_error()?;
        transaction.pragma_update(None, "user_version", version).map_store_error()?;
        transaction.commit().map_store_error()?;
    }
    File::options().create(true).append(true).open(path.with_file_name(MARKER_FILE))?;
    Ok(connection)
}

/// Writes no file and runs no migration. The connection may miss later writes, so it must not be cached.
pub fn open_read_only(path: &Path) -> Result<Connection> {
    let has_sibling = |extension| path.with_extension(extension).exists();
    let (parameters, locking_mode) = match (has_sibling("db-wal"), has_sibling("db-shm")) {
        (true, true) => ("readonly_shm=1", "NORMAL"),
        // In exclusive mode SQLite indexes the write-ahead log in memory.
        (true, false) => ("vfs=unix-none", "EXCLUSIVE"),
        (false, _) => ("immutable=1", "NORMAL"),
    };
    let url = url::Url::from_file_path(std::path::absolute(path)?);
    let url = url.map_err(|()| ErrorKind::Internal.error(format!("{} has no file URL", path.display())))?;
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(format!("{url}?{parameters}"), flags).map_store_error()?;
    connection.busy_timeout(BUSY_TIMEOUT).map_store_error()?;
    connection.pragma_update(None, "locking_mode", locking_mode).map_store_error()?;
    Ok(connection)
}

/// Whether the file or its directory exists and denies writing.
pub fn is_read_only(path: &Path) -> bool {
    let denies_writing =
        |path: &Path| matches!(access(path, Access::WRITE_OK), Err(Errno::ACCESS | Errno::PERM | Errno::ROFS));
    denies_writing(path) || path.parent().is_some_and(denies_writing)
}

/// Fails for a format that is newer than this binary's.
pub fn read_version(connection: &Connection) -> Result<usize> {
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_store_error()?;
    if version as usize > MIGRATIONS.len() {
        let message = format!("this workspace has format {version}, which needs a newer Stair");
        return Err(ErrorKind::Invalid.error(message));
    }
    Ok(version as usize)
}

/// Fails if the database is missing or empty although the workspace had one.
pub fn check_not_lost(path: &Path, notebook_directory: &Path) -> Result<()> {
    let has_content = || fs::metadata(path).is_ok_and(|metadata| metadata.len() > 0);
    if has_content() {
        return Ok(());
    }
    // Another process may have created the database and then a marker since the first check.
    let marker = find_initialization_marker(path, notebook_directory).filter(|_| !has_content());
    marker.map_or(Ok(()), |marker| Err(describe_loss(path, &marker)))
}

/// A file that is only written after the schema is committed, so an interrupted creation leaves none.
fn find_initialization_marker(path: &Path, notebook_directory: &Path) -> Option<PathBuf> {
    let is_named_after_incident = |file: &PathBuf| {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        stem.parse::<IncidentId>().is_ok_and(|id| id.to_string() == stem)
            && file.extension().is_none_or(|extension| extension == "md")
    };
    let directories = [notebook_directory.to_owned(), path.with_file_name("locks")];
    let entries = directories.into_iter().flat_map(fs::read_dir).flatten().flatten();
    let mut files = entries.map(|entry| entry.path()).filter(|file| file.is_file());
    files.find(is_named_after_incident).or_else(|| Some(path.with_file_name(MARKER_FILE)).filter(|file| file.exists()))
}

fn describe_loss(path: &Path, marker: &Path) -> Error {
    ErrorKind::Internal.error(format!(
        "the database {} is missing or empty, but {} shows that this workspace had one; \
         restore it from a backup, or start a new workspace in another directory",
        path.display(),
        marker.display()
    ))
}
