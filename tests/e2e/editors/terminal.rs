//! Real Neovim and real Helix.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use stair_config::Workspace;
use stair_range::{Case, Drill, Response};

use super::client::NOTEBOOK_PATH;
use super::*;

const SOURCE_DIRECTORY: &str = env!("CARGO_MANIFEST_DIR");

fn run_command(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}:\n{}{}", decode_utf8(&output.stdout), decode_utf8(&output.stderr));
    decode_utf8(&output.stdout)
}

fn install_editors(set: &str) -> PathBuf {
    Path::new(run_command(Command::new(Path::new(SOURCE_DIRECTORY).join("make/install-editors.sh")).arg(set)).trim())
        .join("bin")
}

/// A command with the editors and `stair` on `PATH`, and a cleared environment.
fn build_isolated_command(workspace: &TestWorkspace, program: impl AsRef<OsStr>) -> Command {
    let own = [Path::new(STAIR).parent().unwrap().to_owned(), install_editors("terminal")];
    let path: Vec<PathBuf> = own.into_iter().chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())).collect();
    let mut command = Command::new(program);
    command.current_dir(workspace.path()).env_clear().env("PATH", std::env::join_paths(path).unwrap());
    command.env("HOME", workspace.path().join("home")).env("USER", RESPONDER).env("LANG", "C.UTF-8");
    command
}

fn build_neovim_command(workspace: &TestWorkspace, set: &str, script: &str) -> Command {
    let mut command = build_isolated_command(workspace, install_editors(set).join("nvim"));
    command.args(["--clean", "-l"]).arg(Path::new(SOURCE_DIRECTORY).join("editors/nvim/test").join(script));
    command
}

#[test]
fn neovim_takes_a_range_incident_from_a_pasted_alert_to_recovery() {
    let (workspace, drill) =
        (TestWorkspace::new(), Drill::stage(&Case::find("guessed-password-4").unwrap(), 1).unwrap());
    let alerts = drill.write_workspace(workspace.path()).unwrap();
    // The attacker came through an address that a colleague uses too, which is what Stair asks about.
    let shared = drill.get_host("intruder").unwrap().get_address().to_string();
    run_command(build_neovim_command(&workspace, "terminal", "incident.lua").arg(&alerts[0]).arg(&shared));

    let engine = stair_server::connect_engine(&Workspace::discover(workspace.path()).unwrap()).unwrap();
    let checks = drill.run_checks(&Response::from_incident(&*engine, stair_api::IncidentId(1)).unwrap()).unwrap();
    let failed: Vec<_> = checks.iter().filter(|check| !check.has_passed()).map(ToString::to_string).collect();
    assert!(failed.is_empty(), "{failed:#?}");
    assert!(list_incident_items(&workspace, "actions").iter().any(|action| action["status"] == "undone"));
}

#[test]
fn neovim_keeps_typed_text_and_its_undo() {
    for set in ["terminal", "oldest"] {
        run_command(&mut build_neovim_command(&open_incident(), set, "typing.lua"));
    }
}

/// Dropping it kills its own tmux server, and so the editor.
struct TmuxSession<'a>(&'a TestWorkspace);

impl TmuxSession<'_> {
    fn build_tmux_command(&self, args: &[&str]) -> Command {
        let mut command = build_isolated_command(self.0, "tmux");
        command.args(["-S", "tmux.socket"]).args(args);
        command
    }

    fn send_keys_and_wait(&self, keys: &[&str], expected: &str) {
        run_command(self.build_tmux_command(&["send-keys"]).args(keys));
        wait_until(expected, || {
            run_command(&mut self.build_tmux_command(&["capture-pane", "-p"])).contains(expected).then_some(())
        });
    }
}

impl Drop for TmuxSession<'_> {
    fn drop(&mut self) {
        let _ = self.build_tmux_command(&["kill-server"]).output();
    }
}

#[test]
fn helix_approves_in_two_steps() {
    let (workspace, id) = plan_incident();
    workspace.write_file("home/.config/helix/languages.toml", include_str!("../../../editors/helix/languages.toml"));
    let helix = TmuxSession(&workspace);
    run_command(&mut helix.build_tmux_command(&["new", "-d", "-x", "140", "-y", "50", "hx", NOTEBOOK_PATH]));
    helix.send_keys_and_wait(&[], "● 1");
    helix.send_keys_and_wait(&["g", "e", "Space", "a"], &format!("Approve {id}"));
    helix.send_keys_and_wait(&["Enter"], "Host: web-1");
    assert!(list_incident_items(&workspace, "actions").is_empty());
    helix.send_keys_and_wait(&["Space", "a"], "Confirm: approve");
    helix.send_keys_and_wait(&["Enter"], "INC-1-A1 to do by hand");
}
