use stair_api::{CapabilityCall, Result};
use stair_types::facts::survey::Section;

use super::Capability;
use crate::ExecutionResult;
use crate::providers::linux::collection::collect_sections;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "List the sites of nginx and Apache, and read the scripts under their roots"
title = "Scan the web roots of {host}"
stages = ["assessment"]
impact = "none"
command = "nginx -T; apachectl -S; find ROOT -type f   # for every site's root"
manual = "On {host}, compare each web root with what was deployed. Read every script that is new, changed (`find ROOT -type f -ctime -7`) or in an upload folder."
"#;

fn collect_facts(link: &HostConnection, _: &CapabilityCall) -> Result<ExecutionResult> {
    collect_sections(link, &[Section::Web], &[])
}
