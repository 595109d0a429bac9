//! One shell on each host, kept open and reused, whatever program reaches it.

mod launch;
mod script;
mod session;

use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use stair_api::{ErrorKind, Result};
use stair_config::Host;

pub use script::{Script, ScriptOutput};

use session::Session;
use stair_types::facts::survey::ManagementAccess;

const DEFAULT_TIMEOUT_SECONDS: u64 = 180;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConnectionFailure {
    InvalidConfiguration,
    /// The transport's program could not be started.
    SpawnFailed,
    LoginFailed,
    SudoFailed,
    /// A request exceeded its timeout or its size limit.
    LimitExceeded,
    Disconnected,
}

struct SessionError {
    failure: ConnectionFailure,
    message: String,
}

impl ConnectionFailure {
    fn with_message(self, message: impl ToString) -> SessionError {
        SessionError { failure: self, message: message.to_string() }
    }
}

pub struct HostConnection {
    pub name: String,
    pub host: Host,
    root: PathBuf,
    as_root: bool,
    /// Since the last successful login.
    last_failure: Mutex<Option<ConnectionFailure>>,
    session: Mutex<Option<Session>>,
}

impl HostConnection {
    /// Connects when it is first used.
    pub fn new(name: &str, host: &Host, root: &Path) -> Self {
        Self {
            name: name.into(),
            host: host.clone(),
            root: root.into(),
            as_root: true,
            last_failure: Mutex::new(None),
            session: Mutex::new(None),
        }
    }

    /// A shell of the operator's own, with their environment.
    pub fn from_workspace_root(root: &Path) -> Self {
        let host = Host { via: Some(stair_config::TransportKind::Local), ..Host::default() };
        Self { as_root: false, ..Self::new("this machine", &host, root) }
    }

    pub fn is_workspace(&self) -> bool {
        !self.as_root
    }

    pub fn get_timeout(&self) -> Duration {
        Duration::from_secs(self.host.timeout_seconds.map_or(DEFAULT_TIMEOUT_SECONDS, |seconds| seconds.get().into()))
    }

    fn connect(&self) -> Result<Session> {
        let opened = launch::build_command(&self.host, &self.root)
            .map_err(|message| ConnectionFailure::InvalidConfiguration.with_message(message))
            .and_then(|command| Session::open(command, self.as_root, self.get_timeout()));
        *self.last_failure.lock() = opened.as_ref().err().map(|error| match error.failure {
            ConnectionFailure::Disconnected => ConnectionFailure::LoginFailed,
            failure => failure,
        });
        opened.map_err(|error| ErrorKind::Unreachable.error(format!("cannot reach {}: {}", self.name, error.message)))
    }

    pub fn get_last_failure(&self) -> Option<ConnectionFailure> {
        *self.last_failure.lock()
    }

    /// Whether the last login succeeded, and no request has exceeded a limit since.
    pub fn can_retry(&self) -> bool {
        matches!(self.get_last_failure(), None | Some(ConnectionFailure::Disconnected))
    }

    pub fn fetch_access(&self) -> Result<ManagementAccess> {
        let mut slot = self.session.lock();
        let session = slot.take().map_or_else(|| self.connect(), Ok)?;
        Ok(slot.insert(session).access.clone())
    }

    /// Whether a new login succeeds. The open one stays, to roll a change back with.
    pub fn verify_new_login(&self) -> Result<()> {
        self.connect().map(drop)
    }

    /// An `Unreachable` error means that the script may or may not have run.
    pub fn run_script(&self, script: &Script) -> Result<ScriptOutput> {
        let mut slot = self.session.lock();
        // A connection can die while it is idle. Checking first distinguishes that from a failure during `script`.
        let open = slot.take().and_then(|mut session| session.is_usable().then_some(session));
        let mut session = open.map_or_else(|| self.connect(), Ok)?;
        let output = session.run_script(script).map_err(|error| {
            *self.last_failure.lock() = Some(error.failure);
            ErrorKind::Unreachable.error(format!("lost {}: {}", self.name, error.message))
        })?;
        *slot = Some(session);
        Ok(output)
    }

    /// As `run`, where the script must succeed.
    pub fn run_checked(&self, script: &Script) -> Result<ScriptOutput> {
        self.run_script(script)?.check_status()
    }
}
