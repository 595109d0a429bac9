use stair_api::{CapabilityCall, Result};
use stair_types::facts::survey::Section;

use super::Capability;
use crate::ExecutionResult;
use crate::providers::linux::collection::collect_sections;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "List recently changed, setuid and package-modified files"
title = "List the changed files of {host}"
stages = ["assessment"]
impact = "none"
command = "find / -xdev -type f \\( -ctime -30 -o -perm -4000 \\)   # compared with their packages"
manual = "On {host}, run `find / -xdev -type f \\( -ctime -3 -o -perm -4000 \\) -ls`, and `dpkg --verify` or `rpm -Va`."
"#;

fn collect_facts(link: &HostConnection, _: &CapabilityCall) -> Result<ExecutionResult> {
    collect_sections(link, &[Section::Files], &[])
}
