use stair_api::{CapabilityCall, Result};
use stair_types::facts::survey::Section;

use super::Capability;
use crate::ExecutionResult;
use crate::providers::linux::collection::collect_sections;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "List accounts, their groups and sudo rules"
title = "List the accounts of {host}"
stages = ["assessment"]
impact = "none"
command = "cat /etc/passwd /etc/group /etc/sudoers /etc/sudoers.d/*"
manual = "On {host}, run `diff /etc/passwd- /etc/passwd`, `getent group sudo wheel` and `grep -r '^[^#]' /etc/sudoers /etc/sudoers.d`. Look for new accounts, a second uid 0 and new rules."
"#;

fn collect_facts(link: &HostConnection, _: &CapabilityCall) -> Result<ExecutionResult> {
    collect_sections(link, &[Section::Accounts], &[])
}
