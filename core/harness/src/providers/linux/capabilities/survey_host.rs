use stair_api::{CapabilityCall, Result};
use stair_types::facts::survey::Section;
use strum::VariantArray;

use super::Capability;
use crate::ExecutionResult;
use crate::manifest::arguments;
use crate::providers::linux::collection::collect_sections;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "Read a host's logs, processes, sockets, accounts, keys, persistence, changed files, web roots and services"
title = "Survey {host}"
stages = ["assessment"]
impact = "none"
achieves = ["host_surveyed"]
verbs = ["survey", "investigate", "assess"]
parameters = [{ name = "paths", kind = "path", list = true, required = false }]
command = """
# Reads only: /proc, the account databases, SSH keys, jobs and start-up files,
# recently changed and setuid files, web roots, service options and logs
# Looks for these by name: {paths.summary}"""
manual = """
On {host}, look for what the attacker left:
  ps -efww --forest; ss -tunap; last -Faiw | head -50
  awk -F: '$3 == 0 || $3 >= 1000' /etc/passwd; grep -r '^[^#]' /etc/sudoers /etc/sudoers.d
  tail -n +1 /root/.ssh/authorized_keys /home/*/.ssh/authorized_keys
  grep -r '^[^#]' /etc/crontab /etc/cron.d /var/spool/cron; ls -lct /etc/systemd/system | head
  find / -xdev -type f -ctime -3 -ls
  # Look for these by name: {paths.summary}
Give Stair its authentication and web access logs with `stair add`, and what you found with `stair feedback`."""
"#;

fn collect_facts(link: &HostConnection, call: &CapabilityCall) -> Result<ExecutionResult> {
    collect_sections(link, Section::VARIANTS, &arguments::get_texts(call, "paths"))
}
