//! The only path to a target: validation, guards and the recorded intent, then the provider.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use stair_api::{ActionId, ActionStatus, CapabilityCall, Error, ErrorKind, Impact, Result};
use stair_config::Workspace;

use stair_types::schema::Intent;

use crate::manifest::arguments;
use crate::policy::ApprovedStep;
use crate::providers::{Destination, ExecutionRequest, PreparedChange, Provider, create_providers};
use crate::{Catalog, Check, EvaluationProfile, ExecutionResult, guards};

/// What the engine needs of hosts. [`Harness`] implements it, and the crash simulation has a fake.
pub trait Executor: Send + Sync {
    /// `record` stores the intent durably. If it fails, nothing is changed. It is not called for a step that only reads.
    fn execute(
        &self,
        step: &ApprovedStep,
        action: ActionId,
        profile: &EvaluationProfile,
        record: &mut dyn FnMut(Intent) -> Result<()>,
    ) -> ExecutionResult;

    /// Returns what was verified. It can be repeated, and leaves alone what another change holds.
    fn undo(&self, intent: &Intent) -> Result<String>;

    /// After a crash: finishes verifying a change that was applied, and rolls back one that was applied in part.
    fn inspect(&self, intent: &Intent) -> ExecutionResult;

    fn extend(&self, intent: &Intent, until: Timestamp) -> Result<()>;

    fn is_reachable(&self, host: &str) -> bool;
}

pub struct Harness {
    workspace: Workspace,
    catalogue: Arc<Catalog>,
    providers: Vec<Box<dyn Provider>>,
}

/// For a step that stopped before anything was changed.
fn build_failure_report(error: Error) -> ExecutionResult {
    ExecutionResult {
        unreachable: error.kind == ErrorKind::Unreachable,
        ..ExecutionResult::new(ActionStatus::Failed, None, error.message)
    }
}

impl Harness {
    /// Reaches no host until a step needs it.
    pub fn new(workspace: Workspace, catalogue: Arc<Catalog>) -> Self {
        Self { providers: create_providers(&workspace), workspace, catalogue }
    }

    /// The read-only checks of `stair doctor`.
    pub fn diagnose(&self, host: &str) -> Vec<Check> {
        let destination = Destination::Named(host);
        match self.find_provider(destination) {
            Ok(provider) => provider.diagnose_destination(destination),
            Err(_) => {
                vec![Check::new_limited("access", "its steps are manual", "Give it `via` and `target` in stair.toml.")]
            }
        }
    }

    fn find_provider(&self, destination: Destination) -> Result<&dyn Provider> {
        let provider = self.providers.iter().find(|provider| provider.has_destination(destination));
        provider.map(Box::as_ref).ok_or_else(|| destination.to_unknown_error())
    }

    fn route_call<'a>(&self, call: &'a CapabilityCall) -> Result<(&dyn Provider, Destination<'a>)> {
        let destination = if self.catalogue.require_manifest(&call.capability)?.needs_host() {
            Destination::Named(call.host.as_deref().unwrap_or_default())
        } else {
            Destination::Workspace
        };
        Ok((self.find_provider(destination)?, destination))
    }

    fn try_execute(
        &self,
        step: &ApprovedStep,
        action: ActionId,
        profile: &EvaluationProfile,
        record: &mut dyn FnMut(Intent) -> Result<()>,
    ) -> Result<ExecutionResult> {
        let (step, workspace) = (step.get_step(), &self.workspace);
        let (call, manifest) = (&step.call, self.catalogue.require_manifest(&step.call.capability)?);
        if step.manual || manifest.manual_only {
            return Err(ErrorKind::Invalid.error("a manual step is carried out by a person"));
        }
        arguments::validate_arguments(manifest, call, false)?;
        let current = self.catalogue.build_step(workspace, call, false)?;
        if (current.impact, &current.command) != (step.impact, &step.command) {
            return Err(ErrorKind::Stale
                .error(format!("what {} does has changed since the step was approved; plan again", manifest.name)));
        }
        let (provider, destination) = self.route_call(call)?;
        let access = provider.fetch_access(destination)?;
        guards::check_call(workspace, manifest, call, profile, Some(&access))?;
        let request = ExecutionRequest { destination, workspace, manifest, call, profile, access, action };
        if manifest.impact == Impact::None {
            return provider.collect_facts(request);
        }

        let change_id = format!("{action}-{}", hex::encode(rand::random::<[u8; 4]>()));
        let mut change = provider.prepare_change(request, &change_id)?;
        // Before the host is touched, so that no crash can leave a password that nobody knows.
        let credentials = self.store_credentials(call, &change_id, &mut *change)?;
        let expires = step.lasts_minutes.map(|minutes| Timestamp::now() + SignedDuration::from_mins(minutes.into()));
        let undo = change.to_undo_data().map_err(|error| ErrorKind::Internal.error(error))?;
        let mut report = match record(Intent { action, call: call.clone(), expires, undo }) {
            Ok(()) => change.apply_and_verify(expires),
            Err(error) => ExecutionResult::from_interruption(&format!(
                " before anything was changed, since it could not be recorded: {error}"
            )),
        };
        if let Some(file) =
            credentials.filter(|_| matches!(report.status, ActionStatus::Failed | ActionStatus::Reverted))
            && let Err(error) = std::fs::remove_file(&file)
        {
            report.result += &format!("; {} holds unused passwords, and cannot be deleted: {error}", file.display());
        }
        Ok(report)
    }

    fn store_credentials(
        &self,
        call: &CapabilityCall,
        change_id: &str,
        change: &mut dyn PreparedChange,
    ) -> Result<Option<PathBuf>> {
        if change.get_credentials().is_empty() {
            return Ok(None);
        }
        let directory = self.workspace.get_state_directory().join("credentials");
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        let path = directory.join(format!("{change_id}.txt"));
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        let lines = change.get_credentials().join("\n");
        let host = call.host.as_deref().unwrap_or_default();
        writeln!(file, "# New on {host}. Hand them over by a safe channel, then delete this file.\n{lines}")?;
        file.sync_all()?;
        File::open(&directory)?.sync_all()?;
        change
            .append_outcome(&format!(" (see {})", path.strip_prefix(&self.workspace.root).unwrap_or(&path).display()));
        Ok(Some(path))
    }
}

impl Executor for Harness {
    fn execute(
        &self,
        step: &ApprovedStep,
        action: ActionId,
        profile: &EvaluationProfile,
        record: &mut dyn FnMut(Intent) -> Result<()>,
    ) -> ExecutionResult {
        let can_retry =
            |call| self.route_call(call).is_ok_and(|(provider, destination)| provider.can_retry(destination));
        // An error comes only before the intent is recorded, so a connection that broke can be tried once more.
        match self.try_execute(step, action, profile, record) {
            Err(error) if error.kind == ErrorKind::Unreachable && can_retry(&step.get_step().call) => {
                self.try_execute(step, action, profile, record).unwrap_or_else(build_failure_report)
            }
            outcome => outcome.unwrap_or_else(build_failure_report),
        }
    }

    fn undo(&self, intent: &Intent) -> Result<String> {
        let (provider, destination) = self.route_call(&intent.call)?;
        provider.undo_change(destination, intent)
    }

    fn inspect(&self, intent: &Intent) -> ExecutionResult {
        let report = self
            .route_call(&intent.call)
            .and_then(|(provider, destination)| provider.inspect_change(destination, intent));
        report.unwrap_or_else(|error| ExecutionResult { status: ActionStatus::Unknown, ..build_failure_report(error) })
    }

    fn extend(&self, intent: &Intent, until: Timestamp) -> Result<()> {
        if intent.expires.is_none() {
            return Err(ErrorKind::Invalid.error(format!("{} has no expiry", intent.action)));
        }
        let (provider, destination) = self.route_call(&intent.call)?;
        provider.extend_change(destination, intent, until)
    }

    fn is_reachable(&self, host: &str) -> bool {
        let destination = Destination::Named(host);
        self.find_provider(destination).is_ok_and(|provider| provider.is_reachable(destination))
    }
}
