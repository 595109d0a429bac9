//! The notebook on disk.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use stair_api::{ErrorKind, Incident, IncidentId, Result};

use super::outline::refresh_notebook;
use super::render::RenderedNotebook;

const LEASE_DIRECTORY: &str = ".open";

/// Creates the incident's notebook or brings it up to date, and keeps all typed text.
///
/// While an editor has the notebook open its language server updates the buffer, and the file is left to the editor.
pub fn write_notebook(directory: &Path, incident: &Incident) -> Result<PathBuf> {
    let path = super::get_notebook_path(directory, incident.summary.id);
    match update_file(directory, &path, incident) {
        Ok(()) => Ok(path),
        Err(cause) => Err(ErrorKind::Internal.error(format!("cannot write {}: {cause}", path.display()))),
    }
}

const MAX_REWRITE_ATTEMPTS: usize = 20;

fn update_file(directory: &Path, path: &Path, incident: &Incident) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    let directory_lock = File::open(directory)?;
    directory_lock.lock()?;
    let page = RenderedNotebook::from_incident(incident);
    for _ in 0..MAX_REWRITE_ATTEMPTS {
        let old = read_if_exists(path)?;
        if old.is_some() && Lease::is_held(directory, incident.summary.id)? {
            return Ok(());
        }
        let new = refresh_notebook(old.as_deref().unwrap_or_default(), &page);
        if old.as_ref() == Some(&new) {
            return Ok(());
        }
        // A new notebook has mode 0600, since it contains the plan and can quote secrets.
        let mut temp_file = tempfile::NamedTempFile::new_in(directory)?;
        if old.is_some() {
            temp_file.as_file().set_permissions(fs::metadata(path)?.permissions())?;
        }
        temp_file.write_all(new.as_bytes())?;
        temp_file.as_file().sync_all()?;
        // An editor without the language server takes no lock, and may have saved meanwhile.
        if read_if_exists(path)? == old {
            temp_file.persist(path)?;
            return Ok(());
        }
    }
    Err(io::Error::other(format!("another program changed the file during each of {MAX_REWRITE_ATTEMPTS} attempts")))
}

fn read_if_exists(path: &Path) -> io::Result<Option<String>> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_file() => fs::read_to_string(path).map(Some),
        Ok(_) => Err(io::Error::other("the path is not a regular file")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// A shared lock held while an editor has the notebook open. Writing the file then would cause a save conflict.
pub struct Lease {
    _lock: File,
}

impl Lease {
    pub fn acquire(directory: &Path, incident: IncidentId) -> io::Result<Self> {
        let leases = directory.join(LEASE_DIRECTORY);
        if !leases.exists() {
            fs::create_dir_all(&leases)?;
            fs::write(leases.join(".gitignore"), "*\n")?;
        }
        let lock = File::options().read(true).append(true).create(true).open(leases.join(incident.to_string()))?;
        lock.lock_shared()?;
        Ok(Self { _lock: lock })
    }

    fn is_held(directory: &Path, incident: IncidentId) -> io::Result<bool> {
        let Ok(lock) = File::open(directory.join(LEASE_DIRECTORY).join(incident.to_string())) else { return Ok(false) };
        match lock.try_lock() {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}
