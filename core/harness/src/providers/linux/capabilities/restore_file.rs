use stair_api::Result;
use stair_api::format::format_list;

use super::Capability;
use crate::manifest::arguments;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::files::{build_file_change, render_path_lines};
use crate::providers::linux::changes::{Change, ChangeContext, reject_change};
use crate::providers::linux::transport::Script;
use crate::quoting::quote_for_display;

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r##"
summary = "Restore files from their package, or one file from a copy on the host"
title = "Restore {paths} on {host}"
stages = ["eviction", "restoration"]
impact = "medium"
achieves = ["file_restored"]
effects = ["replaces_file"]
verbs = ["restore", "reinstall", "overwrite"]
handled = "restored"
parameters = [
    { name = "paths", kind = "path", list = true, guard = "alters" },
    { name = "from", kind = "path", required = false },
]
command = "# The replaced file is kept in /var/lib/stair/CHANGE/"
undo = "Put the replaced file back, unless it was changed again."
manual = """
On {host}, keep a copy of each file, then reinstall its package or copy it from a backup older than the intrusion: {paths}
The copy to use is {from}
Check with `dpkg --verify` or `rpm -V`."""
manual_undo = "Put the kept copy back."
"##;

fn render_preview(&PreviewContext { call, .. }: &PreviewContext) -> String {
    let copy = arguments::get_texts(call, "from").first().map(|copy| quote_for_display(copy));
    render_path_lines(call, |path| match &copy {
        Some(copy) => format!("cat {copy} >{path} && chmod ug-s {path}"),
        None => format!("dpkg-deb --fsys-tarfile PACKAGE.deb | tar -xpf - -C / .{path}"),
    })
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let (paths, copy) = (context.get_texts("paths"), context.get_texts("from"));
    if !copy.is_empty() && paths.len() > 1 {
        return reject_change("`from` is the copy of one file, and several paths were given");
    }
    if copy.is_empty() {
        context.link.run_checked(&Script::from_call("refuse_configuration_files", &paths))?;
    }
    let original = copy.first().map_or("the package's original", String::as_str);
    let mut change = build_file_change(&paths, format!("{} the same as {original}", format_list(&paths)));
    paths.iter().for_each(|path| change.add_routine("restore", std::iter::once(path).chain(&copy)));
    Ok(change)
}
