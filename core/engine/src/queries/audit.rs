//! Checking, exporting and backing up the record. These need the workspace itself, so they are not part of `Engine`.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use rusqlite::Connection;
use stair_api::{ErrorKind, IncidentId, Result};
use stair_config::CONFIG_FILE;
use walkdir::WalkDir;

use crate::engine::LocalEngine;
use crate::store::audit::{self, AuditResult, HashChain};
use crate::store::{StoreResultExt, database_file, log};

impl LocalEngine {
    /// Checks each incident on its own, so that one that was altered does not hide the others.
    pub fn audit_workspace(&self) -> Result<AuditResult> {
        audit::verify_store(&self.store)
    }

    /// As [`Self::audit`], but any alteration is an error.
    pub fn verify_workspace(&self) -> Result<Vec<HashChain>> {
        let audit = self.audit_workspace()?;
        audit.check_intact().map(|()| audit.intact)
    }

    /// Fails unless the workspace can store an ordinary delivery now, and `byte_count` bytes.
    pub fn check_storage(&self, byte_count: u64) -> Result<()> {
        self.store.check_available(byte_count)
    }

    /// For [`HashChain::from_export`].
    pub fn export_log(&self, incident: IncidentId) -> Result<Vec<u8>> {
        self.store.read(|connection| audit::export_log(connection, incident))
    }

    /// Makes `directory` a copy of the workspace, while other processes go on writing to it.
    pub fn create_backup(&self, directory: &Path) -> Result<()> {
        let (root, state, directory) =
            (&self.workspace.root, self.workspace.get_state_directory(), std::path::absolute(directory)?);
        // A workspace that has lost its database must not yield a backup that looks complete.
        self.store.read(log::get_cursor)?;
        if !state.is_dir() {
            return Err(ErrorKind::NotFound.error(format!("there is no workspace in {}", root.display())));
        }
        if fs::read_dir(&directory).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(ErrorKind::Invalid.error("the backup directory is not empty"));
        }
        let parts = [
            state,
            self.workspace.get_notebook_directory(),
            root.join(CONFIG_FILE),
            root.join("capabilities"),
            root.join("mappings"),
        ];
        let entries = parts.iter().filter(|part| part.exists()).flat_map(WalkDir::new);
        // Listed first, so that a backup into one of these directories does not copy itself.
        let files: Vec<_> = entries
            .filter_map(|entry| ignore_not_found(entry.map_err(io::Error::from)).transpose())
            .collect::<io::Result<_>>()?;

        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        let private = fs::Permissions::from_mode(0o700);
        let staging_directory =
            tempfile::Builder::new().prefix("unfinished-").permissions(private).tempdir_in(&directory)?;
        for file in files.iter().map(|entry| entry.path()).filter(|path| path.is_file()) {
            let copy = staging_directory.path().join(file.strip_prefix(root).map_err(io::Error::other)?);
            DirBuilder::new().recursive(true).mode(0o700).create(copy.with_file_name(""))?;
            match file.extension().and_then(|extension| extension.to_str()) {
                Some("db-wal" | "db-shm" | "db-journal") => continue,
                Some("db") => copy_database(file, &copy)?,
                _ if ignore_not_found(fs::copy(file, &copy))?.is_none() => continue,
                _ => {}
            }
            fs::File::open(&copy)?.sync_all()?;
        }
        // The state comes last, since that is what makes it look like a backup.
        for name in parts.iter().rev().filter_map(|part| part.file_name()) {
            ignore_not_found(fs::rename(staging_directory.path().join(name), directory.join(name)))?;
        }
        Ok(fs::File::open(&directory)?.sync_all()?)
    }
}

/// One read transaction, so it is a state that the database really had, and writers do not wait.
fn copy_database(database: &Path, copy: &Path) -> Result<()> {
    let source = match database_file::is_read_only(database) {
        true => database_file::open_read_only(database)?,
        false => Connection::open(database).map_store_error()?,
    };
    let mut target = Connection::open(copy).map_store_error()?;
    let backup = rusqlite::backup::Backup::new(&source, &mut target).map_store_error()?;
    backup.run_to_completion(i32::MAX, std::time::Duration::from_millis(50), None).map_store_error()
}

/// Other processes remove their temporary files and locks at any time.
fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
