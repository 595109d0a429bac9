use stair_api::{CapabilityCall, Result};

use super::Capability;
use crate::ExecutionResult;
use crate::providers::linux::collection::EvidenceCollector;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r##"
summary = "Copy a host's logs off it, rotated ones and the journal included"
title = "Preserve the logs of {host}"
stages = ["preservation"]
impact = "none"
verbs = ["preserve", "collect"]
handled = "preserved"
command = "# Copies off the host: authentication, system, audit and web logs, and the journal"
manual = "On {host}, run `tar czf logs.tgz /var/log`, copy the archive to a safe place and record its `sha256sum`."
"##;

fn collect_facts(link: &HostConnection, _: &CapabilityCall) -> Result<ExecutionResult> {
    let mut copies = EvidenceCollector::new(link);
    copies.copy_logs()?;
    Ok(copies.into_report())
}
