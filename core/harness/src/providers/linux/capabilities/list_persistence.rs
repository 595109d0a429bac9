use stair_api::{CapabilityCall, Result};
use stair_types::facts::survey::Section;

use super::Capability;
use crate::ExecutionResult;
use crate::providers::linux::collection::collect_sections;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "List cron and at jobs, systemd units, shell profiles, rc files and preloaded libraries"
title = "List what starts by itself on {host}"
stages = ["assessment"]
impact = "none"
command = "cat /etc/crontab /etc/cron.*/* /var/spool/cron/*/* /etc/rc.local /etc/ld.so.preload   # and units and profiles"
manual = """
On {host}, run:
  grep -r '^[^#]' /etc/crontab /etc/cron.d /var/spool/cron /etc/rc.local /etc/ld.so.preload; atq
  ls -lct /etc/systemd/system /etc/profile.d /root/.*rc /home/*/.*rc /home/*/.profile"""
"#;

fn collect_facts(link: &HostConnection, _: &CapabilityCall) -> Result<ExecutionResult> {
    collect_sections(link, &[Section::Accounts, Section::Persistence], &[])
}
