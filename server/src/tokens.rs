//! Bearer tokens. Each is a file named after its hash, so a revocation holds from the next request on.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stair_api::{Actor, ErrorKind, Result, string_enum};
use stair_config::Workspace;

use crate::private_file;

const MAX_NAME_LENGTH: usize = 64;

string_enum!(
    /// Each may do all that the one before it may.
    Role { Source, Responder, Lead }
);

/// The identity and role of a token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Principal {
    pub name: String,
    pub role: Role,
    pub created: jiff::Timestamp,
}

pub struct TokenStore {
    directory: PathBuf,
}

impl TokenStore {
    pub fn from_workspace(workspace: &Workspace) -> Self {
        Self { directory: workspace.get_state_directory().join("tokens") }
    }

    /// Returns the token, which is stored nowhere.
    pub fn create(&self, name: &str, role: Role) -> Result<String> {
        let allowed = |character: char| character.is_alphanumeric() || "._-@".contains(character);
        if name.is_empty() || name.chars().count() > MAX_NAME_LENGTH || !name.chars().all(allowed) {
            let rule =
                format!("a token's name is 1 to {MAX_NAME_LENGTH} letters, digits and ._-@, which {name:?} is not");
            return Err(ErrorKind::Invalid.error(rule));
        }
        if name.eq_ignore_ascii_case(&Actor::new_system().name) {
            return Err(
                ErrorKind::Invalid.error(format!("the token name {name:?} is reserved for Stair's own actions"))
            );
        }
        let token = format!("stair_{}", hex::encode(rand::random::<[u8; 32]>()));
        let principal = Principal { name: name.into(), role, created: jiff::Timestamp::now() };
        private_file::write_atomically(
            &self.directory,
            &derive_file_name(&token),
            &serde_json::to_vec(&principal).map_err(io::Error::from)?,
        )?;
        File::open(self.directory.join(derive_file_name(&token)))?.sync_all()?;
        File::open(&self.directory)?.sync_all()?;
        Ok(token)
    }

    /// `None` for a token that is unknown or revoked.
    pub fn find_principal(&self, token: &str) -> Result<Option<Principal>> {
        read_principal(&self.directory.join(derive_file_name(token))).map_err(|error| ErrorKind::Internal.error(error))
    }

    pub fn list(&self) -> Result<Vec<Principal>> {
        Ok(self.read_token_files()?.into_iter().map(|(_, principal)| principal).collect())
    }

    /// Revokes every token of that name, and says how many there were.
    pub fn revoke(&self, name: &str) -> Result<usize> {
        let named: Vec<_> =
            self.read_token_files()?.into_iter().filter(|(_, principal)| principal.name == name).collect();
        if named.is_empty() {
            return Err(ErrorKind::NotFound.error(format!("no token is named {name:?}; see `stair token list`")));
        }
        named.iter().try_for_each(|(path, _)| std::fs::remove_file(path))?;
        File::open(&self.directory)?.sync_all()?;
        Ok(named.len())
    }

    fn read_token_files(&self) -> Result<Vec<(PathBuf, Principal)>> {
        if !self.directory.exists() {
            return Ok(Vec::new());
        }
        let mut files = Vec::new();
        for entry in std::fs::read_dir(&self.directory)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                // A corrupt file authenticates nobody, and must not prevent startup or revocation.
                match read_principal(&path) {
                    Ok(principal) => files.extend(principal.map(|principal| (path, principal))),
                    Err(error) if error.kind == ErrorKind::Invalid => tracing::error!(%error, "a token is skipped"),
                    Err(error) => return Err(error),
                }
            }
        }
        files.sort_by_key(|(_, principal)| principal.created);
        Ok(files)
    }
}

/// A token is 256 random bits, so a fast hash is enough.
fn derive_file_name(token: &str) -> String {
    format!("{}.json", hex::encode(Sha256::digest(token)))
}

fn read_principal(path: &Path) -> Result<Option<Principal>> {
    match std::fs::read(path) {
        Ok(json) => serde_json::from_slice(&json)
            .map_err(|error| ErrorKind::Invalid.error(format!("{} is damaged: {error}", path.display()))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}
