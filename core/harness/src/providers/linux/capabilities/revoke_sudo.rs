use stair_api::Result;
use stair_api::format::format_list;
use stair_types::facts::survey::ADMINISTRATOR_GROUPS;

use super::Capability;
use crate::manifest::arguments;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::accounts::{edit_groups, remove_members};
use crate::providers::linux::changes::{Change, ChangeContext, entries, preview, reject_change};
use crate::providers::linux::survey::fetch_snapshot;

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r#"
summary = "Remove sudo rules, and take accounts out of the groups sudo, wheel, admin, root and docker"
title = "Revoke sudo rights on {host}"
stages = ["eviction"]
impact = "medium"
achieves = ["sudo_revoked"]
effects = ["revokes_privileges", "removes_entry"]
verbs = ["revoke", "remove", "demote"]
handled = "revoked"
parameters = [
    { name = "entries", kind = "entry", list = true, required = false, guard = "destroys" },
    { name = "accounts", kind = "account", list = true, required = false, guard = "destroys" },
]
undo = "Put the rules and memberships back. Other edits since then stay."
manual = """
On {host}, keep a root shell open, and take the rights away:
# - in {entries.path}, delete the line {entries.text}
  visudo -f {entries.path}
  gpasswd --delete {accounts.each} GROUP   # for sudo, wheel, admin, root and docker
Check with `sudo -l -U ACCOUNT`."""
manual_undo = "Add the rules and memberships again."
"#;

fn render_preview(context: &PreviewContext) -> String {
    let groups = format!("/etc/group and /etc/gshadow, among the members of {}", ADMINISTRATOR_GROUPS.join(", "));
    let names = arguments::get_texts(context.call, "accounts");
    let memberships = if names.is_empty() { String::new() } else { preview::render_removal(&groups, &names) };
    format!("{}\n{memberships}", entries::render_preview(context)).trim_matches('\n').into()
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let (names, rules) =
        (context.get_texts("accounts"), arguments::get_pairs(context.call, "entries", ["path", "text"]));
    if names.is_empty() && rules.is_empty() {
        return reject_change("revoke_sudo needs `entries` or `accounts`");
    }
    if !names.is_empty() {
        let (system_info, _) = fetch_snapshot(context.link)?;
        let primary = |name: &String| Some((name.clone(), system_info.find_account(name)?.groups.first()?.as_str()));
        if let Some((name, group)) = names.iter().filter_map(primary).find(|(_, it)| ADMINISTRATOR_GROUPS.contains(it))
        {
            return reject_change(format!("{group} is the primary group of {name}; give it another with `usermod -g`"));
        }
    }
    let mut change = entries::prepare_removal(context)?;
    edit_groups(context, &mut change, |group, line| {
        Some(if ADMINISTRATOR_GROUPS.contains(&group) { remove_members(line, &names) } else { line.into() })
    })?;
    let memberships = (!names.is_empty()).then(|| format!("{} in no administrators' group", format_list(&names)));
    let outcomes = (!rules.is_empty()).then_some(change.outcome).into_iter().chain(memberships);
    change.outcome = outcomes.collect::<Vec<_>>().join(", and ");
    change.risks_access = true;
    change.add_reload("reload_accounts");
    Ok(change)
}
