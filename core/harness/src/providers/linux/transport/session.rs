//! A running shell, driven through its standard input and output, with a timeout and a size limit.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};
use stair_api::format::truncate_chars;

use super::ConnectionFailure::{Disconnected, LimitExceeded, SpawnFailed, SudoFailed};
use super::{Script, ScriptOutput, SessionError};
use crate::quoting::{escape_unprintable, quote_word, to_bytes, to_text};
use stair_types::facts::survey::ManagementAccess;

const SHELL_LIBRARY: &str = concat!(
    include_str!("../../../../shell/session.sh"),
    include_str!("../../../../shell/survey.sh"),
    include_str!("../../../../shell/services.sh"),
    include_str!("../../../../shell/probes.sh"),
    include_str!("../../../../shell/change.sh"),
    include_str!("../../../../shell/files.sh"),
    include_str!("../../../../shell/accounts.sh"),
    include_str!("../../../../shell/processes.sh"),
    include_str!("../../../../shell/units.sh"),
    include_str!("../../../../shell/nftables.sh"),
    include_str!("../../../../shell/iptables.sh"),
    include_str!("../../../../shell/firewall.sh"),
    include_str!("../../../../shell/boot.sh"),
);
const LOGIN_TIMEOUT: Duration = Duration::from_secs(25);
const MAX_LOGIN_BYTES: usize = 1 << 20;
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const MAX_STDERR_BYTES: usize = 64 * 1024;

pub struct Session {
    pub access: ManagementAccess,
    child: Child,
    input: ChildStdin,
    output: ChildStdout,
    errors: Option<ChildStderr>,
    /// The tail of the transport program's standard error.
    stderr_tail: Vec<u8>,
    last_response: Instant,
    /// For one request.
    timeout: Duration,
}

fn generate_delimiter() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

impl Session {
    pub fn open(mut command: Command, as_root: bool, timeout: Duration) -> Result<Self, SessionError> {
        // A separate process group, so that Ctrl-C in the terminal does not interrupt a change.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let program = command.get_program().display().to_string();
        let mut child =
            command.spawn().map_err(|error| SpawnFailed.with_message(format!("cannot run {program}: {error}")))?;
        let (Some(input), Some(output), Some(errors)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let blocking =
            [input.as_fd(), output.as_fd(), errors.as_fd()].map(|pipe| rustix::io::ioctl_fionbio(pipe, true));
        let (access, said, last_heard) = (ManagementAccess::default(), Vec::new(), Instant::now());
        let mut session = Self {
            access,
            child,
            input,
            output,
            errors: Some(errors),
            stderr_tail: said,
            last_response: last_heard,
            timeout,
        };
        blocking.into_iter().collect::<Result<(), _>>().map_err(|error| Disconnected.with_message(error))?;

        let identity = session.run_inline(r#"echo "$(id -u) $(id -un) ${SSH_CONNECTION-}""#, "")?;
        let mut words = identity.split_whitespace();
        let is_root = words.next() == Some("0");
        session.access.account = words.next().unwrap_or_default().into();
        let address = words.next().and_then(|address| address.split('%').next()?.parse::<std::net::IpAddr>().ok());
        session.access.address = address.filter(|_| program == "ssh").map(|address| address.to_canonical());
        session.access.key = parse_accepted_key(&to_text(&session.stderr_tail));
        session.stderr_tail.clear();
        if as_root && !is_root {
            let account = escape_unprintable(&session.access.account);
            let elevated = session.run_inline(":", "exec sudo -n sh -c");
            elevated.map_err(|SessionError { message, .. }| {
                SudoFailed.with_message(format!("{account} is not root, and `sudo -n sh` failed: {message}"))
            })?;
        }
        let own_settings = if as_root { "" } else { "own_path=$PATH own_folder=$PWD" };
        session.run_inline(&format!("{own_settings}\n{SHELL_LIBRARY}\n:"), "")?;
        Ok(session)
    }

    /// Runs commands in the shell itself, or through `wrapper` in one that replaces it. A login's banners are skipped.
    fn run_inline(&mut self, commands: &str, wrapper: &str) -> Result<String, SessionError> {
        let delimiter = generate_delimiter();
        // The delimiter is sent in two words, so that a program that only echoes its input does not pass as a shell.
        let say = |name: &str| format!("printf '\\n%s %s\\n' {delimiter} '{name}'");
        let mut request = format!("{}\n{commands}\n{}\n", say("answer"), say("end"));
        if !wrapper.is_empty() {
            request = format!("{wrapper} {}\n", quote_word(&format!("{}exec sh", request.replace('\n', "; "))));
        }
        Ok(self
            .send_request(request.as_bytes(), &delimiter, LOGIN_TIMEOUT.min(self.timeout), MAX_LOGIN_BYTES)?
            .get_text("answer"))
    }

    pub fn is_usable(&mut self) -> bool {
        let ended = !matches!(self.child.try_wait(), Ok(None));
        !ended && (self.last_response.elapsed() < IDLE_CHECK_INTERVAL || self.run_inline(":", "").is_ok())
    }

    /// The shell reads the whole request before it runs any of it, so one that is cut off does nothing.
    pub fn run_script(&mut self, script: &Script) -> Result<ScriptOutput, SessionError> {
        let delimiter = generate_delimiter();
        let request = to_bytes(&format!("{{ serve {delimiter} {}; }}\n", quote_word(&script.text)));
        if request.contains(&0) {
            return Err(Disconnected.with_message("a value holds a NUL byte, which a shell cannot take"));
        }
        self.send_request(&request, &delimiter, self.timeout, script.size_limit)
    }

    fn send_request(
        &mut self,
        mut request: &[u8],
        delimiter: &str,
        time: Duration,
        size: usize,
    ) -> Result<ScriptOutput, SessionError> {
        let deadline = Instant::now() + time;
        let end = format!("\n{delimiter} end\n");
        let (mut answer, mut buffer) = (Vec::new(), vec![0; 64 * 1024]);
        loop {
            let left = deadline.checked_duration_since(Instant::now());
            let left = left.ok_or_else(|| {
                LimitExceeded
                    .with_message(format!("it did not answer within {} seconds, and was cut off", time.as_secs()))
            })?;
            let mut pipes = vec![PollFd::new(&self.output, PollFlags::IN)];
            pipes.extend(self.errors.as_ref().map(|errors| PollFd::new(errors, PollFlags::IN)));
            pipes.extend((!request.is_empty()).then(|| PollFd::new(&self.input, PollFlags::OUT)));
            match poll(&mut pipes, Timespec::try_from(left).ok().as_ref()) {
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(Disconnected.with_message(error)),
            }
            if !request.is_empty() {
                match self.input.write(request) {
                    Ok(written) => request = &request[written..],
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    // The end of its output follows, and its errors say why.
                    Err(_) => request = &[],
                }
            }
            self.read_stderr(&mut buffer);
            match self.output.read(&mut buffer) {
                Ok(0) => return Err(Disconnected.with_message(self.read_stderr_tail(&mut buffer))),
                Ok(read) => {
                    let searched = answer.len().saturating_sub(end.len());
                    answer.extend_from_slice(&buffer[..read]);
                    if memchr::memmem::find(&answer[searched..], end.as_bytes()).is_some() {
                        self.last_response = Instant::now();
                        return Ok(ScriptOutput::from_delimited(answer, delimiter));
                    }
                    if answer.len() > size {
                        return Err(LimitExceeded
                            .with_message(format!("it sent more than {} MiB, and was cut off", size >> 20)));
                    }
                }
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) => return Err(Disconnected.with_message(error)),
            }
        }
    }

    fn read_stderr(&mut self, buffer: &mut [u8]) {
        match self.errors.as_mut().map(|errors| errors.read(buffer)) {
            Some(Ok(0)) => self.errors = None,
            Some(Ok(read)) => {
                self.stderr_tail.extend_from_slice(&buffer[..read]);
                self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(MAX_STDERR_BYTES));
            }
            _ => {}
        }
    }

    fn read_stderr_tail(&mut self, buffer: &mut [u8]) -> String {
        let deadline = Instant::now() + Duration::from_secs(1);
        while self.errors.is_some() && Instant::now() < deadline {
            self.read_stderr(buffer);
            std::thread::sleep(Duration::from_millis(2));
        }
        let said = to_text(&self.stderr_tail);
        let debug_prefixes = ["debug", "OpenSSH_", "Authenticated to", "Transferred:", "Bytes per second", "@@@"];
        let lines = said.lines().map(str::trim).filter(|line| !line.is_empty());
        let lines: Vec<&str> =
            lines.filter(|line| !debug_prefixes.iter().any(|start| line.starts_with(start))).collect();
        match lines[lines.len().saturating_sub(2)..].join("; ") {
            words if words.is_empty() => "the connection closed".into(),
            words => truncate_chars(&escape_unprintable(&words), 400),
        }
    }
}

/// The last one, since a jump host comes first.
fn parse_accepted_key(ssh_log: &str) -> Option<String> {
    let line = ssh_log.lines().rfind(|line| line.starts_with("debug1: Server accepts key:"))?;
    line.split_whitespace().rfind(|word| word.starts_with("SHA256:")).map(str::to_owned)
}

impl Drop for Session {
    fn drop(&mut self) {
        // A clean exit keeps "connection reset" out of the host's logs.
        let _ = self.input.write(b"exit\n");
        let deadline = Instant::now() + Duration::from_millis(200);
        while matches!(self.child.try_wait(), Ok(None)) {
            if Instant::now() >= deadline {
                let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
                let _ = self.child.wait();
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
