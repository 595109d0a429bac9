//! Walks the disks, and picks the files that are worth describing.

use std::cmp::Reverse;
use std::collections::HashMap;

use stair_api::Result;

use super::coverage::{Coverage, is_reported_incomplete, is_truncated};
use super::files::{FileCollector, HEAD_BYTES, TAIL_BYTES, has_script_name};
use super::system_info::SystemInfo;
use super::{Section, split_records};
use crate::guards::is_within;
use crate::providers::linux::transport::{HostConnection, Script};

pub const RECENT_DAYS: u32 = 90;
const MAX_LISTING_BYTES: usize = 192 << 20;
/// For each kind of file that is selected in full, newest first.
const MAX_SELECTED_FILES: usize = 250_000;
/// More than a shebang needs, since the shell's `excerpts` cuts its own separator to the same size.
const SHEBANG_BYTES: u64 = 64;
const SEARCH_BATCH_SIZE: usize = 5000;
/// Data files cannot run, and only the newest are described, as context.
const MAX_WEB_DATA_FILES: usize = 300;
const MAX_DATA_FILES_PER_DIRECTORY: usize = 100;
/// A package manager writes its record after the package's files.
const INSTALL_TOLERANCE_SECONDS: i64 = 2;

const PROGRAM_DIRECTORIES: [&str; 6] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin", "/usr/local/bin", "/usr/local/sbin"];
/// Walked first, so that a disk too large to finish costs the least.
const PRIORITY_DIRECTORIES: [&str; 8] =
    ["/tmp", "/var/tmp", "/dev", "/etc", "/root", "/usr/local", "/usr/bin", "/usr/sbin"];
const EXCLUDED_DIRECTORIES: [&str; 11] = [
    "/proc",
    "/sys",
    "/snap",
    "/var/lib/stair",
    "/run/stair",
    "/var/lib/docker",
    "/var/lib/containerd",
    "/var/lib/containers",
    "/var/lib/kubelet",
    "/run/containerd",
    "/var/lib/lxd",
];
/// Directories that services write to constantly.
const SERVICE_DATA_DIRECTORIES: [&str; 7] =
    ["/var/log", "/var/cache", "/var/lib", "/var/spool", "/var/mail", "/var/backups", "/run"];

pub struct ListedFile {
    pub path: String,
    pub changed: i64,
    pub size: u64,
    mode: u32,
}

impl ListedFile {
    fn get_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn is_in(&self, directories: &[&str]) -> bool {
        directories.iter().any(|directory| is_within(&self.path, directory))
    }

    fn is_executable(&self) -> bool {
        self.mode & 0o111 != 0
    }

    fn is_script(&self) -> bool {
        has_script_name(&self.path)
    }

    fn is_setuid(&self) -> bool {
        self.mode & 0o6000 != 0 && self.is_executable()
    }

    /// Whether its mode, name or location lets it run or configure something.
    fn is_candidate_artifact(&self) -> bool {
        self.is_executable()
            || self.get_name().ends_with(".so")
            || self.get_name().contains(".so.")
            || self.is_in(&["/tmp", "/var/tmp", "/dev", "/etc"])
    }

    /// For a data file: where it is, and how many of the newest from there are described.
    fn get_sampling_area(&self) -> Option<(&'static str, usize)> {
        Some(match () {
            _ if self.is_system() => ("system", 60),
            _ if self.is_in(&["/home", "/root"]) => ("homes", 500),
            _ if self.is_in(&SERVICE_DATA_DIRECTORIES) && !self.path.contains("/.") && !self.is_script() => {
                return None;
            }
            _ => ("other", 300),
        })
    }

    fn may_be_key(&self) -> bool {
        self.size < 16_384
            && (self.get_name().starts_with("id_") || [".key", ".pem"].iter().any(|end| self.path.ends_with(end)))
    }

    fn is_system(&self) -> bool {
        self.is_in(&["/usr", "/bin", "/sbin", "/lib", "/lib64", "/boot"]) && !self.is_in(&["/usr/local"])
    }
}

/// Newest first. `tests` are those of `find`, and a gap is recorded against `section`.
pub fn walk_directories(
    link: &HostConnection,
    starts: &[&str],
    skipped: &[&str],
    tests: &[&str],
    section: Section,
    coverage: &mut Coverage,
) -> Result<Vec<ListedFile>> {
    if starts.is_empty() {
        return Ok(Vec::new());
    }
    let mut words = [starts, &["-xdev", "(", "-path", "/dev/shm/.stair.*", "-user", "0"]].concat();
    words.extend(skipped.iter().flat_map(|directory| ["-o", "-path", directory]));
    words.extend([&[")", "-prune", "-o", "-type", "f"], tests].concat());
    let limits = [super::get_command_timeout(link), MAX_LISTING_BYTES.to_string()];
    let output =
        link.run_checked(Script::default().add_call_with_list("list_files", &[&limits[0], &limits[1]], words))?;
    let clause = format!("not every file under {} was listed", starts.join(", "));
    if is_truncated(&output, "listed", MAX_LISTING_BYTES) {
        coverage.record_gap(&[section], format!("{clause}, since the list exceeds {} MiB", MAX_LISTING_BYTES >> 20));
    } else if is_reported_incomplete(&output, "listed") {
        coverage.record_gap(&[section], format!("{clause} within {} seconds; raise `timeout_seconds`", limits[0]));
    } else {
        coverage.record_errors(&[section], "some directories could not be listed", &output);
    }
    let text = output.get_text("listed");
    let listed = |record: &str| {
        let mut fields = record.splitn(4, ' ');
        Some(ListedFile {
            changed: fields.next()?.parse().ok()?,
            mode: u32::from_str_radix(fields.next()?, 16).ok()?,
            size: fields.next()?.parse().ok()?,
            path: fields.next().filter(|path| path.starts_with('/') && !path.contains('\0'))?.into(),
        })
    };
    let mut files: Vec<ListedFile> = split_records(&text).filter_map(listed).collect();
    files.sort_by(|a, b| (Reverse(a.changed), &a.path).cmp(&(Reverse(b.changed), &b.path)));
    files.dedup_by(|a, b| a.path == b.path);
    Ok(files)
}

/// `files` are newest first.
fn keep_newest<'a>(
    files: impl IntoIterator<Item = &'a ListedFile>,
    noun: &str,
    section: Section,
    coverage: &mut Coverage,
) -> Vec<&'a ListedFile> {
    let mut files = Vec::from_iter(files);
    if files.len() > MAX_SELECTED_FILES {
        coverage.record_gap(&[section], format!("only the {MAX_SELECTED_FILES} newest {noun} were examined"));
        files.truncate(MAX_SELECTED_FILES);
    }
    files
}

/// Those of `files` that have one of `texts` in their first or last bytes. `excerpt` is `head` or `tail`, and a size.
fn search_excerpts<'a>(
    link: &HostConnection,
    files: &[&'a ListedFile],
    excerpt: (&str, u64),
    texts: &str,
    section: Section,
    coverage: &mut Coverage,
) -> Result<Vec<&'a ListedFile>> {
    let mut matching = Vec::new();
    for batch in files.chunks(SEARCH_BATCH_SIZE) {
        let fixed = [excerpt.0, &excerpt.1.to_string(), texts];
        let output = link.run_checked(Script::default().add_call_with_list(
            "search_excerpts",
            &fixed,
            batch.iter().map(|file| &file.path),
        ))?;
        coverage.record_errors(&[section], "some files could not be read", &output);
        let answers = batch.iter().zip(output.get_parts("matches"));
        matching.extend(answers.filter(|(_, matches)| !matches.trim_ascii().is_empty()).map(|(file, _)| *file));
    }
    Ok(matching)
}

fn collect_paths<'a>(files: impl IntoIterator<Item = &'a ListedFile>) -> Vec<String> {
    files.into_iter().map(|file| file.path.clone()).collect()
}

/// Every script under the web roots, every recently changed file there with PHP in it, and the newest other files.
pub fn list_web_files(
    link: &HostConnection,
    system_info: &SystemInfo,
    roots: &[String],
    coverage: &mut Coverage,
) -> Result<Vec<String>> {
    let (usual, section) = (["/var/www", "/srv/www"], Section::Web);
    if roots.iter().any(|root| root == "/") {
        coverage.record_gap(&[section], "the web root / was not searched for scripts");
    }
    let own = roots
        .iter()
        .map(String::as_str)
        .filter(|root| *root != "/" && !usual.iter().any(|directory| is_within(root, directory)));
    let mut starts: Vec<&str> = own.chain(usual).collect();
    let is_nested = |mount: &&str| starts.iter().any(|start| start != mount && is_within(mount, start));
    let nested_mounts =
        Vec::from_iter(system_info.mount_table.iter().map(|mount| mount.path.as_str()).filter(is_nested));
    starts.extend(nested_mounts);
    let files = walk_directories(link, &starts, &[], &[], section, coverage)?;
    let is_configuration = |file: &ListedFile| [".htaccess", ".user.ini", ".env"].contains(&file.get_name());
    let (scripts, others): (Vec<_>, Vec<_>) = files.iter().partition(|file| file.is_script() || is_configuration(file));
    let mut chosen = keep_newest(scripts, "scripts under the web roots", section, coverage);

    let window_start = system_info.now.as_second() - i64::from(RECENT_DAYS) * 86_400;
    let recent = others.iter().skip(MAX_WEB_DATA_FILES).copied().filter(|it| it.changed >= window_start && it.size > 0);
    let mut recent = keep_newest(recent, "data files under the web roots", section, coverage);
    let php_tags = "<?php\n<?=";
    chosen.extend(search_excerpts(link, &recent, ("head", HEAD_BYTES), php_tags, section, coverage)?);
    recent.retain(|file| file.size > HEAD_BYTES);
    chosen.extend(search_excerpts(link, &recent, ("tail", TAIL_BYTES), php_tags, section, coverage)?);
    Ok(collect_paths(chosen.into_iter().chain(others.into_iter().take(MAX_WEB_DATA_FILES))))
}

/// The setuid files, and those that changed recently, which are of interest only if they differ from their package.
pub fn list_changed_files(
    link: &HostConnection,
    system_info: &SystemInfo,
    files: &mut FileCollector,
    coverage: &mut Coverage,
) -> Result<(Vec<String>, Vec<String>)> {
    let section = Section::Files;
    for mount in
        system_info.network_mounts.iter().filter(|mount| !EXCLUDED_DIRECTORIES.iter().any(|it| is_within(mount, it)))
    {
        coverage.record_gap(&[section], format!("the network file system {mount} was not searched for changed files"));
    }
    let tests =
        format!("( -ctime -{RECENT_DAYS} -o -perm -4000 -o -perm -2000 -o -name id_* -o -name *.key -o -name *.pem )");
    let tests = Vec::from_iter(tests.split(' '));
    let mounts = system_info
        .mounts
        .iter()
        .map(String::as_str)
        .filter(|mount| !EXCLUDED_DIRECTORIES.iter().any(|directory| is_within(mount, directory)));
    let (likely, others): (Vec<_>, Vec<_>) =
        mounts.partition(|mount| PRIORITY_DIRECTORIES.iter().any(|directory| is_within(mount, directory)));
    let likely: std::collections::BTreeSet<&str> = likely.into_iter().chain(PRIORITY_DIRECTORIES).collect();
    let mut listed = walk_directories(link, &Vec::from_iter(likely), &[], &tests, section, coverage)?;
    listed.extend(walk_directories(
        link,
        &others,
        &[&EXCLUDED_DIRECTORIES[..], &PRIORITY_DIRECTORIES].concat(),
        &tests,
        section,
        coverage,
    )?);
    listed.sort_by_key(|file| Reverse(file.changed));
    for program in walk_directories(link, &PROGRAM_DIRECTORIES, &[], &[], section, coverage)? {
        files.programs.entry(program.size).or_default().push(program.path);
    }

    let may_be_packaged = listed.iter().filter(|file| file.is_system() || file.is_candidate_artifact());
    files.look_up_packages(may_be_packaged.map(|file| &file.path))?;
    // An upgrade keeps an edited configuration file, so those are always compared.
    let came_with_package = |file: &ListedFile| {
        let package = files.get_package(&file.path).filter(|_| !file.is_in(&["/etc"]));
        package.is_some_and(|package| file.changed <= package.installed + INSTALL_TOLERANCE_SECONDS)
    };
    let is_selected = |file: &&ListedFile| {
        file.is_candidate_artifact()
            || files.get_package(&file.path).is_some()
            || file.may_be_key() && !file.is_system()
    };
    let (selected, data_files): (Vec<_>, Vec<_>) =
        listed.iter().filter(|file| !came_with_package(file)).partition(is_selected);
    let mut changed = keep_newest(selected, "programs, settings and temporary files", section, coverage);

    let (mut counts, mut unselected) = (HashMap::<&str, usize>::new(), Vec::new());
    for file in data_files {
        let Some((area, limit)) = file.get_sampling_area() else { continue };
        let directory = &file.path[..file.path.len() - file.get_name().len()];
        let mut has_capacity = |group, limit| {
            let count = counts.entry(group).or_default();
            *count += 1;
            *count <= limit
        };
        if has_capacity(directory, MAX_DATA_FILES_PER_DIRECTORY) && has_capacity(area, limit) {
            changed.push(file);
        } else if file.size > 0 {
            unselected.push(file);
        }
    }
    let unselected = keep_newest(unselected, "data files", section, coverage);
    changed.extend(search_excerpts(link, &unselected, ("head", SHEBANG_BYTES), "#!", section, coverage)?);
    let setuid = keep_newest(listed.iter().filter(|file| file.is_setuid()), "setuid files", section, coverage);
    Ok((collect_paths(setuid), collect_paths(changed)))
}
