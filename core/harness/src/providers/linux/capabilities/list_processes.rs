use stair_api::{CapabilityCall, Result};
use stair_types::facts::survey::Section;

use super::Capability;
use crate::ExecutionResult;
use crate::providers::linux::collection::collect_sections;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "List processes with their programs, parents and clients"
title = "List the processes of {host}"
stages = ["assessment"]
impact = "none"
command = "ps -efww --forest   # read from /proc"
manual = "On {host}, run `ps -efww --forest` and `ls -l /proc/*/exe`. Look for programs that are deleted or in a temporary directory."
"#;

fn collect_facts(link: &HostConnection, _: &CapabilityCall) -> Result<ExecutionResult> {
    collect_sections(link, &[Section::Processes], &[])
}
