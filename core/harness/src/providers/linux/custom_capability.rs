//! Runs the scripts of a capability that the operator defined.

use stair_api::format::truncate_chars;
use stair_api::{CapabilityCall, Result};

use super::changes::{Change, ChangeContext, reject_change};
use super::collection::build_success_report;
use super::survey::coverage::is_truncated;
use super::transport::{HostConnection, Script};
use crate::manifest::arguments;
use crate::quoting::to_bytes;
use crate::{CollectedFile, ExecutionResult, Manifest, Scripts};

/// The limit in the shell's `run_own`.
const MAX_OUTPUT_BYTES: usize = 16_000_000;

fn format_assignments(manifest: &Manifest, call: &CapabilityCall) -> Vec<String> {
    arguments::build_variables(manifest, call).into_iter().map(|(name, value)| format!("{name}={value}")).collect()
}

/// What was in effect before is someone else's, so it is neither applied again nor undone.
pub fn prepare_change(context: &ChangeContext, manifest: &Manifest, scripts: &Scripts) -> Result<Change> {
    let variables = format_assignments(manifest, context.call);
    let [check, undo] = [&scripts.check, &scripts.undo].map(|script| script.clone().unwrap_or_default());
    let before = context.link.run_script(Script::default().add_call_with_list("run_own", &[&check], &variables))?;
    match before.get_status() {
        0 => Ok(Change::from_outcome("it was in effect already")),
        1 => {
            let mut change =
                Change { risks_access: manifest.needs_host(), ..Change::from_outcome("its check finds it in effect") };
            change.add_routine("own", [scripts.apply.clone(), check, undo].into_iter().chain(variables));
            Ok(change)
        }
        _ => reject_change(format!("its check failed: {}", before.get_error_message())),
    }
}

pub fn collect_facts(
    link: &HostConnection,
    manifest: &Manifest,
    call: &CapabilityCall,
    scripts: &Scripts,
) -> Result<ExecutionResult> {
    let output = link.run_checked(Script::default().add_call_with_list(
        "run_own",
        &[&scripts.apply],
        format_assignments(manifest, call),
    ))?;
    let stdout = output.get_text("own");
    let preserved = vec![CollectedFile { name: format!("output of {}", manifest.name), bytes: to_bytes(&stdout) }];
    let result = if is_truncated(&output, "own", MAX_OUTPUT_BYTES) {
        format!("only the first {MAX_OUTPUT_BYTES} bytes of its output were kept")
    } else {
        truncate_chars(stdout.lines().last().unwrap_or("it printed nothing"), 300)
    };
    Ok(ExecutionResult { preserved, ..build_success_report(result) })
}
