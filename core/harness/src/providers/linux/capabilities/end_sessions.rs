use stair_api::Result;
use stair_api::format::{format_count, format_list};
use stair_types::facts::survey::Process;

use super::Capability;
use crate::ConfirmedTarget;
use crate::providers::linux::changes::{Change, ChangeContext};
use crate::providers::linux::survey::fetch_snapshot;
use crate::providers::linux::survey::processes::ProcessTable;

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change);

const MANIFEST: &str = r#"
summary = "End the login sessions of accounts, except Stair's own and those from trusted addresses"
title = "End the sessions of {accounts} on {host}"
stages = ["containment", "eviction"]
impact = "medium"
achieves = ["sessions_ended"]
effects = ["modifies_account"]
verbs = ["kick", "disconnect", "logout"]
handled = "logged out"
irreversible = true
parameters = [{ name = "accounts", kind = "account", list = true, guard = "alters" }]
command = "kill -s KILL SESSION_PID   # and its descendants, for each login of {accounts} from an unknown address"
manual = """
On {host}, from a session of another account:
  loginctl terminate-user {accounts.each}
Without systemd, kill that account's sshd processes. Check with `who`."""
"#;

/// The account whose login session this process leads.
fn get_session_account<'a>(process: &'a Process, process_table: &ProcessTable) -> Option<&'a str> {
    let title = ["sshd: ", "sshd-session: "].iter().find_map(|start| process.command.strip_prefix(start));
    match (title, process_table.find_process(process.parent)) {
        (Some(title), _) => title.strip_suffix(" [priv]").or_else(|| Some(title.rsplit_once('@')?.0)),
        (None, Some(parent))
            if ["login", "dropbear"].contains(&parent.get_program_name()) && process.program != parent.program =>
        {
            Some(&process.account)
        }
        _ => None,
    }
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let accounts = context.get_texts("accounts");
    let (_, process_table) = fetch_snapshot(context.link)?;
    let is_known_client = |process: &Process| {
        let sockets = process_table.sockets.iter().filter(|socket| socket.pids.contains(&process.pid));
        let mut peers = sockets.filter_map(|socket| Some(socket.peer?.ip())).chain(process.client).peekable();
        peers.peek().is_some()
            && peers.all(|peer| {
                let is_known = context.workspace.config.policy.is_trusted(peer)
                    || Some(peer) == context.access.address
                    || context.profile.clients.iter().any(|(client, _)| *client == peer);
                is_known && !context.profile.confirmed.contains(&ConfirmedTarget::Address(peer))
            })
    };
    let is_account_session = |process: &Process| {
        get_session_account(process, &process_table).is_some_and(|name| accounts.iter().any(|account| account == name))
    };
    let leaders = process_table.processes.iter().filter(|process| {
        is_account_session(process) && !process_table.find_process(process.parent).is_some_and(is_account_session)
    });
    let (spared, ended): (Vec<&Process>, Vec<&Process>) = leaders
        .filter(|process| !process_table.shell_ancestors.contains(&process.pid))
        .partition(|process| is_known_client(process));

    let mut change =
        Change::from_outcome(format!("{} of {} ended", format_count(ended.len(), "session"), format_list(&accounts)));
    if !spared.is_empty() {
        change.outcome += &format!(", and {} from known addresses left open", spared.len());
    }
    if !ended.is_empty() {
        change.add_routine("kill", ended.iter().map(|process| &process.identity));
    }
    Ok(change)
}
