use stair_api::{CapabilityCall, Result};
use stair_types::facts::survey::Section;

use super::Capability;
use crate::ExecutionResult;
use crate::providers::linux::collection::collect_sections;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "List authorised SSH keys and the fingerprints of private keys"
title = "List the SSH keys of {host}"
stages = ["assessment"]
impact = "none"
command = "ssh-keygen -lf FILE   # for every account's authorised and private keys"
manual = "On {host}, run `ssh-keygen -lf` and `stat` on every account's .ssh/authorized_keys. Ask the owner about each key in a file that changed."
"#;

fn collect_facts(link: &HostConnection, _: &CapabilityCall) -> Result<ExecutionResult> {
    collect_sections(link, &[Section::Accounts, Section::Keys], &[])
}
