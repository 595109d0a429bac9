//! `stair run` in a real terminal, against a real host.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use stair_range::sandbox::{Host, Sandbox, Service};

use crate::support::*;

/// A shell in a tmux server of its own.
struct Terminal(PathBuf);

impl Terminal {
    fn new(directory: &Path) -> Self {
        let terminal = Self(directory.join("tmux"));
        let path = format!("PATH={}:/usr/bin:/bin", Path::new(STAIR).parent().unwrap().display());
        let shell = ["env", "-i", &path, "TERM=xterm", "LANG=C.UTF-8", "USER=responder", "sh"];
        let session =
            ["-f", "/dev/null", "new-session", "-d", "-x", "100", "-y", "400", "-c", directory.to_str().unwrap()];
        terminal.run_tmux(&[&session[..], &shell].concat());
        terminal
    }

    fn run_tmux(&self, args: &[&str]) -> String {
        decode_utf8(
            &Command::new("tmux").arg("-uS").arg(&self.0).args(args).output().expect("tmux is installed").stdout,
        )
    }

    fn send_line(&self, line: &str) {
        self.run_tmux(&["send-keys", line, "Enter"]);
    }

    fn wait_for_text(&self, expected: &str) -> String {
        wait_until(expected, || {
            Some(self.run_tmux(&["capture-pane", "-pe"])).filter(|screen| screen.contains(expected))
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.run_tmux(&["capture-pane", "-p"]).trim_end());
        }
        self.run_tmux(&["kill-server"]);
    }
}

#[test]
fn a_person_approves_rejects_and_gives_feedback_at_the_prompts() {
    let directory = TestWorkspace::new();
    directory.open_incident(&build_brute_force_log());
    let terminal = Terminal::new(directory.path());
    terminal.send_line("stair run 1; echo exit $?");
    assert!(terminal.wait_for_text("Approve INC-1-P1?").contains("\x1b[36m"), "there is no colour");
    for (typed, prompt) in [
        // The second yes comes before its question, and must approve nothing.
        ("y\ny", "Approve INC-1-P2?"),
        ("n", "Why not?"),
        ("not tonight", "Approve INC-1-P3?"),
        ("f", "What should Stair know?"),
        (&format!("{ADMINISTRATOR} is ours"), "Understood"),
        ("q", "exit 0"),
    ] {
        terminal.send_line(typed);
        terminal.wait_for_text(prompt);
    }
    let incident = directory.run_json(&["show", "INC-1"]);
    assert_eq!(incident["proposals"][0]["decisions"][0]["by"]["name"], RESPONDER);
    assert_eq!(incident["proposals"][1]["decisions"][0]["reason"], "not tonight");
}

fn is_attacker_blocked(host: &Host) -> bool {
    host.run_script("nft list ruleset").unwrap().contains(ATTACKER)
}

#[test]
fn ctrl_c_lets_a_change_finish_and_the_change_can_be_listed_extended_and_undone() {
    let sandbox = Sandbox::start().unwrap();
    let host = sandbox.create_host("web-1", &["10.0.0.10"], &[Service::Ssh]).unwrap();
    let (workspace, directory) = (sandbox.create_workspace(&[&host]).unwrap(), TestWorkspace::new());
    let json = |args: &[&str]| directory.run_json(&[&["-C", workspace.to_str().unwrap()], args].concat());
    json(&["open", directory.write_file("auth.log", build_brute_force_log()).to_str().unwrap()]);
    json(&["propose", "1", "block_address", "--host", "web-1", &format!("addresses={ATTACKER}")]);
    // This `nft` wrapper blocks until the test creates /run/go.
    let slow =
        "#!/bin/sh\ntouch /run/entered\nuntil [ -e /run/go ]; do sleep 0.1; done\nexec /usr/sbin/nft.real \"$@\"\n";
    host.run_script("mv /usr/sbin/nft /usr/sbin/nft.real").unwrap();
    host.write_file("/usr/sbin/nft", slow.as_bytes()).unwrap();
    host.run_script("chmod +x /usr/sbin/nft").unwrap();

    let terminal = Terminal::new(directory.path());
    terminal.send_line(&format!("stair -C {} run 1 --yes; echo exit $?", workspace.display()));
    host.wait_for_script("test -e /run/entered").unwrap();
    terminal.run_tmux(&["send-keys", "C-c"]);
    terminal.wait_for_text("Stopping after the current step");
    host.run_script("touch /run/go").unwrap();
    terminal.wait_for_text("goes on from here");
    let statuses: Vec<Value> =
        json(&["show", "1"])["actions"].as_array().unwrap().iter().map(|a| a["status"].clone()).collect();
    assert_eq!(statuses, ["succeeded"]);
    assert!(is_attacker_blocked(&host));

    let expiry = || json(&["changes"])[0]["expires"].as_str().map(str::to_owned);
    let before = expiry();
    let extended = directory.run_ok(&["-C", workspace.to_str().unwrap(), "extend", "INC-1-A1", "20d"]);
    assert!(extended.contains("INC-1-A1  until 2"), "{extended}");
    assert!(expiry() > before);

    terminal.send_line(&format!("stair -C {} undo INC-1", workspace.display()));
    terminal.wait_for_text("Undo 1 change?");
    assert!(is_attacker_blocked(&host));
    terminal.send_line("y");
    terminal.wait_for_text("(undone)");
    assert!(!is_attacker_blocked(&host));
    assert_eq!(json(&["changes"]), serde_json::json!([]));
}
