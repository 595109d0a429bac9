//! Removes a systemd service, with the timer, socket or path unit of the same name that would start it again.

use std::collections::BTreeSet;

use stair_api::Result;

use super::{Change, ChangeContext};
use crate::guards::{STATE_DIRECTORIES, is_protected, refuse_call};
use crate::providers::linux::survey::split_records;
use crate::providers::linux::transport::Script;
use crate::quoting::quote_for_display;

/// An empty `ExecStart=` only clears the earlier ones.
pub fn is_exec_start_line(line: &str) -> bool {
    line.split_once('=').is_some_and(|(key, command)| key.trim() == "ExecStart" && !command.trim().is_empty())
}

pub struct SystemdUnit<'a> {
    directory: &'a str,
    stem: &'a str,
}

impl<'a> SystemdUnit<'a> {
    pub fn from_path(path: &'a str) -> Option<Self> {
        let (directory, stem) = path.strip_suffix(".service")?.rsplit_once('/')?;
        Some(Self { directory, stem })
    }

    /// What starts the service comes before it.
    fn list_unit_names(&self) -> [String; 4] {
        ["timer", "socket", "path", "service"].map(|kind| format!("{}.{kind}", self.stem))
    }

    /// The home of the account whose own manager runs it, which is empty for the system's. A file anywhere else may
    /// only share its name with a running unit.
    fn get_manager_home(&self) -> Option<&str> {
        let is_systems = ["/systemd/system", "/run/systemd/transient"].iter().any(|end| self.directory.ends_with(end));
        self.directory.strip_suffix("/.config/systemd/user").or(is_systems.then_some(""))
    }

    pub fn render_preview(&self) -> String {
        let (path, name) = (format!("{}/{}.service", self.directory, self.stem), format!("{}.service", self.stem));
        let mut text = format!(
            "# If it starts nothing else, it goes whole, as do its links and its timer, socket or path unit:\n\
             mv -f {} {}/CHANGE/",
            quote_for_display(&path),
            STATE_DIRECTORIES[0]
        );
        if let Some(home) = self.get_manager_home() {
            let (program, name) =
                (if home.is_empty() { "systemctl" } else { "systemctl --user" }, quote_for_display(&name));
            text +=
                &format!("\n{program} daemon-reload; {program} kill --signal=KILL -- {name}; {program} stop -- {name}");
        }
        text
    }

    pub fn remove(&self, context: &ChangeContext, change: &mut Change) -> Result<()> {
        if context.link.host.services.contains_key(self.stem)
            || is_protected(context.workspace, context.profile, self.stem)
        {
            return refuse_call(format!("{} must stay up, and its unit would have nothing left to start", self.stem));
        }
        let files = context.link.run_checked(Script::default().add_call_with_list(
            "unit_files",
            &[self.directory],
            self.list_unit_names(),
        ))?;
        let units = self.get_manager_home().map(|home| [&[home.to_owned()][..], &self.list_unit_names()].concat());
        units.iter().for_each(|units| change.add_routine("live_units", units));
        for file in BTreeSet::from_iter(split_records(&files.get_text("files"))) {
            change.add_routine("quarantine", [file]);
        }
        units.iter().for_each(|units| change.add_routine("stop_units", units));
        Ok(())
    }
}
