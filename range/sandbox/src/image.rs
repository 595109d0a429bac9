//! The Debian root directory that every host is an overlay on. It is built once and cached.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::process::run_command;

pub const CACHE_DIRECTORY: &str = "/var/cache/stair-range";
const SUITE: &str = "bookworm";
const PACKAGES: &str = "apache2 apt at busybox conntrack cron curl dbus dnsmasq-base e2fsprogs iproute2 iptables \
    libcap2-bin libpam-systemd mawk memcached netbase netcat-openbsd nftables nginx-light openssh-client \
    openssh-server passwd php-cli php-fpm php-sqlite3 postfix procps psmisc redis-server rpm rsync rsyslog socat \
    sqlite3 sshpass sudo systemd vsftpd";
const SETUP_SCRIPT: &str = include_str!("../scripts/image.sh");

fn get_image_directory() -> PathBuf {
    let digest = Sha256::digest([SUITE, PACKAGES, SETUP_SCRIPT].join("\n"));
    Path::new(CACHE_DIRECTORY).join(hex::encode(&digest[..6]))
}

pub fn is_built() -> bool {
    get_image_directory().exists()
}

/// The image's directory. The first call on a machine downloads and builds it, which takes minutes.
pub fn ensure_built() -> Result<PathBuf> {
    let image = get_image_directory();
    if image.exists() {
        return Ok(image);
    }
    // The image holds setuid programs that get no updates, so only root may reach it.
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(CACHE_DIRECTORY)
        .with_context(|| format!("cannot create {CACHE_DIRECTORY}"))?;
    let lock = File::create(Path::new(CACHE_DIRECTORY).join("lock"))?;
    lock.lock()?;
    if !image.exists() {
        build_image(&image).context("cannot build the range's image with mmdebstrap")?;
    }
    Ok(image)
}

fn build_image(image: &Path) -> Result<()> {
    let staging_directory = Path::new(CACHE_DIRECTORY).join("unfinished");
    if staging_directory.exists() {
        fs::remove_dir_all(&staging_directory)?;
    }
    // In a mount namespace of its own, what mmdebstrap mounts into the directory cannot outlive it.
    run_command(
        Command::new("unshare")
            .args(["--mount", "--propagation=private", "mmdebstrap", "--mode=root", "--variant=essential"])
            .arg(format!("--include={PACKAGES}"))
            .arg(r#"--customize-hook=chroot "$1" sh -c "$STAIR_IMAGE_SETTINGS""#)
            .env("STAIR_IMAGE_SETTINGS", SETUP_SCRIPT)
            .arg(SUITE)
            .arg(&staging_directory),
    )?;
    Ok(fs::rename(staging_directory, image)?)
}
