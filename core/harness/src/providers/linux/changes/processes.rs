//! Signals processes, and guards those that must keep running.

use stair_api::Result;
use stair_api::format::format_list;
use stair_types::facts::survey::Process;

use super::{Change, ChangeContext};
use crate::guards::refuse_call;
use crate::providers::linux::survey::fetch_snapshot;
use crate::providers::linux::survey::processes::ProcessTable;

/// Fails if `identities` or their descendants include Stair's connection or the listener of a required service.
pub fn check_not_critical(context: &ChangeContext, process_table: &ProcessTable, identities: &[String]) -> Result<()> {
    let targets: Vec<&Process> =
        process_table.processes.iter().filter(|process| identities.contains(&process.identity)).collect();
    let pids = identities.iter().filter_map(|identity| identity.split(':').next()?.parse::<u32>().ok());
    if let Some(pid) = pids.into_iter().find(|pid| process_table.shell_ancestors.contains(pid)) {
        return refuse_call(format!("Stair's own connection runs under process {pid}"));
    }
    for (service, url) in &context.link.host.services {
        let listeners = process_table
            .sockets
            .iter()
            .filter(|socket| socket.peer.is_none() && Some(socket.local.port()) == url.0.port_or_known_default());
        for socket in listeners {
            let is_hit = |pid: &u32| {
                process_table.list_ancestors(*pid).any(|pid| targets.iter().any(|target| target.pid == pid))
            };
            // What a web shell starts often inherits the listener, and is not the only one to hold it.
            if !socket.pids.is_empty() && socket.pids.iter().all(is_hit) {
                return refuse_call(format!("process {} serves {service}, which must stay up", socket.pids[0]));
            }
        }
    }
    Ok(())
}

pub fn prepare_signal(context: &ChangeContext, routine: &str, done: &str) -> Result<Change> {
    let identities = context.get_texts("processes");
    let (_, process_table) = fetch_snapshot(context.link)?;
    check_not_critical(context, &process_table, &identities)?;
    let alive: Vec<&Process> =
        process_table.processes.iter().filter(|process| identities.contains(&process.identity)).collect();
    if alive.is_empty() {
        return Ok(Change::from_outcome("no such process is running any more"));
    }
    let mut change = Change::from_outcome(format!(
        "process {} {done}, with all descendants",
        format_list(alive.iter().map(|process| process.pid))
    ));
    change.add_routine(routine, alive.iter().map(|process| &process.identity));
    Ok(change)
}
