//! Looks up local accounts, edits their groups and generates passwords.

use rand::distr::{Alphanumeric, SampleString};
use stair_api::Result;
use stair_api::format::format_list;
use stair_types::facts::survey::Account;

use super::rewrite::FileEdit;
use super::{Change, ChangeContext, reject_change};
use crate::providers::linux::survey::system_info::SystemInfo;
use crate::providers::linux::transport::Script;

const PASSWORD_LENGTH: usize = 24;

pub fn generate_password() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), PASSWORD_LENGTH)
}

/// Those of the call's accounts that still exist.
pub fn find_local_accounts<'a>(context: &ChangeContext, system_info: &'a SystemInfo) -> Result<Vec<&'a Account>> {
    let mut accounts = Vec::new();
    for name in context.get_texts("accounts") {
        match system_info.find_account(&name) {
            Some(_) if name.contains('/') || name == ".." || name == "." => {
                return reject_change(format!("{name} is no usable name"));
            }
            Some(account) => accounts.push(account),
            None if context
                .link
                .run_checked(&Script::from_call("is_known_account", [&name]))?
                .get_text("known")
                .is_empty() => {}
            None => {
                return reject_change(format!(
                    "{name} is not a local account; change it in the directory that it comes from"
                ));
            }
        }
    }
    Ok(accounts)
}

pub fn build_account_change(accounts: &[&Account], done: &str) -> Change {
    let outcome = match accounts {
        [] => "the host has no such account".into(),
        _ => format!("{} {done}", format_list(accounts.iter().map(|account| &account.name))),
    };
    Change { risks_access: true, reloads: vec!["reload_accounts".into()], ..Change::from_outcome(outcome) }
}

/// `kept` maps a group's name and line to its new line, or to `None` to remove it.
pub fn edit_groups(
    context: &ChangeContext,
    change: &mut Change,
    kept: impl Fn(&str, &str) -> Option<String>,
) -> Result<()> {
    for path in ["/etc/group", "/etc/gshadow"] {
        let Some(mut file) = FileEdit::open(context.link, path)? else { continue };
        for (range, line) in file.list_lines() {
            match kept(line.split(':').next().unwrap_or_default(), &line) {
                Some(new) if new == line => {}
                new => file.replace(range, new.map(|new| new + "\n").unwrap_or_default()),
            }
        }
        change.add_rewrite(file);
    }
    Ok(())
}

pub fn remove_members(line: &str, names: &[String]) -> String {
    let Some((group, members)) = line.rsplit_once(':') else { return line.into() };
    let members: Vec<&str> = members.split(',').filter(|member| !names.iter().any(|name| name == member)).collect();
    format!("{group}:{}", members.join(","))
}
