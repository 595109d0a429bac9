//! Caches the last response to each read, for offline use.

use std::path::PathBuf;

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use stair_config::Workspace;

use crate::private_file;

pub struct ResponseCache {
    directory: PathBuf,
}

impl ResponseCache {
    pub fn new(workspace: &Workspace, url: &str) -> Self {
        Self { directory: workspace.get_state_directory().join("remote").join(hex::encode(&Sha256::digest(url)[..8])) }
    }

    /// A write error is only logged, so that a full disk does not fail the read.
    pub fn store_response(&self, path: &str, body: &[u8]) {
        if let Err(error) = private_file::write_atomically(&self.directory, &derive_file_name(path), body) {
            tracing::warn!(%error, "cannot save a copy for offline use");
        }
    }

    /// The cached body for `path`, and when it was saved.
    pub fn load_response(&self, path: &str) -> Option<(Vec<u8>, Timestamp)> {
        let file = self.directory.join(derive_file_name(path));
        let saved = file.metadata().ok()?.modified().ok()?.try_into().ok()?;
        Some((std::fs::read(file).ok()?, saved))
    }
}

fn derive_file_name(path: &str) -> String {
    format!("{}.json", path.replace('/', "-"))
}
