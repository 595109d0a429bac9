use stair_api::Result;
use stair_types::facts::survey::Account;

use super::Capability;
use crate::guards::{is_within, refuse_call};
use crate::providers::linux::changes::accounts::{
    build_account_change, edit_groups, find_local_accounts, remove_members,
};
use crate::providers::linux::changes::processes::check_not_critical;
use crate::providers::linux::changes::rewrite::FileEdit;
use crate::providers::linux::changes::{Change, ChangeContext};
use crate::providers::linux::survey::fetch_snapshot;
use crate::providers::linux::transport::Script;

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change);

const MANIFEST: &str = r#"
summary = "Remove accounts with their processes and crontabs; a home that no other account uses is quarantined"
title = "Remove the account {accounts} on {host}"
stages = ["eviction"]
impact = "medium"
achieves = ["account_gone"]
effects = ["removes_account"]
verbs = ["remove", "delete"]
handled = "removed"
parameters = [{ name = "accounts", kind = "account", list = true, guard = "destroys" }]
command = """
# In /etc/passwd and /etc/shadow (in /etc/group and /etc/gshadow it loses its memberships and its own group)
#- {accounts.each}:FIELDS
mv -f CRONTAB /home/{accounts.each} /var/lib/stair/CHANGE/   # the home only if it is small and no other account's
kill -s KILL PID   # each process of {accounts}"""
undo = "Put the account, its groups, crontab and home back. Its processes stay ended."
manual = """
On {host}, keep copies of /etc/passwd, /etc/shadow and /etc/group, then:
  crontab -r -u {accounts.each}; userdel --force {accounts.each}
Do not pass --remove: the home is evidence, and an account with uid 0 may share root's."""
manual_undo = "Put the account's lines back from the copies."
"#;

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let (system_info, process_table) = fetch_snapshot(context.link)?;
    let accounts = find_local_accounts(context, &system_info)?;
    let names: Vec<String> = accounts.iter().map(|account| account.name.clone()).collect();
    let others: Vec<&Account> = system_info.accounts.iter().filter(|account| !names.contains(&account.name)).collect();
    if let Some(own) = accounts
        .iter()
        .find(|account| system_info.get_account_name(0) == account.name && !others.iter().any(|other| other.uid == 0))
    {
        return refuse_call(format!("{} is the only account with uid 0", own.name));
    }
    let mut change = build_account_change(&accounts, "removed");

    for path in ["/etc/passwd", "/etc/shadow"] {
        let Some(mut file) = FileEdit::open(context.link, path)? else { continue };
        for (range, line) in file.list_lines() {
            if names.iter().any(|name| line.split(':').next() == Some(name)) {
                file.replace(range, "");
            }
        }
        change.add_rewrite(file);
    }
    let is_private = |group: &str| {
        names.iter().any(|name| name == group)
            && !others.iter().any(|other| other.groups.iter().any(|name| name == group))
    };
    edit_groups(context, &mut change, |group, line| (!is_private(group)).then(|| remove_members(line, &names)))?;

    let mut processes = Vec::new();
    for account in &accounts {
        let crontabs =
            ["/var/spool/cron/crontabs", "/var/spool/cron"].map(|directory| format!("{directory}/{}", account.name));
        let output = context
            .link
            .run_checked(Script::from_call("resolve_files", crontabs).add_call("folder_size", [&account.home]))?;
        let is_named_so = |path: &String| path.contains("cron") && path.ends_with(&format!("/{}", account.name));
        output
            .get_texts("resolved")
            .filter(is_named_so)
            .for_each(|crontab| change.add_routine("quarantine", [crontab]));
        let is_shared = others.iter().any(|other| is_within(&other.home, &account.home));
        let is_protected = context.list_protected().any(|path| is_within(path, &account.home));
        if account.home == format!("/home/{}", account.name)
            && !is_shared
            && !is_protected
            && !output.get_text("size").is_empty()
        {
            change.add_routine("quarantine", [&account.home, "folder"]);
        }
        // With a shared id, only what its own logins started is its own.
        let shares_id = others.iter().any(|other| other.uid == account.uid);
        let own = process_table.processes.iter().filter(|process| match shares_id {
            true => {
                process.account == account.name
                    && process.client.is_some()
                    && system_info.get_account_name(account.uid) != account.name
            }
            false => {
                process_table.uids.get(&process.pid) == Some(&account.uid) && !process_table.is_in_container(process)
            }
        });
        processes.extend(own.map(|process| process.identity.clone()));
    }
    if !processes.is_empty() {
        check_not_critical(context, &process_table, &processes)?;
        change.add_routine("kill", processes);
    }
    Ok(change)
}
