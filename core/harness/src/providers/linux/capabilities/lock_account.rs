use stair_api::Result;

use super::Capability;
use crate::providers::linux::changes::accounts::{build_account_change, find_local_accounts};
use crate::providers::linux::changes::{Change, ChangeContext};
use crate::providers::linux::survey::fetch_snapshot;

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change);

const MANIFEST: &str = r#"
summary = "Stop all new logins to accounts, by password or by key"
title = "Lock {accounts} on {host}"
stages = ["containment"]
impact = "medium"
achieves = ["account_locked"]
effects = ["locks_account"]
verbs = ["lock", "disable", "suspend"]
handled = "locked"
temporary = true
parameters = [{ name = "accounts", kind = "account", list = true, guard = "alters" }]
command = """
# In /etc/shadow (an account that is not there gets the shell /bin/false in /etc/passwd)
#- {accounts.each}:HASH:AGES:EXPIRY:
#+ {accounts.each}:!HASH:AGES:1:"""
undo = "Unlock, and put back the earlier expiry date. A password rotated since then stays."
manual = """
On {host}, note the expiry date (chage -l), then stop logins by password and by key:
  usermod --lock --expiredate 1 {accounts.each}
For a directory account, disable it in the directory instead. Check that a login fails."""
manual_undo = "usermod --unlock --expiredate '' {accounts.each}"
"#;

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let (system_info, _) = fetch_snapshot(context.link)?;
    let accounts = find_local_accounts(context, &system_info)?;
    let mut change = build_account_change(&accounts, "locked, for passwords and keys");
    accounts.iter().for_each(|account| change.add_routine("lock", [&account.name]));
    Ok(change)
}
