use std::fs::File;
use std::io::{Read, Seek, Write};
use std::net::IpAddr;
use std::process::{Command, Output};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::process::{build_clean_command, check_output};
use crate::{Network, Service};

/// The capability bounding set of root on a host. It cannot mount, load modules, create devices or set the clock.
pub(crate) const CAPABILITIES: &str = "-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+setpcap,\
    +linux_immutable,+net_bind_service,+net_admin,+net_raw,+sys_chroot,+sys_ptrace,+sys_nice,+audit_write,\
    +audit_control,+setfcap";
const SCRIPT_TIMEOUT_SECONDS: &str = "180";

/// A host's first process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InitSystem {
    /// A minimal init that only reaps child processes. Logs go to rsyslog.
    Plain,
    /// With logind, and the journal as its only log.
    Systemd,
}

impl InitSystem {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Systemd => "systemd",
        }
    }
}

/// A machine in a sandbox. It keeps the sandbox alive.
#[derive(Clone)]
pub struct Host {
    pub name: String,
    pub addresses: Vec<IpAddr>,
    /// Those that it was created with.
    pub services: Vec<Service>,
    pub(crate) init: InitSystem,
    pub(crate) pid: u32,
    pub(crate) network: Arc<Network>,
}

impl Host {
    pub fn get_address(&self) -> IpAddr {
        self.addresses[0]
    }

    /// A program on the host, as root.
    pub fn build_command(&self, program: &str) -> Command {
        let mut command = build_clean_command("nsenter");
        command.args(["--target", &self.pid.to_string(), "--mount", "--net", "--uts", "--ipc", "--pid"]);
        command.args(["setpriv", "--bounding-set", CAPABILITIES, program]);
        command
    }

    /// Runs a script as root under `sh -e`, and returns its output. It may leave processes running.
    pub fn run_script(&self, script: &str) -> Result<String> {
        check_output(self.capture_output(script)?).with_context(|| format!("on {}: {script}", self.name))
    }

    pub fn is_script_successful(&self, script: &str) -> Result<bool> {
        Ok(self.capture_output(script)?.status.success())
    }

    /// Runs `script` as root. A non-zero exit status is not an error.
    pub fn capture_output(&self, script: &str) -> Result<Output> {
        self.capture_output_with_input(script, &[], b"")
    }

    /// The script gets `arguments` as `$1` and so on, and `input` on its standard input.
    pub fn capture_output_with_input(&self, script: &str, arguments: &[&str], input: &[u8]) -> Result<Output> {
        // Files and not pipes, which a process left running would hold open.
        let [mut stdin, stdout, stderr] = [tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?];
        stdin.write_all(input)?;
        stdin.rewind()?;
        let status = self
            .build_command("timeout")
            .args(["--signal=KILL", SCRIPT_TIMEOUT_SECONDS, "sh", "-ec", script, "sh"])
            .args(arguments)
            .stdin(stdin)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .status()?;
        Ok(Output { status, stdout: read_from_start(stdout)?, stderr: read_from_start(stderr)? })
    }

    /// Creates missing directories too.
    pub fn write_file(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let output = self.capture_output_with_input(r#"mkdir -p "${1%/*}/"; cat >"$1""#, &[path], content.as_ref())?;
        check_output(output).map(drop).with_context(|| format!("cannot write {path} on {}", self.name))
    }

    pub fn read_file(&self, path: &str) -> Result<Vec<u8>> {
        let output = self.capture_output_with_input(r#"cat "$1""#, &[path], b"")?;
        ensure!(output.status.success(), "on {}: {}", self.name, String::from_utf8_lossy(&output.stderr).trim());
        Ok(output.stdout)
    }

    /// Waits up to 30 seconds for a script to succeed.
    pub fn wait_for_script(&self, script: &str) -> Result<()> {
        let poll = r#"for _ in $(seq 600); do sh -ec "$1" >/dev/null 2>&1 && exit; sleep 0.05; done; sh -ec "$1""#;
        let output = self.capture_output_with_input(poll, &[script], b"")?;
        check_output(output).map(drop).with_context(|| format!("on {}, timed out waiting for: {script}", self.name))
    }

    /// Returns once the service listens. Start one this way to configure it first.
    pub fn start_service(&self, service: Service) -> Result<()> {
        if service == Service::Ssh {
            self.authorize_responder_key()?;
        }
        match self.init {
            InitSystem::Plain => self.run_script(service.get_start_script())?,
            InitSystem::Systemd => self.run_script(&format!("systemctl start {}", service.get_systemd_units()))?,
        };
        match service.get_port() {
            Some(port) => {
                self.wait_for_script(&format!("grep -qs ':{port:04X} 0*:0000 0A' /proc/net/tcp /proc/net/tcp6"))
            }
            None => Ok(()),
        }
    }

    fn authorize_responder_key(&self) -> Result<()> {
        let script = "ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
            umask 077; mkdir -p /root/.ssh; cat >>/root/.ssh/authorized_keys
            cat /etc/ssh/ssh_host_ed25519_key.pub";
        let host_key =
            check_output(self.capture_output_with_input(script, &[], self.network.public_key.as_bytes())?)?;
        let names: Vec<_> = self.addresses.iter().map(IpAddr::to_string).collect();
        let mut known = File::options().create(true).append(true).open(self.network.directory.join("known_hosts"))?;
        Ok(known.write_all(format!("{} {host_key}", names.join(",")).as_bytes())?)
    }

    /// The host's table under `[hosts]` in `stair.toml`.
    pub fn build_inventory_entry(&self) -> toml::Table {
        let addresses: Vec<_> = self.addresses.iter().map(IpAddr::to_string).collect();
        let target = format!("root@{}", self.get_address());
        let args = vec!["-F".to_owned(), self.network.get_ssh_config_path().display().to_string()];
        let listings = self.services.iter().filter_map(|service| service.build_inventory_entry(self.get_address()));
        let services: toml::Table = listings.map(|(name, url)| (name.into(), url.into())).collect();
        toml::toml! {
            addresses = addresses
            via = "ssh"
            target = target
            args = args
            services = services
        }
    }
}

fn read_from_start(mut file: File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
