//! The findings of closed incidents, stored like evidence: compressed, under the SHA-256 of their JSON.

use std::io::Read;

use rusqlite::Connection;
use sha2::{Digest, Sha256};
use stair_api::{ErrorKind, Result};
use stair_types::schema::StoredFindings;

use super::evidence::{self, CompressedBlob};
use super::{Store, StoreResultExt};

pub fn compress_findings(findings: &StoredFindings) -> Result<CompressedBlob> {
    Ok(CompressedBlob::from_bytes(&serde_json::to_vec(findings).map_store_error()?)?)
}

/// Fails if the blob is missing or does not have the hash `sha256`.
pub fn load_findings(store: &Store, sha256: &str) -> Result<StoredFindings> {
    let json = store.read(|connection: &Connection| {
        let mut json = Vec::new();
        evidence::open_blob(connection, sha256)?.read_to_end(&mut json)?;
        Ok(json)
    })?;
    if hex::encode(Sha256::digest(&json)) != sha256 {
        return Err(ErrorKind::Invalid.error(format!("the blob {sha256} does not match its hash")));
    }
    serde_json::from_slice(&json).map_store_error()
}
