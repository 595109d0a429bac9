//! A temporary workspace, and helpers that run `stair` in it.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use stair_api::{Engine, IncidentId};
use stair_config::Workspace;
use stair_engine::LocalEngine;
use stair_range::{Drill, Response};
use tempfile::TempDir;

pub const STAIR: &str = env!("CARGO_BIN_EXE_stair");
/// The user name that the tests' decisions record.
pub const RESPONDER: &str = "responder";
/// The source address of the brute-force log.
pub const ATTACKER: &str = "203.0.113.66";
pub const ADMINISTRATOR: &str = "198.51.100.7";

const NOBODY: u32 = 65534;
const WAIT_TIMEOUT: Duration = Duration::from_mins(2);

pub struct TestWorkspace(TempDir);

impl TestWorkspace {
    /// With no `stair.toml`.
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("stair-test-").tempdir().unwrap())
    }

    pub fn with_config(config: &str) -> Self {
        let directory = Self::new();
        directory.write_file("stair.toml", config);
        directory
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn read_file(&self, name: impl AsRef<Path>) -> String {
        let path = self.path().join(name);
        std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    /// `stair` in this directory, with no input and none of the developer's own settings.
    pub fn build_command(&self, args: &[&str]) -> Command {
        self.build_program_command(Path::new(STAIR), args)
    }

    /// The same as `nobody`, if the tests run as root. The directory becomes theirs.
    pub fn build_unprivileged_command(&self, args: &[&str]) -> Command {
        if !is_root() {
            return self.build_command(args);
        }
        // The build directory may be closed to them.
        let copy = self.path().join("stair");
        if !copy.exists() {
            assert!(Command::new("cp").arg(STAIR).arg(&copy).status().unwrap().success());
        }
        std::os::unix::fs::chown(self.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        let mut command = self.build_program_command(&copy, args);
        command.uid(NOBODY).gid(NOBODY).env("HOME", self.path());
        command
    }

    fn build_program_command(&self, program: &Path, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(args).current_dir(self.path()).stdin(Stdio::null());
        let is_setting = |name: &str| ["STAIR_", "SLACK_", "SUDO_", "CLICOLOR"].iter().any(|p| name.starts_with(p));
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        command.env("USER", RESPONDER).env("TZ", "UTC");
        command
    }

    pub fn run_command(&self, args: &[&str]) -> Output {
        self.build_command(args).output().unwrap()
    }

    /// Runs it with `input` on stdin.
    pub fn run_with_stdin(&self, args: &[&str], input: &str) -> Output {
        let typed = std::fs::File::open(self.write_file("typed", input)).unwrap();
        self.build_command(args).stdin(typed).output().unwrap()
    }

    /// The stdout of a command that must succeed.
    pub fn run_ok(&self, args: &[&str]) -> String {
        let output = self.run_command(args);
        assert!(
            output.status.success(),
            "stair {args:?}:\n{}{}",
            decode_utf8(&output.stdout),
            decode_utf8(&output.stderr)
        );
        decode_utf8(&output.stdout)
    }

    /// The same with `--json`.
    pub fn run_json(&self, args: &[&str]) -> Value {
        let stdout = self.run_ok(&[&["--json"], args].concat());
        serde_json::from_str(&stdout).unwrap_or_else(|error| panic!("stair {args:?}: {error} in\n{stdout}"))
    }

    /// The stderr of a command that must fail, and not by a panic.
    pub fn run_failing(&self, args: &[&str]) -> String {
        let output = self.run_command(args);
        let code = output.status.code();
        assert!(
            matches!(code, Some(1 | 2)),
            "stair {args:?}: {code:?}\n{}{}",
            decode_utf8(&output.stdout),
            decode_utf8(&output.stderr)
        );
        decode_utf8(&output.stderr)
    }

    pub fn open_engine(&self) -> LocalEngine {
        LocalEngine::open(Workspace::discover(self.path()).unwrap()).unwrap()
    }

    /// Opens an incident from `log`, and returns its id.
    pub fn open_incident(&self, log: &str) -> String {
        self.write_file("alerts.log", log);
        self.run_json(&["open", "alerts.log"])["id"].as_str().unwrap().to_owned()
    }
}

/// A workspace in which `log` was opened as INC-1 and every proposal approved.
pub fn create_responded_workspace(log: &str) -> TestWorkspace {
    let directory = TestWorkspace::new();
    directory.open_incident(log);
    directory.run_ok(&["run", "INC-1", "--yes"]);
    directory
}

/// Runs the checks of `drill` against the response to `incident`, and formats those that fail.
pub fn list_failed_checks(drill: &Drill, engine: &dyn Engine, incident: IncidentId) -> Vec<String> {
    let checks = drill.run_checks(&Response::from_incident(engine, incident).unwrap()).unwrap();
    checks.iter().filter(|check| !check.has_passed()).map(ToString::to_string).collect()
}

/// A program of the validators that `make setup` installs.
pub fn build_validator_command(program: &str) -> Command {
    Command::new(Path::new(STAIR).with_file_name("../validators/bin").join(program))
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn decode_utf8(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// A child that is killed when the test ends, however it ends.
pub struct ChildGuard(pub Child);

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Polls until `probe` returns a value, and panics with `description` after the timeout.
pub fn wait_until<T>(description: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < WAIT_TIMEOUT, "timed out waiting for {description}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// On web-1, [`ATTACKER`] guesses the password of `deploy` while [`ADMINISTRATOR`] logs in by key.
pub fn build_brute_force_log() -> String {
    let entry = |minute: u32, message: String| {
        format!("2025-03-04T02:{minute:02}:07+00:00 web-1 sshd[{}]: {message}\n", 4000 + minute)
    };
    let key = "ED25519 SHA256:qK3v0Yx0S0m8w1b3mJ0f8T9w3n5Qm2r7u1x4z6A8cDe";
    let mut log = entry(0, format!("Accepted publickey for admin from {ADMINISTRATOR} port 50022 ssh2: {key}"));
    for minute in 1..=40 {
        log += &entry(minute, format!("Failed password for deploy from {ATTACKER} port {} ssh2", 41000 + minute));
    }
    log + &entry(41, format!("Accepted password for deploy from {ATTACKER} port 41041 ssh2"))
}

/// Escape sequences, markup and formulas, none of which may take effect where they are shown.
pub const INJECTION_STRINGS: [&str; 5] = [
    "\x1b]0;owned\x07\x1b[2J\u{9b}31m\u{202e}",
    "<img/src=x/onerror=document.title='owned'><script>document.title='owned'</script>",
    "=cmd|'/c/calc'!A1",
    "[click](http://evil.example)![x](http://evil.example/x.png)`|`",
    "</text></svg>\"'\\",
];

/// The brute-force log, after which the attacker creates and logs in to an account named after each injection string.
pub fn build_injection_log() -> String {
    let entries = INJECTION_STRINGS.iter().zip(42..).map(|(name, minute)| {
        let at = format!("2025-03-04T02:{minute}:07+00:00 web-1");
        format!(
            "{at} sudo:   deploy : TTY=pts/0 ; PWD=/tmp ; USER=root ; COMMAND=/usr/sbin/useradd {name}\n\
             {at} sshd[5{minute}]: Accepted password for {name} from {ATTACKER} port 420{minute} ssh2\n"
        )
    });
    build_brute_force_log() + &entries.collect::<String>()
}
