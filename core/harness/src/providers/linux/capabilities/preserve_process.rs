use stair_api::{CapabilityCall, Result};

use super::Capability;
use crate::ExecutionResult;
use crate::manifest::arguments;
use crate::providers::linux::collection::EvidenceCollector;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "Copy a process's program (even if deleted), command line, memory map and open files"
title = "Preserve process {processes} from {host}"
stages = ["preservation"]
impact = "none"
verbs = ["preserve", "collect"]
handled = "preserved"
parameters = [{ name = "processes", kind = "process", list = true }]
command = "cd /proc/{processes.pid}; cat exe cmdline status maps; ls -l fd"
manual = """
On {host}, save the following to a safe place and record each `sha256sum`:
  cd /proc/{processes.pid}; cp exe ~/program-{processes.pid}; cat cmdline maps; ls -l cwd fd"""
"#;

fn collect_facts(link: &HostConnection, call: &CapabilityCall) -> Result<ExecutionResult> {
    let mut copies = EvidenceCollector::new(link);
    for identity in arguments::get_texts(call, "processes") {
        copies.copy_process(&identity)?;
    }
    Ok(copies.into_report())
}
