use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stair_api::{ErrorKind, Result};

use crate::Config;

pub const CONFIG_FILE: &str = "stair.toml";
/// What `stair init` writes.
pub const TEMPLATE: &str = include_str!("template.toml");
const STATE_DIRECTORY: &str = ".stair";
const MAX_EXPIRY_MINUTES: u32 = 365 * 24 * 60;

#[derive(Debug, Clone)]
pub struct Workspace {
    pub root: PathBuf,
    pub config: Config,
}

impl Workspace {
    /// Finds the nearest directory at or above `start` that has a configuration or state. Defaults to `start`.
    pub fn discover(start: &Path) -> Result<Self> {
        let start = std::path::absolute(start)?;
        let root = start.ancestors().find(|directory| Self::is_workspace_root(directory)).unwrap_or(&start).to_owned();
        let file = root.join(CONFIG_FILE);
        let config = if file.exists() { load_config(&file)? } else { Config::default() };
        if root.join(STATE_DIRECTORY).is_dir() {
            check_state_directory(&root.join(STATE_DIRECTORY))?;
        }
        Ok(Self { root, config })
    }

    pub fn is_workspace_root(directory: &Path) -> bool {
        directory.join(CONFIG_FILE).exists() || directory.join(STATE_DIRECTORY).is_dir()
    }

    pub fn get_state_directory(&self) -> PathBuf {
        self.root.join(STATE_DIRECTORY)
    }

    pub fn get_notebook_directory(&self) -> PathBuf {
        self.root.join("incidents")
    }
}

/// Fails if `path` is owned by another user or is world-writable, since its content can specify commands to run.
pub fn check_ownership(path: &Path) -> Result<()> {
    let metadata = std::fs::metadata(path)?;
    let reason = if ![0, rustix::process::geteuid().as_raw()].contains(&metadata.uid()) {
        "belongs to another user; run as that user, or change its owner with chown"
    } else if metadata.mode() & 0o002 != 0 {
        "can be written by anyone; run chmod o-w on it"
    } else {
        return Ok(());
    };
    Err(ErrorKind::Forbidden.error(format!("{} can specify commands to run, and it {reason}", path.display())))
}

/// State contains proposals and undo data, and any user can create a state directory in an ancestor such as `/tmp`.
fn check_state_directory(directory: &Path) -> Result<()> {
    check_ownership(directory)?;
    // An unreadable state directory would otherwise appear empty.
    let map_open_error = |error| ErrorKind::Forbidden.error(format!("cannot open {}: {error}", directory.display()));
    std::fs::read_dir(directory).map(drop).map_err(map_open_error)
}

fn load_config(file: &Path) -> Result<Config> {
    check_ownership(file)?;
    let invalid = |cause: &dyn std::fmt::Display| ErrorKind::Invalid.error(format!("{}: {cause}", file.display()));
    let text = std::fs::read_to_string(file).map_err(|error| invalid(&error))?;
    let config: Config = toml::from_str(&text).map_err(|error| invalid(&error))?;
    if config.policy.block_minutes.max(config.policy.isolation_minutes).get() > MAX_EXPIRY_MINUTES {
        return Err(invalid(&format!(
            "block_minutes and isolation_minutes can be at most {MAX_EXPIRY_MINUTES}, a year"
        )));
    }
    Ok(config)
}
