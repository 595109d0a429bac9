use stair_api::format::format_count;
use stair_api::{CapabilityCall, Result};
use stair_types::facts::survey::{PackageStatus, Survey};

use super::Capability;
use crate::ExecutionResult;
use crate::manifest::arguments;
use crate::providers::linux::collection::{append_gaps, build_success_report};
use crate::providers::linux::survey;
use crate::providers::linux::transport::HostConnection;

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "Read a file's owner, times, hash, package state and text"
title = "Inspect {path} on {host}"
stages = ["assessment"]
impact = "none"
parameters = [{ name = "path", kind = "path" }]
command = "stat {path}; sha256sum {path}; head {path}"
manual = "On {host}, without running the file: stat {path}; sha256sum {path}; strings {path} | head -50"
"#;

fn collect_facts(link: &HostConnection, call: &CapabilityCall) -> Result<ExecutionResult> {
    let (survey, _) = survey::run_survey(link, &[], &arguments::get_texts(call, "path"), &[])?;
    let result = append_gaps(describe_file(&survey), &survey.gaps);
    Ok(ExecutionResult { survey: Some(survey), ..build_success_report(result) })
}

fn describe_file(survey: &Survey) -> String {
    let Some(file) = survey.files.first() else { return "there is no such file".into() };
    let origin = match file.packaged {
        PackageStatus::No => "from no package",
        PackageStatus::Intact => "as its package ships it",
        PackageStatus::Modified => "differs from its package",
    };
    let hash = file.sha256.as_ref().map(|hash| format!(", SHA-256 {hash}")).unwrap_or_default();
    let (path, owner, mode, size) = (&file.path, &file.owner, file.mode, format_count(file.size, "byte"));
    format!("{path}: {size}, owner {owner}, mode {mode:o}, changed {:.0}, {origin}{hash}", file.changed)
}
