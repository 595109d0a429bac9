use std::process::Command;

use anyhow::Result;
use stair_sandbox::{InitSystem, RESPONDER, Sandbox, Service};

#[test]
fn every_service_starts_and_hosts_reach_each_other() -> Result<()> {
    use Service::*;
    let sandbox = Sandbox::start()?;
    let first = sandbox.create_host("web-1", &["10.0.0.10", "fd00::10"], &[Ssh, Cron, At, Nginx, Redis, Memcached])?;
    let second = sandbox.create_host("web-2", &["10.0.0.11"], &[Ssh, Apache, Postfix, Ftp])?;
    let client = sandbox.create_host("visitor", &["203.0.113.9", "2001:db8::9"], &[])?;
    for host in [&first, &second] {
        host.write_file("/var/www/html/who.php", "<?= gethostname(), ' ', $_SERVER['REMOTE_ADDR'];")?;
    }
    assert_eq!(client.run_script("curl -fsS http://10.0.0.10/who.php")?, "web-1 203.0.113.9");
    assert_eq!(client.run_script("curl -fsS http://[fd00::10]/who.php")?, "web-1 2001:db8::9");
    assert_eq!(client.run_script("curl -fsS http://10.0.0.11/who.php")?, "web-2 203.0.113.9");
    first.run_script("service nginx reload; service ssh reload; nft add table inet test; iptables -L -n")?;
    second.run_script("service apache2 reload; useradd -m dana; echo dana:secret | chpasswd")?;
    assert_eq!(client.run_script("sshpass -p secret ssh dana@10.0.0.11 whoami")?, "dana\n");
    second.wait_for_script("grep -q 'Accepted password for dana from 203.0.113.9' /var/log/auth.log")
}

#[test]
fn ssh_reaches_a_host_from_outside_and_nothing_is_left_afterwards() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let host = sandbox.create_host("db-1", &["10.0.0.20"], &[Service::Ssh])?;
    let mut ssh = Command::new("ssh");
    let output =
        ssh.arg("-F").arg(sandbox.get_ssh_config_path()).args(["root@10.0.0.20", "echo $SSH_CLIENT"]).output()?;
    assert!(output.stdout.starts_with(RESPONDER.as_bytes()), "{output:?}");

    host.run_script("sleep 1000 &")?;
    let directory = sandbox.get_directory().to_owned();
    let count_processes = || {
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let mounts = processes.filter_map(|process| std::fs::read_to_string(process.path().join("mountinfo")).ok());
        mounts.filter(|mounts| mounts.contains(&*directory.to_string_lossy())).count()
    };
    assert!(count_processes() >= 4);
    drop((sandbox, host));
    assert!(!directory.exists());
    assert_eq!(count_processes(), 0);
    Ok(())
}

#[test]
fn a_host_has_one_link_and_limited_capabilities() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let host = sandbox.create_host("web-1", &["10.0.0.10"], &[])?;
    assert_eq!(host.run_script("ip -o link show up | wc -l")?, "2\n");
    let switch = sandbox.build_command("ip").args(["-o", "link", "show", "up"]).output()?;
    assert_eq!(String::from_utf8(switch.stdout)?.lines().count(), 3, "loopback, the switch and the host's link");
    assert!(!host.is_script_successful("mount -t tmpfs tmpfs /mnt")?);
    assert!(!host.is_script_successful("test -w /proc/sys/kernel/hostname")?);
    assert!(host.is_script_successful("echo 1 >/proc/sys/net/ipv4/ip_forward")?);
    assert_eq!(host.run_script("ls /mnt")?, "");
    Ok(())
}

#[test]
fn systemd_boots_in_cgroups_that_are_removed_with_the_sandbox() -> Result<()> {
    let sandbox = Sandbox::start()?;
    let host = sandbox.boot_host(InitSystem::Systemd, "web-1", &["10.0.0.10"], &[Service::Cron])?;
    assert_eq!(host.run_script("cat /proc/1/comm")?, "systemd\n");
    let cgroup = std::fs::read_link(sandbox.get_directory().join("cgroup"))?;
    assert!(cgroup.join("link0/system.slice/cron.service").exists());
    assert!(!host.is_script_successful("mount -t tmpfs tmpfs /mnt")?);
    drop((sandbox, host));
    assert!(!cgroup.exists());
    Ok(())
}
