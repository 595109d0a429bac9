use stair_api::{CapabilityCall, Result};

use super::Capability;
use crate::ExecutionResult;
use crate::providers::linux::collection::EvidenceCollector;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "Record what a reboot would lose: processes, sockets, sessions, routes, mounts, modules and firewall rules"
title = "Preserve the volatile state of {host}"
stages = ["preservation"]
impact = "none"
verbs = ["preserve", "collect"]
handled = "preserved"
command = "ps -efww; ss -tunap; who; ip route; ip neigh; cat /proc/mounts /proc/modules; nft list ruleset"
manual = "On {host}, save the output of `date -u; ps -efww; ss -tunap; who; ip route; ip neigh; mount; lsmod` to a safe place."
"#;

fn collect_facts(link: &HostConnection, _: &CapabilityCall) -> Result<ExecutionResult> {
    let mut copies = EvidenceCollector::new(link);
    copies.copy_volatile_state()?;
    Ok(copies.into_report())
}
