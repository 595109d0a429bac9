use super::Capability;
use crate::providers::linux::changes::entries;

pub const CAPABILITY: Capability =
    Capability::from_change(MANIFEST, entries::prepare_removal).with_preview(entries::render_preview);

const MANIFEST: &str = r#"
summary = "Remove authorised SSH keys, leaving the other keys"
title = "Remove the SSH key in {entries} on {host}"
stages = ["eviction"]
impact = "low"
achieves = ["key_gone"]
effects = ["removes_entry"]
verbs = ["remove", "delete", "revoke"]
handled = "removed"
parameters = [{ name = "entries", kind = "entry", list = true, guard = "destroys" }]
undo = "Put the lines back where they were. Other edits since then stay."
manual = """
On {host}, keep a copy of the file, then delete only this line:
# - in {entries.path}: {entries.text}"""
manual_undo = "Put the lines back from the copy."
"#;
