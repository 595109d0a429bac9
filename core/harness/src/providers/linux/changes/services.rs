//! Reads the services' options, and edits sshd's configuration.

use stair_api::Result;

use super::rewrite::FileEdit;
use super::{Change, ChangeContext, reject_change};
use crate::providers::linux::survey::services::ServiceOptions;
use crate::providers::linux::survey::{self, fetch_snapshot};
use crate::providers::linux::transport::Script;

pub const RELOAD_SSHD: &str = "sshd -t && kill -s HUP SSHD_PID";

pub fn fetch_services(context: &ChangeContext) -> Result<ServiceOptions> {
    survey::services::fetch_options(context.link, &fetch_snapshot(context.link)?.1, true)
}

/// sshd takes the first value that it reads, so `settings` go on top, and `per_account` before any other `Match`.
pub fn configure_sshd(
    context: &ChangeContext,
    services: &ServiceOptions,
    settings: &[String],
    per_account: Option<String>,
) -> Result<Change> {
    if services.sshd.is_empty() {
        return reject_change("sshd is not running, or rejects its configuration");
    }
    context.link.run_checked(Script::default().add_bare_call("check_sshd_reloadable"))?;
    let mut file = FileEdit::open_existing(context.link, &context.resolve_path(&services.sshd_file)?)?;
    let remark = context.format_attribution();
    if !settings.is_empty() {
        file.insert(0, format!("# {remark}\n{}\n", settings.join("\n")));
    }
    if let Some(block) = per_account.map(|block| format!("{block}    # {remark}\n")) {
        match file.list_lines().into_iter().find(|(_, line)| line.trim_start().to_lowercase().starts_with("match ")) {
            Some((range, _)) => file.insert(range.start, block),
            None => file.append(&block),
        }
    }
    let mut change = Change { risks_access: true, ..Change::default() };
    change.add_rewrite(file);
    change.add_reload("reload_sshd");
    Ok(change)
}
