//! Tells whether a link still reaches the machine that a change was made on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use stair_api::format::{format_list, truncate_chars};
use stair_api::{ErrorKind, Result};

use super::transport::{HostConnection, Script, ScriptOutput};
use crate::guards::STATE_DIRECTORIES;
use crate::quoting::escape_unprintable;

/// A hypervisor gives each clone of a virtual machine its own.
const HARDWARE_UUID: &str = "hardware_uuid";
const MAX_VALUE_CHARS: usize = 100;

/// The attributes that `describe_identity` could read, by name. A clone shares some of them with its original, and
/// any one of them but the hardware UUID can change on the same machine.
#[derive(Debug, Serialize, Deserialize)]
pub struct HostIdentity(BTreeMap<String, String>);

impl HostIdentity {
    pub fn fetch(link: &HostConnection) -> Result<Self> {
        Ok(Self::parse(&link.run_checked(Script::default().add_bare_call("describe_identity"))?))
    }

    pub fn parse(output: &ScriptOutput) -> Self {
        let text = output.get_text("identity");
        let attributes = text.lines().filter_map(|line| line.split_once('=')).filter(|(_, value)| !value.is_empty());
        let sanitize = |text: &str| truncate_chars(&escape_unprintable(text), MAX_VALUE_CHARS);
        Self(attributes.map(|(name, value)| (sanitize(name), sanitize(value))).collect())
    }

    /// A machine that `has_record` of the change is the original or a later clone, so one attribute may differ, as
    /// after a rename. Without the record none may. The error is `Unreachable`, since the right machine was not reached.
    pub fn verify(&self, actual: &Self, host: &str, change_id: &str, has_record: bool) -> Result<()> {
        let differs =
            |(name, expected): &(&String, &String)| actual.0.get(*name).is_some_and(|value| value != *expected);
        let differences: Vec<_> = self.0.iter().filter(differs).collect();
        if differences.len() <= usize::from(has_record) && differences.iter().all(|(name, _)| *name != HARDWARE_UUID) {
            return Ok(());
        }
        let causes = differences.iter().map(|(name, expected)| match name.as_str() {
            "hostname" => format!("hostname (expected {expected}, found {})", actual.0[*name]),
            _ => name.replace('_', " "),
        });
        let mut message = format!(
            "{host} is not the machine that {change_id} was made on: it differs in {}; correct its `target` in stair.toml",
            format_list(causes)
        );
        if has_record {
            message += &format!(
                ", or, if it replaces that machine, create {}/{change_id}/adopted on it",
                STATE_DIRECTORIES[0]
            );
        }
        Err(ErrorKind::Unreachable.error(message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_identity(hostname: &str, hardware_uuid: &str) -> HostIdentity {
        let attributes = [("hostname", hostname), (HARDWARE_UUID, hardware_uuid), ("machine_id", "same")];
        HostIdentity(attributes.map(|(name, value)| (name.into(), value.into())).into())
    }

    #[test]
    fn a_virtual_machine_clone_is_refused_and_a_renamed_machine_needs_the_record() {
        let verify = |actual, has_record| build_identity("web-1", "a").verify(&actual, "web-1", "ID", has_record);
        assert!(verify(build_identity("web-1", "b"), true).unwrap_err().message.contains("hardware uuid"));
        assert!(verify(build_identity("web-2", "a"), true).is_ok());
        assert!(verify(build_identity("web-2", "a"), false).is_err());
    }
}
