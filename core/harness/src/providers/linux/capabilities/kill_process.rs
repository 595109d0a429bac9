use stair_api::Result;

use super::Capability;
use crate::providers::linux::changes::{Change, ChangeContext, processes};

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change);

const MANIFEST: &str = r#"
summary = "Kill processes and their descendants, after checking that each is still the same process"
title = "Kill process {processes} on {host}"
stages = ["eviction"]
impact = "medium"
achieves = ["process_gone"]
effects = ["kills_process"]
verbs = ["kill", "terminate", "stop"]
handled = "killed"
irreversible = true
parameters = [{ name = "processes", kind = "process", list = true, guard = "destroys" }]
command = "kill -s KILL {processes.pid}   # and its descendants, if it is still the same process"
manual = """
On {host}, check with `ps -fp PID` that the process is still the same one, then kill it and its children:
  kill -KILL {processes.pid}
Check a minute later that it has not come back."""
"#;

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    processes::prepare_signal(context, "kill", "ended")
}
