use stair_api::{CapabilityCall, Result};
use stair_types::facts::survey::Section;

use super::Capability;
use crate::ExecutionResult;
use crate::providers::linux::collection::collect_sections;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "Fetch the logs of logins, sudo and jobs, rotated ones and the journal included"
title = "Read the logins of {host}"
stages = ["assessment"]
impact = "none"
command = "cat /var/log/auth.log* /var/log/secure*; journalctl --facility=auth,authpriv,cron"
manual = "Copy /var/log/auth.log* or /var/log/secure* (or the output of `journalctl -o short-iso`) from {host}, and give it to `stair add`."
"#;

fn collect_facts(link: &HostConnection, _: &CapabilityCall) -> Result<ExecutionResult> {
    collect_sections(link, &[Section::Logs], &[])
}
