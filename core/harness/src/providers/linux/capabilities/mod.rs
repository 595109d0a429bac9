//! The built-in capabilities for Linux hosts. Each file holds one: its manifest, implementation and preview.

use stair_api::{CapabilityCall, Result};

use super::changes::{Change, ChangeContext};
use super::transport::HostConnection;
use crate::ExecutionResult;
use crate::providers::{CapabilityDefinition, PreviewContext};

/// Declares each module, whose name is the capability's.
macro_rules! register_capabilities {
    ($($name:ident,)+) => {
        $(mod $name;)+
        pub static CAPABILITIES: &[(&str, Capability)] = &[$((stringify!($name), $name::CAPABILITY)),+];
    };
}

// In catalog order, which the planner follows among the capabilities that achieve one goal.
register_capabilities! {
    survey_host,
    list_processes,
    list_connections,
    list_logins,
    list_accounts,
    list_ssh_keys,
    list_persistence,
    list_changed_files,
    scan_web_root,
    search_logs,
    inspect_file,
    block_address,
    block_outbound,
    isolate_host,
    rate_limit_port,
    lock_account,
    suspend_process,
    sinkhole_domain,
    kill_process,
    end_sessions,
    quarantine_file,
    remove_job,
    remove_ssh_key,
    remove_startup_entry,
    remove_injected_code,
    revoke_sudo,
    remove_account,
    purge_mail,
    restrict_endpoint,
    filter_requests,
    deny_endpoint,
    deny_upload_execution,
    harden_sshd,
    rotate_password,
    restrict_port,
    fix_permissions,
    set_service_option,
    preserve_evidence,
    preserve_logs,
    preserve_file,
    preserve_process,
    preserve_volatile_state,
    restart_service,
    restore_file,
    validate_clean,
}

pub struct Capability {
    pub definition: CapabilityDefinition,
    pub handler: Handler,
}

#[derive(Clone, Copy)]
pub enum Handler {
    Collect(fn(&HostConnection, &CapabilityCall) -> Result<ExecutionResult>),
    /// Only reads the host, and checks the guards that need it.
    Prepare(fn(&ChangeContext) -> Result<Change>),
}

impl Capability {
    const fn from_collector(
        manifest: &'static str,
        collect: fn(&HostConnection, &CapabilityCall) -> Result<ExecutionResult>,
    ) -> Self {
        Self { definition: CapabilityDefinition { manifest, preview: None }, handler: Handler::Collect(collect) }
    }

    const fn from_change(manifest: &'static str, prepare: fn(&ChangeContext) -> Result<Change>) -> Self {
        Self { definition: CapabilityDefinition { manifest, preview: None }, handler: Handler::Prepare(prepare) }
    }

    const fn with_preview(mut self, render: fn(&PreviewContext) -> String) -> Self {
        self.definition.preview = Some(render);
        self
    }
}

pub fn find_handler(name: &str) -> Option<Handler> {
    CAPABILITIES.iter().find(|(registered, _)| *registered == name).map(|(_, capability)| capability.handler)
}

#[cfg(test)]
mod tests {
    use stair_api::Impact;

    use super::*;
    use crate::Manifest;

    #[test]
    fn a_capability_has_a_collector_exactly_if_its_impact_is_none() {
        for (name, capability) in CAPABILITIES {
            let manifest: Manifest = toml::from_str(capability.definition.manifest).unwrap();
            assert_eq!(matches!(capability.handler, Handler::Collect(_)), manifest.impact == Impact::None, "{name}");
        }
    }
}
