//! Linux hosts, through a POSIX shell that runs the functions in `shell/`.

mod capabilities;
mod changes;
mod collection;
mod custom_capability;
mod diagnosis;
mod identity;
mod probes;
mod survey;
mod transaction;
mod transport;
mod web;

use std::collections::BTreeMap;

use jiff::Timestamp;
use stair_api::{ErrorKind, Result};
use stair_config::Workspace;
use stair_types::facts::survey::ManagementAccess;
use stair_types::schema::Intent;

pub use self::capabilities::CAPABILITIES;
use self::capabilities::{Handler, find_handler};
use self::changes::peer_probe::PeerProbe;
use self::changes::{Change, ChangeContext, reject_change};
use self::identity::HostIdentity;
use self::transaction::Transaction;
use self::transport::{HostConnection, Script};
use super::{Destination, ExecutionRequest, PreparedChange, Provider};
use crate::{Check, ExecutionResult, guards};

pub struct LinuxProvider {
    connections: BTreeMap<String, HostConnection>,
    workspace_connection: HostConnection,
}

impl LinuxProvider {
    pub fn new(workspace: &Workspace) -> Self {
        let hosts = workspace.config.hosts.iter().filter(|(_, host)| host.via.is_some());
        let connections =
            hosts.map(|(name, host)| (name.clone(), HostConnection::new(name, host, &workspace.root))).collect();
        Self { connections, workspace_connection: HostConnection::from_workspace_root(&workspace.root) }
    }

    fn get_connection(&self, destination: Destination) -> Result<&HostConnection> {
        match destination {
            Destination::Named(name) => self.connections.get(name).ok_or_else(|| destination.to_unknown_error()),
            Destination::Workspace => Ok(&self.workspace_connection),
        }
    }

    fn create_transaction<'a>(
        &'a self,
        link: &'a HostConnection,
        change: &'a Change,
        expires: Option<Timestamp>,
    ) -> Transaction<'a> {
        let witness = change.witness.as_ref().and_then(|witness| self.connections.get(&witness.host));
        Transaction { link, change, expires, peer_link: witness }
    }

    fn resume_transaction<T>(
        &self,
        destination: Destination,
        intent: &Intent,
        expires: Option<Timestamp>,
        operation: impl FnOnce(Transaction) -> Result<T>,
    ) -> Result<T> {
        let change: Change = serde::Deserialize::deserialize(&intent.undo).map_err(|error| {
            ErrorKind::Internal.error(format!("the undo data of {} cannot be parsed: {error}", intent.action))
        })?;
        operation(self.create_transaction(self.get_connection(destination)?, &change, expires))
    }
}

fn reject_unsupported<T>(capability: &str) -> Result<T> {
    reject_change(format!("{capability} is not carried out on a host"))
}

impl Provider for LinuxProvider {
    fn has_destination(&self, destination: Destination) -> bool {
        self.get_connection(destination).is_ok()
    }

    fn fetch_access(&self, destination: Destination) -> Result<ManagementAccess> {
        self.get_connection(destination)?.fetch_access()
    }

    fn collect_facts(&self, request: ExecutionRequest) -> Result<ExecutionResult> {
        let (link, manifest) = (self.get_connection(request.destination)?, request.manifest);
        match (&manifest.run, find_handler(&manifest.name)) {
            (Some(scripts), _) => custom_capability::collect_facts(link, manifest, request.call, scripts),
            (None, Some(Handler::Collect(collect))) => collect(link, request.call),
            _ => reject_unsupported(&manifest.name),
        }
    }

    fn prepare_change(&self, request: ExecutionRequest, change_id: &str) -> Result<Box<dyn PreparedChange + '_>> {
        let ExecutionRequest { destination, workspace, manifest, call, profile, access, action } = request;
        let link = self.get_connection(destination)?;
        let context = ChangeContext { link, workspace, call, profile, access, action, id: change_id.into() };
        let mut change = match (&manifest.run, find_handler(&manifest.name)) {
            (Some(scripts), _) => custom_capability::prepare_change(&context, manifest, scripts),
            (None, Some(Handler::Prepare(prepare))) => prepare(&context),
            _ => reject_unsupported(&manifest.name),
        }?;
        change.list_files().try_for_each(|path| guards::check_unprotected_path(workspace, profile, path))?;
        (change.id, change.irreversible) = (context.id, manifest.irreversible);
        if !change.operations.is_empty() {
            change.health_before = probes::probe_services(link)?;
            change.host_identity = manifest.needs_host().then(|| HostIdentity::fetch(link)).transpose()?;
        }
        let risky_rule = change.find_firewall().filter(|_| change.risks_access);
        change.witness =
            risky_rule.and_then(|firewall| PeerProbe::select_peer(link, firewall, self.connections.values()));
        Ok(Box::new(PreparedHostChange { provider: self, link, change }))
    }

    fn inspect_change(&self, destination: Destination, intent: &Intent) -> Result<ExecutionResult> {
        self.resume_transaction(destination, intent, intent.expires, |transaction| Ok(transaction.reconcile()))
    }

    fn undo_change(&self, destination: Destination, intent: &Intent) -> Result<String> {
        self.resume_transaction(destination, intent, None, |transaction| transaction.undo())
    }

    fn extend_change(&self, destination: Destination, intent: &Intent, until: Timestamp) -> Result<()> {
        self.resume_transaction(destination, intent, Some(until), |transaction| transaction.renew_expiry().map(drop))
    }

    fn can_retry(&self, destination: Destination) -> bool {
        self.get_connection(destination).is_ok_and(HostConnection::can_retry)
    }

    fn is_reachable(&self, destination: Destination) -> bool {
        self.get_connection(destination).and_then(|link| link.run_checked(&Script::default())).is_ok()
    }

    fn diagnose_destination(&self, destination: Destination) -> Vec<Check> {
        self.get_connection(destination).map(diagnosis::diagnose_host).unwrap_or_default()
    }
}

struct PreparedHostChange<'a> {
    provider: &'a LinuxProvider,
    link: &'a HostConnection,
    change: Change,
}

impl PreparedChange for PreparedHostChange<'_> {
    fn get_credentials(&self) -> &[String] {
        &self.change.credentials
    }

    fn append_outcome(&mut self, text: &str) {
        self.change.outcome += text;
    }

    fn to_undo_data(&self) -> serde_json::Result<serde_json::Value> {
        serde_json::to_value(&self.change)
    }

    fn apply_and_verify(&self, expires: Option<Timestamp>) -> ExecutionResult {
        self.provider.create_transaction(self.link, &self.change, expires).apply()
    }
}
