use super::Capability;
use crate::providers::linux::changes::entries;

pub const CAPABILITY: Capability =
    Capability::from_change(MANIFEST, entries::prepare_removal).with_preview(entries::render_preview);

const MANIFEST: &str = r#"
summary = "Remove lines from crontabs and at jobs, leaving the other jobs"
title = "Remove the job in {entries} on {host}"
stages = ["eviction"]
impact = "low"
achieves = ["job_gone"]
effects = ["removes_entry"]
verbs = ["remove", "delete", "unschedule"]
handled = "removed"
parameters = [{ name = "entries", kind = "entry", list = true, guard = "destroys" }]
undo = "Put the lines back where they were. Other edits since then stay."
manual = """
On {host}, keep a copy of the file, then delete only this line (with `crontab -e -u USER` for a user's crontab):
# - in {entries.path}: {entries.text}"""
manual_undo = "Put the lines back from the copy."
"#;
