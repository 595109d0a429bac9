//! Real Debian hosts in Linux namespaces, on one switch with no route out. It needs root, and no daemon.
//!
//! ```text
//! let sandbox = Sandbox::start()?;
//! let web = sandbox.create_host("web-1", &["10.0.0.10"], &[Service::Ssh, Service::Nginx])?;
//! let client = sandbox.create_host("client", &["203.0.113.9"], &[])?;
//! client.run_script("curl -fsS http://10.0.0.10/")?;
//! let workspace = sandbox.create_workspace(&[&web])?;
//! ```
//!
//! Every address is on the same link, so hosts can have any. Sandboxes share nothing, so any number can run at once.

mod host;
pub mod image;
mod process;
mod service;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};

pub use host::{Host, InitSystem};
use process::{build_clean_command, run_command, spawn_namespace_process};
pub use service::Service;

/// The source address of Stair's connections, as hosts see it.
pub const RESPONDER: &str = "10.0.0.2";
pub const RESPONDER_V6: &str = "fd00::2";

/// Cleanup runs after the namespaces exit, so no mount blocks it. It also runs if the owning process is killed.
const SUPERVISOR_SCRIPT: &str = r#"unshare --mount --net --pid --fork --kill-child --propagation=private sh -c "$0" network "$@"
    [ ! -L "$1/cgroup" ] || find "$1/cgroup/" -depth -type d -exec realpath -z {} + | xargs -0 rmdir
    rm -rf --one-file-system "$1""#;

/// Everything in it ends when it and its hosts are dropped, or when this process ends in any way.
#[derive(Clone)]
pub struct Sandbox {
    network: Arc<Network>,
}

struct Network {
    image: PathBuf,
    directory: PathBuf,
    pid: u32,
    public_key: String,
    supervisor: Child,
    host_processes: Mutex<Vec<Child>>,
    link_count: AtomicU32,
}

/// Fails with the cause if this machine cannot run the range.
pub fn check_prerequisites() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "the range needs Linux namespaces, and this is {}", std::env::consts::OS);
    ensure!(rustix::process::geteuid().is_root(), "the range needs root to create namespaces; run it with sudo");
    let builder = (!image::is_built()).then_some(("mmdebstrap", "mmdebstrap"));
    for (program, package) in [("ip", "iproute2"), ("ssh", "openssh-client")].into_iter().chain(builder) {
        let installed = std::env::split_paths(process::PATH).any(|directory| directory.join(program).exists());
        ensure!(installed, "the range needs {program}; install the package {package}");
    }
    run_command(build_clean_command("unshare").args(["--mount", "--net", "--pid", "--fork", "true"]))
        .context("the range needs to create namespaces, which this system refuses")?;
    Ok(())
}

impl Sandbox {
    pub fn start() -> Result<Self> {
        check_prerequisites()?;
        let image = image::ensure_built()?;
        let directory = tempfile::Builder::new().prefix("stair-range-").tempdir()?;
        fs::set_permissions(&directory, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        fs::create_dir(directory.path().join("hosts"))?;
        let (supervisor, pid) = spawn_namespace_process(
            build_clean_command("sh")
                .args(["-c", SUPERVISOR_SCRIPT, include_str!("../scripts/network.sh")])
                .arg(directory.path())
                .args([RESPONDER, RESPONDER_V6])
                .stdin(Stdio::piped()),
        )
        .context("cannot create the range's network")?;
        let (directory, public_key) = (directory.keep(), String::new());
        let mut network = Network {
            image,
            directory,
            pid,
            public_key,
            supervisor,
            host_processes: Mutex::default(),
            link_count: AtomicU32::new(0),
        };
        network.prepare_ssh()?;
        Ok(Self { network: Arc::new(network) })
    }

    /// Boots a host and starts its services. One with none serves as a client.
    pub fn create_host(&self, name: &str, addresses: &[impl AsRef<str>], services: &[Service]) -> Result<Host> {
        self.boot_host(InitSystem::Plain, name, addresses, services)
    }

    pub fn boot_host(
        &self,
        init: InitSystem,
        name: &str,
        addresses: &[impl AsRef<str>],
        services: &[Service],
    ) -> Result<Host> {
        let parse = |text: &str| text.parse().with_context(|| format!("{text:?} is not an address"));
        let addresses = addresses.iter().map(|text| parse(text.as_ref())).collect::<Result<Vec<std::net::IpAddr>>>()?;
        ensure!(!addresses.is_empty(), "the host {name} needs an address");
        let network = &self.network;
        let link = format!("link{}", network.link_count.fetch_add(1, Ordering::Relaxed));
        let (boot, pid) = spawn_namespace_process(
            build_clean_command("nsenter")
                .args(["--target", &network.pid.to_string(), "--mount", "--net", "--pid"])
                .args(["unshare", "--mount", "--net", "--uts", "--ipc", "--pid", "--fork", "--propagation=private"])
                .args(["sh", "-c", include_str!("../scripts/boot.sh"), "boot"])
                .args([&network.image, &network.directory.join("hosts").join(&link)])
                .args([name, &link, &format!("/proc/{}/ns/net", network.pid), host::CAPABILITIES, init.as_str()])
                .args(addresses.iter().map(ToString::to_string)),
        )
        .with_context(|| format!("cannot boot the host {name}"))?;
        network.host_processes.lock().expect("the mutex is not poisoned").push(boot);
        let host =
            Host { name: name.into(), addresses, services: services.into(), init, pid, network: network.clone() };
        if init == InitSystem::Systemd {
            host.wait_for_script("systemctl is-active --quiet multi-user.target")?;
        }
        services.iter().try_for_each(|service| host.start_service(*service))?;
        Ok(host)
    }

    /// A directory that is removed with the sandbox.
    pub fn get_directory(&self) -> &Path {
        &self.network.directory
    }

    /// Creates a temporary workspace whose `stair.toml` reaches `hosts` from outside the namespaces.
    pub fn create_workspace(&self, hosts: &[&Host]) -> Result<PathBuf> {
        let directory = tempfile::Builder::new().prefix("workspace-").tempdir_in(self.get_directory())?.keep();
        fs::write(directory.join("stair.toml"), build_config(hosts).to_string())?;
        Ok(directory)
    }

    /// For `ssh -F`, which then reaches every host by its address, as root.
    pub fn get_ssh_config_path(&self) -> PathBuf {
        self.network.get_ssh_config_path()
    }

    /// The `authorized_keys` line of Stair's key.
    pub fn get_public_key(&self) -> &str {
        &self.network.public_key
    }

    /// Generates an SSH key pair, as `[public, private]`.
    pub fn generate_key_pair(&self) -> Result<[String; 2]> {
        write_key_pair(&tempfile::tempdir_in(self.get_directory())?.path().join("key"), "")
    }

    /// A program of the real machine, with its files, whose only network is the range, at [`RESPONDER`].
    pub fn build_command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.network.pid.to_string(), "--net"]).arg(program);
        command
    }
}

/// A `stair.toml` for these hosts.
pub fn build_config(hosts: &[&Host]) -> toml::Table {
    let hosts: toml::Table =
        hosts.iter().map(|host| (host.name.clone(), host.build_inventory_entry().into())).collect();
    toml::toml! { hosts = hosts }
}

fn write_key_pair(file: &Path, comment: &str) -> Result<[String; 2]> {
    run_command(
        build_clean_command("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", comment, "-f"]).arg(file),
    )?;
    Ok([fs::read_to_string(file.with_extension("pub"))?, fs::read_to_string(file)?])
}

impl Network {
    fn get_ssh_config_path(&self) -> PathBuf {
        self.directory.join("ssh_config")
    }

    /// The configuration vanishes with the sandbox, so a stale `stair.toml` can never reach a real address.
    fn prepare_ssh(&mut self) -> Result<()> {
        [self.public_key, _] = write_key_pair(&self.directory.join("responder"), "stair-responder")?;
        let (directory, image, pid) = (self.directory.display(), self.image.display(), self.pid);
        let relay = format!("nsenter --target {pid} --net --pid --root={image} --wd={image} socat -");
        let settings = format!(
            "User root\nIdentityFile \"{directory}/responder\"\nIdentitiesOnly yes\n\
             UserKnownHostsFile \"{directory}/known_hosts\"\n\
             Host *:*\nProxyCommand {relay} 'TCP6:[%h]:%p,nodelay'\n\
             Host *\nProxyCommand {relay} TCP4:%h:%p,nodelay\n"
        );
        Ok(fs::write(self.get_ssh_config_path(), settings)?)
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // `wait` closes the supervisor's stdin, which ends the namespaces and every host in them.
        let boots = self.host_processes.get_mut().expect("the mutex is not poisoned");
        for child in std::iter::once(&mut self.supervisor).chain(boots) {
            let _ = child.wait();
        }
    }
}
