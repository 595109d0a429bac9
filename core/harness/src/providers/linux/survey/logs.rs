//! Finds and fetches a host's logs.

use std::collections::BTreeSet;

use stair_api::Result;

use super::Section;
use super::coverage::{Coverage, is_reported_incomplete};
use super::journal::{GZIP_MAGIC, find_missing_lines, read_journal};
use super::listing::{ListedFile, walk_directories};
use super::processes::ProcessTable;
use crate::CollectedFile;
use crate::providers::linux::transport::{HostConnection, Script};
use crate::providers::linux::web::WebServers;

/// A larger log is compressed on the host.
const MAX_UNCOMPRESSED_BYTES: u64 = 4 << 20;
/// Of text, for one log.
const MAX_LOG_BYTES: u64 = 2 << 30;
/// Of all logs, as they are transferred.
const MAX_TOTAL_BYTES: u64 = 512 << 20;
/// Logs are text, and shrink to about this fraction.
const COMPRESSION_RATIO: u64 = 8;
const AUTHENTICATION_LOGS: [&str; 2] = ["auth.log", "secure"];
const SYSTEM_LOGS: [&str; 4] = ["cron", "cron.log", "syslog", "messages"];
const EVIDENCE_ONLY_LOGS: [&str; 8] =
    ["audit.log", "wtmp", "btmp", "error.log", "error_log", "mail.log", "maillog", "kern.log"];

fn is_compressed(path: &str) -> bool {
    [".gz", ".zst", ".xz", ".bz2"].iter().any(|extension| path.ends_with(extension))
}

/// `auth.log.2.gz` and `secure-20260101` are rotations of `auth.log` and `secure`.
fn strip_rotation_suffix(path: &str) -> &str {
    let plain = if is_compressed(path) { path.rsplit_once('.').map_or(path, |(plain, _)| plain) } else { path };
    plain.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-')
}

/// Every file under /var/log and beside the web servers' logs, newest first, and which are access logs.
pub fn find_logs(
    link: &HostConnection,
    process_table: &ProcessTable,
    web: &WebServers,
    coverage: &mut Coverage,
) -> Result<(Vec<ListedFile>, Vec<String>)> {
    let is_web_server = |pid| {
        process_table
            .find_process(pid)
            .is_some_and(|process| ["nginx", "apache2", "httpd"].contains(&process.get_program_name()))
    };
    let open = process_table.open_files.iter().filter(|(pid, path)| is_web_server(*pid) && path.contains("access"));
    let mut access = web.list_access_logs();
    access.extend(open.map(|(_, path)| path.clone()));
    let is_device = |path: &str| ["/dev/", "/proc/"].iter().any(|start| path.starts_with(start));
    if access.iter().any(|path| is_device(path) && path != "/dev/null") {
        coverage.record_gap(&[Section::Logs], "a web server's access log was not read, since it is not a file");
    }
    let directories = access.iter().filter(|path| !is_device(path));
    let directories = directories.filter_map(|path| Some(path.rsplit_once('/')?.0));
    let mut directories: Vec<&str> = directories.filter(|directory| !directory.is_empty()).collect();
    directories.push("/var/log");
    directories.sort_unstable();
    directories.dedup();
    Ok((
        walk_directories(link, &directories, &["/var/log/journal"], &["-size", "+0"], Section::Logs, coverage)?,
        access,
    ))
}

/// Oldest first; a large log comes as gzip. The journal adds only what the files lack, unless `as_evidence` is set.
pub fn collect_logs(
    link: &HostConnection,
    process_table: &ProcessTable,
    web: &WebServers,
    as_evidence: bool,
    coverage: &mut Coverage,
) -> Result<Vec<CollectedFile>> {
    let (files, access) = find_logs(link, process_table, web, coverage)?;
    let rank = |file: &ListedFile| {
        let live = strip_rotation_suffix(&file.path);
        let (directory, name) = live.rsplit_once('/')?;
        match () {
            _ if directory == "/var/log" && AUTHENTICATION_LOGS.contains(&name) => Some(0),
            _ if access.iter().any(|path| strip_rotation_suffix(path) == live)
                || name.contains("access") && name.ends_with("log") =>
            {
                Some(1)
            }
            _ if directory == "/var/log" && SYSTEM_LOGS.contains(&name) => Some(2),
            _ => (as_evidence && EVIDENCE_ONLY_LOGS.contains(&name)).then_some(3),
        }
    };
    let mut ranked: Vec<(u8, &ListedFile)> = files.iter().filter_map(|file| Some((rank(file)?, file))).collect();
    // The budget goes to live logs, then to older authentication logs, then to the other rotations in their order.
    ranked
        .sort_by_key(|(rank, file)| (get_rotation_age(&file.path) > 0, *rank > 0, get_rotation_age(&file.path), *rank));
    let (mut budget, mut fetched, mut exhausted_logs) = (MAX_TOTAL_BYTES, Vec::new(), BTreeSet::new());
    for (rank, file) in ranked {
        let live = strip_rotation_suffix(&file.path);
        if exhausted_logs.contains(live) {
            continue;
        }
        let (bytes, is_complete) = fetch_log(link, file, budget, as_evidence, coverage)?;
        if !is_complete {
            exhausted_logs.insert(live);
            coverage.record_gap(&[Section::Logs], format!("the oldest lines of {live} exceed the size limit for logs"));
        }
        budget = budget.saturating_sub(bytes.len() as u64);
        fetched.push((rank, CollectedFile { name: file.path.clone(), bytes }));
    }
    fetched.retain(|(_, log)| !log.bytes.is_empty());
    fetched.sort_by_key(|(rank, log)| (get_rotation_age(&log.name), *rank));

    let mut journal = read_journal(link, as_evidence, coverage)?;
    let syslogs = fetched.iter().filter(|(rank, _)| [0, 2].contains(rank)).map(|(_, log)| log.bytes.as_slice());
    let runs_sshd = process_table.processes.iter().any(|process| process.get_program_name() == "sshd");
    if runs_sshd && journal.is_empty() && syslogs.clone().next().is_none() {
        coverage.record_gap(&[Section::Logs], "sshd is running, but no log of logins was found");
    }
    if !as_evidence {
        journal = find_missing_lines(syslogs, &journal);
    }
    let mut logs: Vec<CollectedFile> = fetched.into_iter().rev().map(|(_, log)| log).collect();
    for log in logs.iter_mut().filter(|log| as_evidence && log.bytes.starts_with(GZIP_MAGIC)) {
        if !is_compressed(&log.name) {
            log.name += ".gz";
        }
    }
    logs.extend((!journal.is_empty()).then(|| CollectedFile { name: "journal".into(), bytes: journal }));
    Ok(logs)
}

/// The newest part of `file` that is expected to fit in `budget`, and whether that is all of it.
fn fetch_log(
    link: &HostConnection,
    file: &ListedFile,
    budget: u64,
    as_evidence: bool,
    coverage: &mut Coverage,
) -> Result<(Vec<u8>, bool)> {
    let text_limit = (budget * COMPRESSION_RATIO).min(MAX_LOG_BYTES);
    let (mode, is_complete) = match () {
        _ if budget == 0 || is_compressed(&file.path) && file.size > budget => return Ok((Vec::new(), false)),
        _ if file.path.ends_with(".gz") || as_evidence && is_compressed(&file.path) => ("copy", true),
        _ if is_compressed(&file.path) => ("compress", true),
        _ if file.size > text_limit => ("tail", false),
        _ if file.size > MAX_UNCOMPRESSED_BYTES => ("compress", true),
        _ => ("copy", true),
    };
    // Twice the budget, for a log that compresses worse than expected or grows while it is read.
    let transfer_limit = (2 * budget + MAX_UNCOMPRESSED_BYTES) as usize;
    let limits = [super::get_command_timeout(link), transfer_limit.to_string(), text_limit.to_string()];
    let mut script = Script::default();
    script.set_size_limit(transfer_limit + (1 << 20)).add_call_with_list("read_log", &[mode, &file.path], limits);
    let output = link.run_checked(&script)?;
    let bytes = output.get_parts("log").next().unwrap_or_default();
    if is_reported_incomplete(&output, "log") || bytes.len() >= transfer_limit {
        coverage.record_gap(&[Section::Logs], format!("{} could not be read to its end", file.path));
    }
    Ok((bytes.to_vec(), is_complete))
}

/// 0 for a live log, and more the older a rotation is.
fn get_rotation_age(path: &str) -> u64 {
    let digits: String =
        path[strip_rotation_suffix(path).len()..].chars().filter(char::is_ascii_digit).take(14).collect();
    match digits.parse::<u64>() {
        Ok(date) if digits.len() >= 8 => u64::MAX - date,
        Ok(number) => number + 1,
        Err(_) => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotations_are_ordered_by_number_or_by_date() {
        assert!(
            ["a/auth.log", "a/auth.log.1", "a/auth.log.2.gz", "a/auth.log.10.gz"].map(get_rotation_age).is_sorted()
        );
        assert!(["a/secure", "a/secure-20270103", "a/secure-20261227.gz"].map(get_rotation_age).is_sorted());
    }
}
