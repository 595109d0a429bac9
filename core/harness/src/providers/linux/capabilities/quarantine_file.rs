use stair_api::Result;
use stair_api::format::format_list;
use stair_types::facts::survey::PackageStatus;

use super::Capability;
use crate::guards::{STATE_DIRECTORIES, refuse_call};
use crate::providers::linux::changes::files::build_file_change;
use crate::providers::linux::changes::{Change, ChangeContext};
use crate::providers::linux::survey::fetch_snapshot;
use crate::providers::linux::survey::files::{CollectionPolicy, FileCollector};

pub const CAPABILITY: Capability = Capability::from_change(MANIFEST, prepare_change);

const MANIFEST: &str = r#"
summary = "Move files to a folder that only root can enter"
title = "Quarantine {paths} on {host}"
stages = ["eviction"]
impact = "low"
achieves = ["file_gone"]
effects = ["destroys_file"]
verbs = ["quarantine", "delete", "remove", "move"]
handled = "quarantined"
parameters = [{ name = "paths", kind = "path", list = true, guard = "destroys" }]
command = "mv -f {paths.each} /var/lib/stair/CHANGE/   # and chmod 0 there"
undo = "Move each file back with its permissions, unless another has taken its place."
manual = """
On {host}, run `install -d -m 700 /root/quarantine`, then:
  mv --backup=numbered {paths.each} /root/quarantine/
Check a minute later that nothing has put it back."""
manual_undo = "Move each file back from /root/quarantine."
"#;

fn prepare_change(context: &ChangeContext) -> Result<Change> {
    let paths = context.get_texts("paths");
    let (system_info, _) = fetch_snapshot(context.link)?;
    let mut files = FileCollector::new(context.link, &system_info);
    files.request_paths(paths.iter().cloned(), CollectionPolicy::Always);
    files.fetch_pending()?;
    if let Some(found) = files.found.values().find(|found| found.file.packaged == PackageStatus::Intact) {
        return refuse_call(format!("{} is exactly as its package ships it", found.file.path));
    }
    let mut change = build_file_change(
        &paths,
        format!("{} gone, and kept in {}/{}", format_list(&paths), STATE_DIRECTORIES[0], context.id),
    );
    paths.iter().for_each(|path| change.add_routine("quarantine", [path]));
    Ok(change)
}
