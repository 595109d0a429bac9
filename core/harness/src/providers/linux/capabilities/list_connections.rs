use stair_api::{CapabilityCall, Result};
use stair_types::facts::survey::Section;

use super::Capability;
use crate::ExecutionResult;
use crate::providers::linux::collection::collect_sections;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "List connections and listeners with the processes that hold them"
title = "List the connections of {host}"
stages = ["assessment"]
impact = "none"
command = "ss -tunap   # read from /proc"
manual = "On {host}, run `ss -tunap`. Look for listeners and peers that you do not know."
"#;

fn collect_facts(link: &HostConnection, _: &CapabilityCall) -> Result<ExecutionResult> {
    collect_sections(link, &[Section::Processes, Section::Sockets], &[])
}
