//! The command that gives a shell on a host.

use std::path::Path;
use std::process::Command;

use stair_config::{Host, TransportKind};

/// After the operator's own arguments, since ssh takes the first value that it is given. The host may be the
/// attacker's, so no agent or port is forwarded to it.
const SSH_OPTIONS: [&str; 9] = [
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=3",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    "ControlPath=none",
    "RemoteCommand=none",
];

pub fn build_command(host: &Host, root: &Path) -> Result<Command, String> {
    let words = build_command_line(host)?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(root);
    Ok(command)
}

fn build_command_line(host: &Host) -> Result<Vec<String>, String> {
    let via = host.via.ok_or("it has no `via` in stair.toml")?;
    let first_address = host.addresses.first().filter(|_| via == TransportKind::Ssh).map(ToString::to_string);
    let target = match host.target.clone().or(first_address) {
        Some(target) if target.starts_with('-') => Err("its `target` starts with a dash; options go in `args`"),
        target => target.ok_or("it has no `target` in stair.toml"),
    };
    let owned = |words: &[&str]| words.iter().map(|word| word.to_string()).collect::<Vec<_>>();
    let args = host.args.clone();
    Ok(match via {
        TransportKind::Local => owned(&["sh"]),
        TransportKind::Ssh => {
            let options = SSH_OPTIONS.iter().flat_map(|option| owned(&["-o", option])).collect();
            // With -v, ssh tells which key was accepted.
            [owned(&["ssh"]), args, options, owned(&["-v", "-T", "--", &target?, "sh"])].concat()
        }
        TransportKind::Docker => [owned(&["docker", "exec", "-i", "-u", "0"]), args, owned(&[&target?, "sh"])].concat(),
        TransportKind::Kubectl => [owned(&["kubectl", "exec", "-i"]), args, owned(&[&target?, "--", "sh"])].concat(),
        TransportKind::Command => {
            let program = shlex::split(host.target.as_deref().unwrap_or_default());
            let mut words = [program.ok_or("its `target` has an unclosed quote")?, args].concat();
            let last = words.last().ok_or("it has no `target` in stair.toml")?;
            if !matches!(last.rsplit('/').next(), Some("sh" | "bash" | "ash" | "dash")) {
                words.push("sh".into());
            }
            words
        }
    })
}
