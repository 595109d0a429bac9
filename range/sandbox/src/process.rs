//! Runs system commands, and includes their output in errors.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};

pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Nothing of the user's environment, such as a key or a proxy, reaches a host.
pub fn build_clean_command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", PATH).env("HOME", "/root").stdin(Stdio::null());
    command
}

pub fn run_command(command: &mut Command) -> Result<String> {
    check_output(command.output().with_context(|| format!("cannot run {}", command.get_program().display()))?)
}

pub fn check_output(output: Output) -> Result<String> {
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} ({})", [stdout.trim(), stderr.trim()].join("\n").trim(), output.status);
    Ok(stdout.into_owned())
}

/// Spawns `command`, which prints its pid once its namespaces are ready. It has its own process group, so that it
/// survives Ctrl-C and can clean up.
pub fn spawn_namespace_process(command: &mut Command) -> Result<(Child, u32)> {
    let mut child = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut line = String::new();
    BufReader::new(child.stdout.take().expect("piped")).read_line(&mut line)?;
    if let Ok(pid) = line.trim().parse() {
        return Ok((child, pid));
    }
    let mut cause = String::new();
    child.stderr.take().expect("piped").read_to_string(&mut cause)?;
    child.wait()?;
    bail!("{}", cause.trim())
}
