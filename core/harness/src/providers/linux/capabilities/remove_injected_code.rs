use super::Capability;
use crate::providers::linux::changes::entries;

pub const CAPABILITY: Capability =
    Capability::from_change(MANIFEST, entries::prepare_removal).with_preview(entries::render_preview);

const MANIFEST: &str = r#"
summary = "Remove injected lines from a script that is otherwise legitimate"
title = "Remove the injected code in {entries} on {host}"
stages = ["eviction"]
impact = "medium"
achieves = ["code_gone"]
effects = ["removes_entry"]
verbs = ["remove", "edit", "clean"]
handled = "cleaned"
parameters = [{ name = "entries", kind = "entry", list = true, guard = "destroys" }]
undo = "Put the lines back where they were. Other edits since then stay."
manual = """
On {host}, keep a copy of the file, then deploy it again from its source, or delete only this line:
# - in {entries.path}: {entries.text}
Check that the page still works."""
manual_undo = "Put the file back from the copy."
"#;
