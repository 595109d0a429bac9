use stair_api::{CapabilityCall, Result};

use super::Capability;
use crate::ExecutionResult;
use crate::manifest::arguments;
use crate::providers::linux::collection::EvidenceCollector;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "Copy logs, volatile state and the named files and processes off the host"
title = "Preserve evidence from {host}"
stages = ["preservation"]
impact = "none"
achieves = ["evidence_preserved"]
verbs = ["preserve", "collect"]
handled = "preserved"
parameters = [
    { name = "paths", kind = "path", list = true, required = false },
    { name = "processes", kind = "process", list = true, required = false },
]
command = """
# Copies off the host: logs, processes, sockets, routes, mounts and firewall rules
cat {paths.each}
cat /proc/{processes.pid}/exe   # with its command line, memory map and open files"""
manual = """
Before changing anything on {host}, take a disk snapshot if you can, and copy these to a safe place:
  (date -u; ps -efww; ss -tunap; who) > state.txt; tar czf logs.tgz /var/log
  cp -p {paths.each} .
  cp /proc/{processes.pid}/exe program-{processes.pid}
Record `sha256sum` of each copy, who took it and when."""
"#;

fn collect_facts(link: &HostConnection, call: &CapabilityCall) -> Result<ExecutionResult> {
    let mut copies = EvidenceCollector::new(link);
    // In order of volatility.
    for identity in arguments::get_texts(call, "processes") {
        copies.copy_process(&identity)?;
    }
    copies.copy_volatile_state()?;
    copies.copy_files(&arguments::get_texts(call, "paths"))?;
    copies.copy_logs()?;
    Ok(copies.into_report())
}
