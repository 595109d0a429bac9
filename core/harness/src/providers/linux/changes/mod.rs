//! A change as operations on a host, and the mechanisms that capabilities build one from.

pub mod accounts;
pub mod entries;
pub mod files;
pub mod firewall;
pub mod network;
pub mod peer_probe;
pub mod preview;
pub mod processes;
pub mod rewrite;
pub mod services;
mod units;
pub mod web;

use serde::{Deserialize, Serialize};
use stair_api::{ActionId, CapabilityCall, ErrorKind, Result};
use stair_config::Workspace;
use stair_types::facts::survey::ManagementAccess;

use self::firewall::Firewall;
use self::peer_probe::PeerProbe;
use self::rewrite::FileEdit;
use super::identity::HostIdentity;
use super::probes::ServiceHealth;
use super::transport::{HostConnection, Script};
use crate::manifest::arguments;
use crate::{EvaluationProfile, guards};

/// Stored as `Intent::undo`, so it holds no file's content and no secret.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Change {
    /// Unique on the host, whichever workspace it came from.
    pub id: String,
    pub operations: Vec<Operation>,
    /// Shell functions that make services reload the change, or its undo.
    pub reloads: Vec<String>,
    /// Shell functions, with their arguments, that verify the effect externally.
    pub checks: Vec<Vec<String>>,
    /// What is true once it is verified.
    pub outcome: String,
    /// It could lock Stair out, so a new login must work afterwards.
    pub risks_access: bool,
    pub irreversible: bool,
    pub health_before: ServiceHealth,
    pub witness: Option<PeerProbe>,
    /// The machine that it was prepared on. Absent for a script in the workspace, and in intents of earlier releases.
    #[serde(default)]
    pub host_identity: Option<HostIdentity>,
    /// New secrets for the operator, one on each line.
    #[serde(skip)]
    pub credentials: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Rewrite(FileEdit),
    Firewall(Firewall),
    /// The shell functions `NAME_apply`, `NAME_check` and `NAME_undo`.
    Routine {
        name: String,
        arguments: Vec<String>,
        /// A last argument that only applying needs.
        #[serde(skip)]
        secret: Option<String>,
    },
}

impl Change {
    pub fn from_outcome(outcome: impl Into<String>) -> Self {
        Self { outcome: outcome.into(), ..Self::default() }
    }

    pub fn add_routine<T: ToString>(&mut self, name: &str, arguments: impl IntoIterator<Item = T>) {
        let arguments = arguments.into_iter().map(|argument| argument.to_string()).collect();
        self.operations.push(Operation::Routine { name: name.into(), arguments, secret: None });
    }

    /// An edit that changes nothing is dropped.
    pub fn add_rewrite(&mut self, rewrite: FileEdit) {
        if !rewrite.is_empty() {
            self.operations.push(Operation::Rewrite(rewrite));
        }
    }

    pub fn add_reload(&mut self, function: &str) {
        if !self.reloads.iter().any(|known| known == function) {
            self.reloads.push(function.into());
        }
    }

    pub fn add_check<T: ToString>(&mut self, words: impl IntoIterator<Item = T>) {
        self.checks.push(words.into_iter().map(|word| word.to_string()).collect());
    }

    /// The files that it writes or moves, whether or not the call names them.
    pub fn list_files(&self) -> impl Iterator<Item = &String> {
        self.operations.iter().filter_map(|operation| match operation {
            Operation::Rewrite(rewrite) => Some(&rewrite.path),
            Operation::Routine { name, arguments, .. } if name == "create" || name == "quarantine" => arguments.first(),
            _ => None,
        })
    }

    pub fn find_firewall(&self) -> Option<&Firewall> {
        self.operations.iter().find_map(|operation| match operation {
            Operation::Firewall(firewall) => Some(firewall),
            _ => None,
        })
    }
}

pub struct ChangeContext<'a> {
    pub link: &'a HostConnection,
    pub workspace: &'a Workspace,
    pub call: &'a CapabilityCall,
    pub profile: &'a EvaluationProfile,
    pub access: ManagementAccess,
    pub action: ActionId,
    pub id: String,
}

impl ChangeContext<'_> {
    pub fn get_texts(&self, name: &str) -> Vec<String> {
        arguments::get_texts(self.call, name)
    }

    pub fn get_text(&self, name: &str) -> String {
        arguments::get_text(self.call, name)
    }

    pub fn list_protected(&self) -> impl Iterator<Item = &String> {
        guards::list_protected(self.workspace, self.profile)
    }

    pub fn format_attribution(&self) -> String {
        format_attribution(self.action, &self.id)
    }

    /// As free of symbolic links as a rewrite needs it, for a file of the system that we found ourselves.
    pub fn resolve_path(&self, path: &str) -> Result<String> {
        let real = self.link.run_checked(&Script::from_call("resolve_paths", [path]))?.get_text("resolved");
        if real.is_empty() { reject_change(format!("the host has no {path}")) } else { Ok(real) }
    }
}

/// The comment that attributes inserted lines to `action` and `change`.
fn format_attribution(action: impl std::fmt::Display, change: &str) -> String {
    format!("Added by Stair for {action} ({change})")
}

pub fn reject_change<T>(cause: impl AsRef<str>) -> Result<T> {
    Err(ErrorKind::Invalid.error(crate::quoting::escape_unprintable(cause.as_ref())))
}
