//! What assessment finds on a host: facts only, since judgement belongs to the investigation.
//!
//! Every string here was written by whoever controls the host. Stair's own processes and files are left out.

pub(crate) mod coverage;
pub(crate) mod entries;
pub(crate) mod files;
mod journal;
pub(crate) mod listing;
pub(crate) mod logs;
mod named_paths;
mod packages;
pub(crate) mod processes;
mod secrets;
pub(crate) mod services;
pub(crate) mod system_info;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use stair_api::{ActionId, Result};

use stair_types::facts::survey::*;

use super::probes;
use super::transport::{HostConnection, Script};
use super::web::WebServers;
use crate::CollectedFile;
use coverage::{Coverage, FILE_SECTIONS};
use files::{CollectionPolicy, FileCollector};
use named_paths::NamedPaths;
use processes::ProcessTable;
use system_info::SystemInfo;

const PATH_MAX: usize = 4096;
const ACCOUNT_FILES: [&str; 4] = ["/etc/passwd", "/etc/shadow", "/etc/group", "/etc/sudoers"];

/// The system information and the process table, which most queries of a host need.
pub(crate) fn fetch_snapshot(link: &HostConnection) -> Result<(SystemInfo, ProcessTable)> {
    let output =
        link.run_checked(Script::from_call("survey_basics", [system_info::MAX_TABLE_BYTES.to_string()]).add_call(
            "survey_processes",
            [processes::MAX_DETAIL_BYTES, processes::MAX_TABLE_BYTES].map(|bytes| bytes.to_string()),
        ))?;
    let system_info = SystemInfo::from_output(&output)?;
    let process_table = ProcessTable::from_output(&output, &system_info);
    Ok((system_info, process_table))
}

/// In seconds, for a slow command on the host: it ends before the request's own timeout closes the connection.
pub(crate) fn get_command_timeout(link: &HostConnection) -> String {
    (link.get_timeout().as_secs() * 2 / 3).max(1).to_string()
}

/// Whatever the `sections` are, `also` names files to describe, following symbolic links, and each of `paths` is
/// described, listed as absent or named in a gap.
pub(crate) fn run_survey(
    link: &HostConnection,
    sections: &[Section],
    also: &[String],
    paths: &[String],
) -> Result<(Survey, Vec<CollectedFile>)> {
    let is_requested = |section| sections.contains(&section);
    let (system_info, process_table) = fetch_snapshot(link)?;
    let mut survey = Survey {
        sections: sections.to_vec(),
        hostname: system_info.hostname.clone(),
        addresses: system_info.addresses.clone(),
        taken: system_info.now,
        utc_offset_seconds: system_info.utc_offset_seconds,
        time_zone_rule: system_info.time_zone_rule.clone(),
        access: link.fetch_access()?,
        ..Survey::default()
    };
    let mut files = FileCollector::new(link, &system_info);
    let mut coverage = Coverage::default();

    let options = services::fetch_options(link, &process_table, is_requested(Section::Services))?;
    let web = if is_requested(Section::Web) || is_requested(Section::Logs) {
        WebServers::discover(link)?
    } else {
        WebServers::default()
    };
    for part in [&system_info.coverage, &process_table.coverage, &options.coverage] {
        coverage.merge(part);
    }
    if !web.problems.is_empty() {
        let clause = "a web server rejects its configuration, so its sites and access logs are not known";
        coverage.record_gap(&[Section::Web, Section::Logs], clause);
    }
    if is_requested(Section::Web) {
        survey.sites = web.list_sites(&process_table.processes);
        files.request_paths(
            listing::list_web_files(link, &system_info, &web.list_directories(), &mut coverage)?,
            CollectionPolicy::Always,
        );
    }
    if is_requested(Section::Files) {
        let (always, if_not_intact) = listing::list_changed_files(link, &system_info, &mut files, &mut coverage)?;
        files.request_paths(always, CollectionPolicy::Always);
        files.request_paths(if_not_intact, CollectionPolicy::IfNotIntact);
    }
    if is_requested(Section::Accounts) {
        survey.accounts = system_info.accounts.clone();
        files.request_paths(ACCOUNT_FILES.map(String::from), CollectionPolicy::Always);
    }
    let mut sources =
        entries::find_sources(link, &system_info, sections, options.list_authorized_keys_patterns(), &mut files)?;
    let mut named_paths = NamedPaths::examine_paths(link, paths)?;
    named_paths.request_files(&mut files, &mut sources);
    files.fetch_pending()?;
    survey.entries = entries::read_entries(&sources, &mut files, &mut coverage);

    let mut named = BTreeSet::from_iter(also.iter().cloned());
    for entry in
        survey.entries.iter().filter(|entry| matches!(entry.kind, PersistenceKind::Job | PersistenceKind::Startup))
    {
        let account = system_info.accounts.iter().find(|account| Some(&account.name) == entry.account.as_ref());
        named.extend(extract_paths(&entry.value, account.map_or("/root", |account| &account.home), None));
    }
    if is_requested(Section::Processes) {
        for process in &process_table.processes {
            named.insert(process.program.clone());
            named.extend(extract_paths(&process.command, "", Some(&process.directory)));
        }
    }
    files.request_resolved_paths(&Vec::from_iter(named))?;
    files.fetch_pending()?;
    // What a scheduled script runs in its turn.
    files.request_resolved_paths(&files.list_script_references(&survey.entries))?;
    files.fetch_pending()?;
    survey.files = files.finish(&mut coverage)?;
    named_paths.record_results(&mut survey, &mut coverage);

    let logs = if is_requested(Section::Logs) {
        logs::collect_logs(link, &process_table, &web, false, &mut coverage)?
    } else {
        Vec::new()
    };
    if is_requested(Section::Services) {
        (survey.services, survey.mail_queue) = options.into_facts();
        let health = probes::probe_services(link)?;
        survey.services_down = health.list_down();
        for name in health.list_unprobed() {
            let clause = format!("the service {name} was not probed, since the host has no bash, curl or nc");
            coverage.record_gap(&[Section::Services], clause);
        }
        survey.lost_changes = find_lost_changes(link, &mut coverage)?;
    }
    survey.gaps = coverage.list_gaps(if sections.is_empty() { &FILE_SECTIONS } else { sections });
    survey.incomplete_sections = coverage.list_incomplete_sections(sections);
    if is_requested(Section::Sockets) {
        survey.sockets = process_table.sockets;
    }
    if is_requested(Section::Processes) {
        survey.processes = process_table.processes;
    }
    Ok((survey, logs))
}

/// The host names each change as `ACTION-SUFFIX`.
fn find_lost_changes(link: &HostConnection, coverage: &mut Coverage) -> Result<Vec<ActionId>> {
    let mut actions = BTreeSet::new();
    for change in link.run_checked(Script::default().add_bare_call("lapsed_rules"))?.get_text("lapsed").lines() {
        match change.rsplit_once('-').and_then(|(action, _)| action.parse().ok()) {
            Some(action) => _ = actions.insert(action),
            None => coverage
                .record_gap(&[Section::Services], format!("the record {change} of a firewall change names no action")),
        }
    }
    Ok(actions.into_iter().collect())
}

/// The words of a command that may be files. With a `directory`, relative ones count too.
fn extract_paths(command: &str, home: &str, directory: Option<&str>) -> Vec<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(/[^"]+)"|'(/[^']+)'|[^\s"'`;|&<>()=,:]+"#).expect("a valid pattern"));
    let words = WORD.find_iter(command).flat_map(|word| {
        let whole = word.as_str().trim_matches(['"', '\'']);
        std::iter::once(whole).chain(whole.split(' ').filter(move |part| *part != whole))
    });
    let paths =
        words.filter_map(|word| match ["~/", "$HOME/", "${HOME}/"].iter().find_map(|start| word.strip_prefix(start)) {
            Some(rest) => Some(format!("{home}/{rest}")),
            None if word.starts_with('/') => Some(word.to_owned()),
            None => directory.filter(|_| !word.starts_with('-')).map(|directory| format!("{directory}/{word}")),
        });
    let is_special = |path: &String| {
        ["/proc/", "/sys/", "/dev/"].iter().any(|start| path.starts_with(start)) && !path.starts_with("/dev/shm/")
    };
    paths.filter(|path| !is_special(path) && !path.contains('\0') && path.len() < PATH_MAX).collect()
}

/// The records of a listing.
pub(crate) fn split_records(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive("//\n").filter_map(|record| record.strip_suffix("//\n"))
}
