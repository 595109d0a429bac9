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
summary = "Survey a host again, to see that nothing that was found has come back and that its services answer"
title = "Check that {host} is clean"
stages = ["restoration"]
impact = "none"
achieves = ["state_validated"]
verbs = ["validate", "verify"]
parameters = [{ name = "paths", kind = "path", list = true, required = false }]
command = """
# Reads only: the same as the survey, which is compared with what the incident found
# Looks for these by name: {paths.summary}"""
manual = """
On {host}, look again for every process, file, job, key and account that was removed, and check that its services answer.
  # Look for these by name: {paths.summary}
Give Stair its newest logs with `stair add`."""
"#;

fn collect_facts(link: &HostConnection, call: &CapabilityCall) -> Result<ExecutionResult> {
    collect_sections(link, Section::VARIANTS, &arguments::get_texts(call, "paths"))
}
