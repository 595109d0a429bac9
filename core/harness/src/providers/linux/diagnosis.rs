//! What `stair doctor` says about a host. It only reads.

use stair_api::Result;
use stair_api::format::format_list;
use stair_config::TransportKind;

use super::probes;
use super::survey::fetch_snapshot;
use super::survey::processes::{CAP_DAC_OVERRIDE, CAP_SYS_PTRACE};
use super::transport::{ConnectionFailure, HostConnection, Script};
use super::web::WebServers;
use crate::Check;
use stair_types::facts::survey::Section;

const REQUIRED_TOOLS: &str =
    "awk cmp cp cut date find grep head md5sum mktemp readlink sed sha256sum stat tail timeout tr xargs";
const CLOCK_TOLERANCE_SECONDS: i64 = 30;
const MIN_FREE_KILOBYTES: u64 = 50_000;

pub fn diagnose_host(link: &HostConnection) -> Vec<Check> {
    check_host(link).unwrap_or_else(|error| {
        vec![Check::new_failed("access", &error.message, suggest_access_remedy(link, &error.message))]
    })
}

/// `cause` ends with what the transport's program, such as ssh, wrote to standard error.
fn suggest_access_remedy(link: &HostConnection, cause: &str) -> String {
    let target = link.host.target.as_deref().unwrap_or("HOST");
    match link.get_last_failure() {
        Some(ConnectionFailure::SudoFailed) => "Log in as root, or give the account `NOPASSWD: ALL` in sudoers.".into(),
        Some(ConnectionFailure::SpawnFailed) => {
            "Install that program on this machine, or correct `via` and `target`.".into()
        }
        Some(ConnectionFailure::InvalidConfiguration) => "Correct the host's table in stair.toml.".into(),
        _ if cause.contains("Host key") => {
            format!("Run `ssh {target}` once, and check the host's key before you accept it.")
        }
        _ if cause.contains("Permission denied") => {
            "Stair cannot type a password. Load a key into ssh-agent, or name it: args = [\"-i\", \"FILE\"].".into()
        }
        _ if link.host.via == Some(TransportKind::Ssh) => {
            format!("Check `target` and the network: `ssh {target} true`, with your `args`, must work unattended.")
        }
        _ => "Check `target` and `args`: the command must give a shell on its standard input.".into(),
    }
}

/// Whether root on the host can read every process and file, which a container or a security module can prevent.
fn check_visibility(link: &HostConnection) -> Result<Vec<Check>> {
    let (system_info, process_table) = fetch_snapshot(link)?;
    let required = [(CAP_SYS_PTRACE, "SYS_PTRACE", "processes"), (CAP_DAC_OVERRIDE, "DAC_OVERRIDE", "files")];
    let missing = required.into_iter().filter(|(capability, ..)| !process_table.has_capability(*capability));
    let mut checks = Vec::from_iter(missing.map(|(_, name, subject)| {
        Check::new_failed(
            subject,
            format!("no CAP_{name}, so other accounts' {subject} cannot be read"),
            format!("Grant it to Stair's shell: for Docker, `--cap-add {name}`; for Kubernetes, `capabilities.add`."),
        )
    }));
    if checks.is_empty() {
        let mut coverage = system_info.coverage;
        coverage.merge(&process_table.coverage);
        checks.extend(coverage.list_gaps(&[Section::Processes, Section::Accounts]).iter().map(|gap| {
            Check::new_failed("survey", gap, "Correct it on the host, or every survey reports this coverage gap.")
        }));
    }
    Ok(checks)
}

fn check_host(link: &HostConnection) -> Result<Vec<Check>> {
    let access = link.fetch_access()?;
    let rights = if access.account == "root" { "root".into() } else { format!("{}, with sudo", access.account) };
    let origin = access.address.map(|address| format!(", from {address}")).unwrap_or_default();
    let mut checks = vec![Check::new_passed("access", format!("as {rights}{origin}"))];

    let output =
        link.run_checked(Script::from_call("examine_host", REQUIRED_TOOLS.split(' ')).add_bare_call("firewall_facts"))?;
    let missing = output.get_text("missing");
    if !missing.is_empty() {
        checks.push(Check::new_failed(
            "tools",
            format!("no {}", format_list(missing.lines())),
            "Install coreutils, findutils and awk, or BusyBox.",
        ));
        return Ok(checks);
    }
    checks.extend(check_visibility(link)?);
    checks.push(match output.get_text("backend").trim() {
        "" => Check::new_failed(
            "firewall",
            "neither nft nor iptables works",
            "Install nftables. A container also needs NET_ADMIN.",
        ),
        backend if output.get_text("ss").is_empty() => Check::new_limited(
            "firewall",
            format!("{backend}, but no ss"),
            "Install iproute2, so that a block also closes open connections.",
        ),
        backend => Check::new_passed("firewall", backend),
    });
    checks.push(match output.get_text("logs").lines().next() {
        Some(location) => Check::new_passed("logs", format!("logins are in {location}")),
        None => Check::new_limited(
            "logs",
            "no log of logins",
            "Run journald or rsyslog, or Stair cannot tell who logged in.",
        ),
    });
    let ahead =
        output.get_text("clock").trim().parse::<i64>().unwrap_or(0).saturating_sub(jiff::Timestamp::now().as_second());
    if ahead.unsigned_abs() > CLOCK_TOLERANCE_SECONDS.unsigned_abs() {
        checks.push(Check::new_limited(
            "clock",
            format!("{ahead:+} s from this machine's"),
            "Run NTP on both, so that alerts and logs line up.",
        ));
    }
    if output.get_text("room").trim().parse().is_ok_and(|available_bytes: u64| available_bytes < MIN_FREE_KILOBYTES) {
        checks.push(Check::new_limited(
            "disk",
            "/var/lib is nearly full",
            "Free some space: undo data and quarantined files go there.",
        ));
    }

    let web = WebServers::discover(link)?;
    checks.extend(
        web.problems
            .iter()
            .map(|problem| Check::new_failed("web", problem, "Correct it, or no web rule can be loaded.")),
    );
    checks.extend(
        web.servers.iter().map(|server| {
            Check::new_passed("web", format!("{}, from {}", server.software.get_name(), server.main_file))
        }),
    );
    let health = probes::probe_services(link)?;
    for (name, url) in &link.host.services {
        let (subject, answer) = (format!("service {name}"), &health.0[name]);
        checks.push(match answer.as_str() {
            "unknown" => Check::new_limited(
                &subject,
                "the host has nothing to ask it with",
                "Install curl, bash or nc on the host.",
            ),
            _ if health.list_down().contains(name) => Check::new_failed(
                &subject,
                format!("{} does not answer ({answer})", url.0),
                "Start it, or correct its address, which the host itself must be able to reach.",
            ),
            _ => Check::new_passed(&subject, format!("{} answers ({answer})", url.0)),
        });
    }
    if link.host.services.is_empty() {
        checks.push(Check::new_limited(
            "services",
            "none are listed",
            "List them under `services`, so that a change that breaks one is taken back.",
        ));
    }
    Ok(checks)
}
