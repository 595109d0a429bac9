//! A provider collects facts from, and executes capabilities on, one kind of target.
//!
//! The catalog, the policy, the guards and the recording of intents are the same for all, and stay in `Harness`.

mod linux;

use jiff::Timestamp;
use stair_api::{ActionId, CapabilityCall, Error, ErrorKind, Result};
use stair_config::{Policy, Workspace};
use stair_types::facts::survey::ManagementAccess;
use stair_types::schema::Intent;

use crate::{Check, EvaluationProfile, ExecutionResult, Manifest};

/// Where a call is executed.
#[derive(Debug, Clone, Copy)]
pub enum Destination<'a> {
    /// A target that `stair.toml` names.
    Named(&'a str),
    /// Stair's own machine, as the operator.
    Workspace,
}

impl Destination<'_> {
    pub fn to_unknown_error(self) -> Error {
        ErrorKind::Unreachable.error(match self {
            Self::Named(name) => format!("stair.toml does not say how to reach the host {name:?}"),
            Self::Workspace => "no provider runs scripts in the workspace".into(),
        })
    }
}

/// A call that is approved, and has passed the guards.
pub struct ExecutionRequest<'a> {
    pub destination: Destination<'a>,
    pub workspace: &'a Workspace,
    pub manifest: &'a Manifest,
    pub call: &'a CapabilityCall,
    pub profile: &'a EvaluationProfile,
    pub access: ManagementAccess,
    pub action: ActionId,
}

pub trait Provider: Send + Sync {
    fn has_destination(&self, destination: Destination) -> bool;

    /// Connects, and returns the identity that Stair acts as, which the guards protect.
    fn fetch_access(&self, destination: Destination) -> Result<ManagementAccess>;

    /// Executes a read-only capability. The report names every coverage gap.
    fn collect_facts(&self, request: ExecutionRequest) -> Result<ExecutionResult>;

    /// Only reads the target, and checks the guards that need it. `change_id` is unique on the target.
    fn prepare_change(&self, request: ExecutionRequest, change_id: &str) -> Result<Box<dyn PreparedChange + '_>>;

    /// Leaves an interrupted change either verified or rolled back, and never applies it again.
    fn inspect_change(&self, destination: Destination, intent: &Intent) -> Result<ExecutionResult>;

    /// Idempotent. Returns what was verified.
    fn undo_change(&self, destination: Destination, intent: &Intent) -> Result<String>;

    fn extend_change(&self, destination: Destination, intent: &Intent, until: Timestamp) -> Result<()>;

    /// After an `Unreachable` error: whether an established connection broke, so that a new one may work.
    fn can_retry(&self, destination: Destination) -> bool;

    fn is_reachable(&self, destination: Destination) -> bool;

    /// The read-only checks of `stair doctor`.
    fn diagnose_destination(&self, destination: Destination) -> Vec<Check>;
}

/// A change that has not touched its target yet.
pub trait PreparedChange {
    /// New secrets, one on each line, which the harness stores for the operator before the change is applied.
    fn get_credentials(&self) -> &[String];

    /// Adds `text` to the result that a verified change reports.
    fn append_outcome(&mut self, text: &str);

    /// For [`Intent::undo`], so it holds no secret.
    fn to_undo_data(&self) -> serde_json::Result<serde_json::Value>;

    /// Applies and verifies the change, and rolls it back if it has no effect or breaks a service.
    fn apply_and_verify(&self, expires: Option<Timestamp>) -> ExecutionResult;
}

/// What the catalog needs of a built-in capability.
pub struct CapabilityDefinition {
    /// In TOML, without the table's header.
    pub manifest: &'static str,
    /// Renders the rules or lines that the change writes, which follow the manifest's `command`.
    pub preview: Option<fn(&PreviewContext) -> String>,
}

pub struct PreviewContext<'a> {
    pub call: &'a CapabilityCall,
    pub policy: &'a Policy,
    /// Until the change expires.
    pub minutes: Option<u32>,
}

/// None of them connects until a step needs it.
pub fn create_providers(workspace: &Workspace) -> Vec<Box<dyn Provider>> {
    vec![Box::new(linux::LinuxProvider::new(workspace))]
}

/// The built-in capabilities of all providers, with their names, in catalog order.
pub fn list_capabilities() -> impl Iterator<Item = (&'static str, &'static CapabilityDefinition)> {
    linux::CAPABILITIES.iter().map(|(name, capability)| (*name, &capability.definition))
}
