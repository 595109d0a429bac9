use stair_api::format::format_list;
use stair_api::{CapabilityCall, Result};

use super::Capability;
use crate::manifest::arguments;
use crate::providers::PreviewContext;
use crate::providers::linux::changes::files::{build_file_change, render_path_lines};
use crate::providers::linux::changes::{Change, ChangeContext};

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change).with_preview(render_preview);

const MANIFEST: &str = r#"
summary = "Take the setuid and setgid bits, or everyone's right to write or read, from files"
title = "Remove {remove} from {paths} on {host}"
stages = ["eviction", "hardening"]
impact = "low"
achieves = ["permissions_fixed"]
effects = ["changes_permissions"]
verbs = ["chmod"]
handled = "fixed"
parameters = [
    { name = "paths", kind = "path", list = true, guard = "alters" },
    { name = "remove", kind = "line", choices = ["setuid", "world_write", "world_read"] },
]
undo = "Put the earlier mode back, unless it was changed again."
manual = """
On {host}, note the mode with `stat`, then remove {remove} (setuid: ug-s, world_write: o-w, world_read: o-r):
  chmod MODE {paths.each}"""
manual_undo = "Set the noted mode again."
"#;

/// The bits to clear, in octal, for chmod and in words.
fn get_bits_to_clear(call: &CapabilityCall) -> [&'static str; 3] {
    match arguments::get_text(call, "remove").as_str() {
        "setuid" => ["06000", "ug-s", "setuid or setgid"],
        "world_write" => ["02", "o-w", "writable by everyone"],
        _ => ["04", "o-r", "readable by everyone"],
    }
}

fn render_preview(&PreviewContext { call, .. }: &PreviewContext) -> String {
    let [_, for_chmod, _] = get_bits_to_clear(call);
    render_path_lines(call, |path| format!("chmod {for_chmod} {path}"))
}

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let (paths, [octal, for_chmod, words]) = (context.get_texts("paths"), get_bits_to_clear(context.call));
    let mut change = build_file_change(&paths, format!("{} no longer {words}", format_list(&paths)));
    paths.iter().for_each(|path| change.add_routine("mode", [path, octal, for_chmod]));
    Ok(change)
}
