use super::Capability;
use crate::providers::linux::changes::entries;

pub const CAPABILITY: Capability =
    Capability::from_change(MANIFEST, entries::prepare_removal).with_preview(entries::render_preview);

const MANIFEST: &str = r#"
summary = "Remove lines from shell profiles, rc files and the preload list, or stop and remove a systemd unit"
title = "Remove the start-up entry in {entries} on {host}"
stages = ["eviction"]
impact = "low"
achieves = ["startup_gone"]
effects = ["removes_entry"]
verbs = ["remove", "delete", "disable"]
handled = "removed"
parameters = [{ name = "entries", kind = "entry", list = true, guard = "destroys" }]
undo = "Put the lines or the unit back. Other edits since then stay."
manual = """
On {host}, keep a copy of the file, then delete only this line:
# - in {entries.path}: {entries.text}
For a systemd unit, run `systemctl disable --now UNIT` and move its file away instead."""
manual_undo = "Put the lines back from the copy."
"#;
