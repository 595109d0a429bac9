use stair_api::Result;

use super::Capability;
use crate::providers::linux::changes::{Change, ChangeContext, processes};

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change);

const MANIFEST: &str = r#"
summary = "Freeze processes and their descendants, keeping their memory"
title = "Suspend process {processes} on {host}"
stages = ["containment"]
impact = "low"
achieves = ["process_stopped"]
effects = ["suspends_process"]
verbs = ["suspend", "freeze", "pause", "stop"]
handled = "suspended"
parameters = [{ name = "processes", kind = "process", list = true, guard = "alters" }]
command = "kill -s STOP {processes.pid}   # and its descendants, if it is still the same process"
undo = "kill -s CONT {processes.pid}   # and the descendants that were stopped"
manual = """
On {host}, check with `ps -fp PID` that the process is still the same one, then freeze it and its children:
  kill -STOP {processes.pid}
Check that ps shows the state T."""
"#;

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    processes::prepare_signal(context, "suspend", "suspended")
}
