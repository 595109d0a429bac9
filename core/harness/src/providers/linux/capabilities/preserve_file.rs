use stair_api::{CapabilityCall, Result};

use super::Capability;
use crate::ExecutionResult;
use crate::manifest::arguments;
use crate::providers::linux::collection::EvidenceCollector;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "Copy files off a host, with their owners and times"
title = "Preserve {paths} from {host}"
stages = ["preservation"]
impact = "none"
verbs = ["preserve", "collect"]
handled = "preserved"
parameters = [{ name = "paths", kind = "path", list = true }]
command = "stat {paths.each}; cat {paths.each}"
manual = """
Copy each file from {host} to a safe place, with the output of:
  stat {paths.each}; sha256sum {paths.each}"""
"#;

fn collect_facts(link: &HostConnection, call: &CapabilityCall) -> Result<ExecutionResult> {
    let mut copies = EvidenceCollector::new(link);
    copies.copy_files(&arguments::get_texts(call, "paths"))?;
    Ok(copies.into_report())
}
