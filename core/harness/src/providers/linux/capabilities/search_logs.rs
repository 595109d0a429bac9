use stair_api::format::{format_count, format_list};
use stair_api::{CapabilityCall, Result};
use stair_types::facts::survey::Section;

use super::Capability;
use crate::manifest::arguments;
use crate::providers::linux::collection::{MAX_COPY_BYTES, append_gaps, build_success_report};
use crate::providers::linux::survey::coverage::{Coverage, is_reported_incomplete};
use crate::providers::linux::survey::{fetch_snapshot, logs};
use crate::providers::linux::transport::{HostConnection, Script};
use crate::providers::linux::web::WebServers;
use crate::{CollectedFile, ExecutionResult};

pub const CAPABILITY: Capability = Capability::from_collector(MANIFEST, collect_facts);

const MANIFEST: &str = r#"
summary = "Search a host's logs for a text, rotated ones and the journal included"
title = "Search the logs of {host} for {text}"
stages = ["assessment"]
impact = "none"
parameters = [{ name = "text", kind = "line" }]
command = "zgrep -F -e {text} /var/log/* /var/log/*/*; journalctl | grep -F -e {text}"
manual = "On {host}, run: zgrep -F -e {text} /var/log/* /var/log/*/*; journalctl | grep -F -e {text}"
"#;

/// The limit in the shell's `search_logs`.
const MAX_MATCHES_PER_LOG: usize = 2000;

fn collect_facts(link: &HostConnection, call: &CapabilityCall) -> Result<ExecutionResult> {
    let text = arguments::get_text(call, "text");
    let mut coverage = Coverage::default();
    let (files, _) = logs::find_logs(link, &fetch_snapshot(link)?.1, &WebServers::discover(link)?, &mut coverage)?;
    let mut gaps = coverage.list_gaps(&[Section::Logs]);
    let paths: Vec<&str> = files.iter().rev().map(|file| file.path.as_str()).collect();
    let mut script = Script::default();
    script.set_size_limit(MAX_COPY_BYTES).add_call_with_list("search_logs", &[&text], &paths);
    let output = link.run_checked(&script)?;
    let found = paths
        .iter()
        .copied()
        .zip(output.get_parts("found"))
        .chain(output.get_parts("journal").map(|lines| ("the journal", lines)));
    let found: Vec<_> = found.collect();
    for (index, (path, lines)) in found.iter().enumerate() {
        if is_reported_incomplete(&output, &index.to_string()) {
            gaps.push(format!("{path} could not be searched to its end"));
        } else if memchr::memchr_iter(b'\n', lines).count() >= MAX_MATCHES_PER_LOG {
            gaps.push(format!("only the last {MAX_MATCHES_PER_LOG} matching lines of {path} were kept"));
        }
    }
    let found: Vec<_> = found.into_iter().filter(|(_, lines)| !lines.is_empty()).collect();
    let count: usize = found.iter().map(|(_, lines)| memchr::memchr_iter(b'\n', lines).count()).sum();
    let result = match count {
        0 => format!("no line in {}", format_count(paths.len(), "log")),
        _ => format!("{} in {}", format_count(count, "line"), format_list(found.iter().map(|(path, _)| path))),
    };
    let preserved = found
        .iter()
        .map(|(path, lines)| CollectedFile { name: format!("matching lines of {path}"), bytes: lines.to_vec() });
    Ok(ExecutionResult { preserved: preserved.collect(), ..build_success_report(append_gaps(result, &gaps)) })
}
