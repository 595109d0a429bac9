use sha_crypt::{PasswordHasher, ShaCrypt};
use stair_api::{ErrorKind, Result};
use stair_types::facts::survey::{Account, Password};

use super::Capability;
use crate::providers::linux::changes::accounts::{build_account_change, find_local_accounts, generate_password};
use crate::providers::linux::changes::rewrite::FileEdit;
use crate::providers::linux::changes::{Change, ChangeContext, reject_change};
use crate::providers::linux::survey::fetch_snapshot;

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change);

const MANIFEST: &str = r#"
summary = "Give accounts new random passwords, which are written to a file that only the operator can read"
title = "Rotate the password of {accounts} on {host}"
stages = ["eviction", "hardening"]
impact = "medium"
achieves = ["password_rotated"]
effects = ["modifies_account"]
verbs = ["rotate", "reset", "change"]
handled = "rotated"
parameters = [{ name = "accounts", kind = "account", list = true, guard = "alters" }]
command = """
# In /etc/shadow (the new password goes to .stair/credentials/ in the workspace)
#- {accounts.each}:HASH:DAY:FIELDS
#+ {accounts.each}:NEW_HASH:TODAY:FIELDS"""
undo = "Put the earlier password back, unless it was changed again."
manual = """
On {host}, set a new random password and hand it to its owner by another channel:
  passwd {accounts.each}
Change it wherever else the old one was used."""
manual_undo = "Set another password."
"#;

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let (system_info, _) = fetch_snapshot(context.link)?;
    // Setting a password on an account that had none would enable password logins.
    let (passwordless, accounts): (Vec<_>, Vec<_>) = find_local_accounts(context, &system_info)?
        .into_iter()
        .partition(|account| account.password == Password::Locked);
    let mut change = build_account_change(&accounts, "given a new password");
    if !passwordless.is_empty() {
        let note = build_account_change(&passwordless, "cannot log in by password").outcome;
        change.outcome = if accounts.is_empty() { note } else { format!("{}, and {note}", change.outcome) };
    }
    let mut passwd = FileEdit::open_existing(context.link, "/etc/passwd")?;
    let mut shadow =
        FileEdit::open(context.link, "/etc/shadow")?.unwrap_or_else(|| FileEdit::new("/etc/shadow", String::new()));
    for Account { name, .. } in accounts {
        let password = generate_password();
        let hash = ShaCrypt::default().hash_password_with_salt(password.as_bytes(), &rand::random::<[u8; 12]>());
        let hash = hash.map_err(|error| ErrorKind::Internal.error(error))?;
        let row =
            |file: &FileEdit| file.list_lines().into_iter().find(|(_, line)| line.split(':').next() == Some(name));
        let is_shadowed = row(&passwd).is_some_and(|(_, line)| line.split(':').nth(1) == Some("x"));
        let file = if is_shadowed { &mut shadow } else { &mut passwd };
        let Some((range, line)) = row(file) else {
            return reject_change(format!("{name} has no line in {}", file.path));
        };
        let [_, old, third, ..] = line.split(':').collect::<Vec<_>>()[..] else {
            return reject_change(format!("{} is damaged", file.path));
        };
        // The mark of a lock is left out of the edit, so that either change can be undone without the other.
        let start = range.start + name.len() + 1;
        let replaced = start + usize::from(old.starts_with('!'))..start + old.len() + 1 + third.len();
        let today = (system_info.now.as_second() / 86_400).to_string();
        file.replace(replaced, format!("{hash}:{}", if is_shadowed { &today } else { third }));
        change.credentials.push(format!("{name} {password}"));
    }
    change.add_rewrite(passwd);
    change.add_rewrite(shadow);
    Ok(change)
}
