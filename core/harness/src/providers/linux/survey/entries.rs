//! The lines that grant access or run something: jobs, SSH keys, start-up entries and sudo rules.

use std::collections::BTreeSet;

use stair_api::Result;

use super::coverage::{Coverage, ENTRY_SECTIONS};
use super::files::{CollectionPolicy, FileCollector, FileRecord};
use super::system_info::SystemInfo;
use super::{PackageStatus, PersistenceEntry, PersistenceKind, Section, split_records};
use crate::compute_key_fingerprint;
use crate::guards::is_within;
use crate::providers::linux::transport::{HostConnection, Script};
use crate::quoting::to_text;

const MAX_ENTRIES_PER_FILE: usize = 50_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum EntryFormat {
    /// With a column for the account.
    SystemCrontab,
    /// Named after its account.
    UserCrontab,
    Anacrontab,
    AtJob,
    PeriodicScript,
    StartupScript,
    Unit,
    /// Settings, of which only the lines with this word run something.
    Hooks(&'static str),
    AuthorizedKeys,
    Sudoers,
    /// Listed as a file, with no entries.
    Plain,
}

use EntryFormat::*;

const SYSTEM_LOCATIONS: &[(EntryFormat, &[&str])] = &[
    (SystemCrontab, &["/etc/crontab", "/etc/cron.d"]),
    (AtJob, &["/var/spool/cron/atjobs", "/var/spool/at"]),
    (UserCrontab, &["/var/spool/cron", "/etc/crontabs"]),
    (Anacrontab, &["/etc/anacrontab"]),
    (
        PeriodicScript,
        &["/etc/cron.hourly", "/etc/cron.daily", "/etc/cron.weekly", "/etc/cron.monthly", "/etc/periodic"],
    ),
    (
        StartupScript,
        &["/etc/profile", "/etc/profile.d", "/etc/bash.bashrc", "/etc/bashrc", "/etc/zsh", "/etc/ssh/sshrc"],
    ),
    (StartupScript, &["/etc/rc.local", "/etc/rc.d/rc.local", "/etc/init.d", "/etc/local.d", "/etc/update-motd.d"]),
    (StartupScript, &["/etc/ld.so.preload"]),
    (Unit, &["/etc/systemd/system", "/etc/systemd/user", "/usr/lib/systemd/system", "/lib/systemd/system"]),
    (Unit, &["/usr/local/lib/systemd/system", "/run/systemd/system", "/run/systemd/transient"]),
    (Hooks("LD_"), &["/etc/environment"]),
    (Hooks("RUN"), &["/etc/udev/rules.d"]),
    (Hooks("-Invoke"), &["/etc/apt/apt.conf.d"]),
    (Hooks("pam_exec"), &["/etc/pam.d"]),
    (Sudoers, &["/etc/sudoers", "/etc/sudoers.d"]),
];
const PROFILE_FILES: [&str; 10] = [
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".bash_aliases",
    ".zshrc",
    ".zprofile",
    ".zshenv",
    ".ssh/rc",
];
const HISTORY_FILES: [&str; 4] = [".bash_history", ".ash_history", ".zsh_history", ".sh_history"];
/// Files that Debian copies into place, and so no package owns.
const TEMPLATES: [(&str, &str); 3] = [
    ("/etc/profile", "/usr/share/base-files/profile"),
    ("/root/.bashrc", "/usr/share/base-files/dot.bashrc"),
    ("/root/.profile", "/usr/share/base-files/dot.profile"),
];

impl EntryFormat {
    fn get_section(self) -> Section {
        match self {
            AuthorizedKeys | Plain => Section::Keys,
            Sudoers => Section::Accounts,
            _ => Section::Persistence,
        }
    }

    fn get_collection_policy(self) -> CollectionPolicy {
        match self {
            Plain => CollectionPolicy::Always,
            _ if self.is_always_listed() => CollectionPolicy::Lines,
            _ => CollectionPolicy::LinesIfNotIntact,
        }
    }

    /// Whether its lines are listed even when a package ships them.
    fn is_always_listed(self) -> bool {
        matches!(self, SystemCrontab | UserCrontab | Anacrontab | AtJob | AuthorizedKeys | Sudoers)
    }
}

#[derive(Clone)]
pub struct EntrySource {
    pub path: String,
    format: EntryFormat,
    account: Option<String>,
    /// The file that it began as a copy of.
    template: Option<String>,
}

/// Finds the files that can hold entries, and requests them.
pub fn find_sources(
    link: &HostConnection,
    system_info: &SystemInfo,
    sections: &[Section],
    key_files: Vec<&str>,
    files: &mut FileCollector,
) -> Result<Vec<EntrySource>> {
    let mut locations = Vec::new();
    let mut add = |path: String, format, account: Option<&str>, skeleton: Option<String>| {
        let template = TEMPLATES.iter().find(|(copy, _)| *copy == path).map(|(_, template)| template.to_string());
        locations.push(EntrySource {
            path,
            format,
            account: account.map(str::to_owned),
            template: template.or(skeleton),
        });
    };
    for (format, paths) in SYSTEM_LOCATIONS {
        paths.iter().for_each(|path| add(path.to_string(), *format, None, None));
    }
    // Accounts of a directory service are not in /etc/passwd, but their homes are under /home.
    let homes = link.run_checked(Script::default().add_bare_call("list_homes"))?.get_text("homes");
    let others = split_records(&homes).filter(|home| !system_info.accounts.iter().any(|account| account.home == *home));
    let others = others.map(|home| (home.trim_start_matches("/home/"), home, String::new()));
    let local = system_info
        .accounts
        .iter()
        .map(|account| (account.name.as_str(), account.home.as_str(), account.uid.to_string()));
    for (name, home, uid) in local
        .chain(others)
        .filter(|(name, home, _)| home.starts_with('/') && ![name, home].iter().any(|text| text.contains('\0')))
    {
        let home = home.trim_end_matches('/');
        for pattern in &key_files {
            let path = pattern.replace("%h", home).replace("%u", name).replace("%U", &uid).replace("%%", "%");
            add(if path.starts_with('/') { path } else { format!("{home}/{path}") }, AuthorizedKeys, Some(name), None);
        }
        for profile in PROFILE_FILES {
            add(format!("{home}/{profile}"), StartupScript, Some(name), Some(format!("/etc/skel/{profile}")));
        }
        add(format!("{home}/.config/systemd/user"), Unit, Some(name), None);
        HISTORY_FILES.iter().chain(&[".ssh"]).for_each(|file| add(format!("{home}/{file}"), Plain, None, None));
    }
    locations.retain(|location| sections.contains(&location.format.get_section()));

    let output =
        link.run_checked(&Script::from_call("expand_paths", locations.iter().map(|location| &location.path)))?;
    files.coverage.record_errors(&ENTRY_SECTIONS, "not every location of keys, jobs and rules is accessible", &output);
    let (mut sources, mut seen) = (Vec::new(), BTreeSet::new());
    for (location, listing) in locations.iter().zip(output.get_texts("expanded")) {
        let is_match = |path: &&str| {
            location.format != Unit || [".service", ".socket", ".conf"].iter().any(|end| path.ends_with(end))
        };
        for path in split_records(&listing).filter(is_match) {
            files.request_paths([path.to_owned()], location.format.get_collection_policy());
            files.request_paths(location.template.clone(), CollectionPolicy::Lines);
            if location.format != Plain && seen.insert(path.to_owned()) {
                sources.push(EntrySource { path: path.into(), ..location.clone() });
            }
        }
    }
    Ok(sources)
}

/// For a file that is looked for by name although nothing refers to it any more, such as a removed account's keys.
pub fn add_named_source(path: &str, sources: &mut Vec<EntrySource>, files: &mut FileCollector) {
    if sources.iter().any(|source| source.path == path) {
        return;
    }
    let system_format =
        SYSTEM_LOCATIONS.iter().find(|(_, locations)| locations.iter().any(|location| is_within(path, location)));
    let profile = PROFILE_FILES.iter().find(|profile| path.ends_with(&format!("/{profile}")));
    let format = match (system_format, profile) {
        (Some((format, _)), _) => *format,
        (_, Some(_)) => StartupScript,
        _ if path.contains("authorized_keys") => AuthorizedKeys,
        _ if path.contains("/.config/systemd/user/") => Unit,
        _ => return,
    };
    let home = path.split_once("/.").map(|(home, _)| home).filter(|_| system_format.is_none());
    let account = home.and_then(|home| home.rsplit('/').next()).map(str::to_owned);
    let template = profile.map(|profile| format!("/etc/skel/{profile}"));
    files.request_paths([path.to_owned()], format.get_collection_policy());
    files.request_paths(template.clone(), CollectionPolicy::Lines);
    sources.push(EntrySource { path: path.into(), format, account, template });
}

pub fn read_entries(
    sources: &[EntrySource],
    files: &mut FileCollector,
    coverage: &mut Coverage,
) -> Vec<PersistenceEntry> {
    let mut entries = Vec::new();
    for source in sources {
        let Some(found) = files.found.get(&source.path) else { continue };
        if found.file.packaged != PackageStatus::Intact || source.format.is_always_listed() {
            let template = source.template.as_ref().and_then(|path| files.found.get(path));
            entries.extend(parse_entries(
                source,
                found,
                &template.map(|found| to_text(&found.content)).unwrap_or_default(),
                coverage,
            ));
        }
    }
    files.request_paths(entries.iter().map(|entry| entry.path.clone()), CollectionPolicy::Always);
    entries
}

fn parse_entries(
    source: &EntrySource,
    found: &FileRecord,
    template: &str,
    coverage: &mut Coverage,
) -> Vec<PersistenceEntry> {
    let text = to_text(&found.content);
    let lines: Vec<&str> = text.split('\n').collect();
    let is_script = matches!(source.format, PeriodicScript | StartupScript);
    if is_script && text.starts_with("\x7fELF") {
        return Vec::new();
    }
    let listed = match (source.format, &found.package) {
        // The lines before these only restore the environment.
        (AtJob, _) => lines.iter().position(|line| *line == "}").map_or(0, |end| end + 1)..lines.len(),
        (format, Some(package)) if !format.is_always_listed() => {
            package.find_added_lines(&found.content).unwrap_or(0..lines.len())
        }
        _ => 0..lines.len(),
    };
    let original: Vec<&str> = template.split('\n').filter(|line| !line.trim().is_empty()).collect();
    let mut next_original = 0;
    let mut entries = Vec::new();
    let mut problems = BTreeSet::new();
    for (index, line) in lines.iter().enumerate().filter(|(index, _)| listed.contains(index)) {
        // A shell ignores NUL bytes, but no call can name a line that has one.
        if line.contains('\0') {
            if parse_line(source, found, line.replace('\0', "").trim(), &lines).is_some() {
                problems.insert("its lines with NUL bytes are not listed".to_owned());
            }
            continue;
        }
        if let Some(included) = parse_sudoers_include(line).filter(|_| source.format == Sudoers) {
            problems.insert(format!("it includes {included}, which was not read"));
        }
        if let Some(skipped) = original[next_original..].iter().position(|known| known == line) {
            // A line as common as `fi` matches only in its turn, or one that was added would skip the rest.
            if skipped == 0 || line.trim().len() > 8 {
                next_original += skipped + 1;
                continue;
            }
        }
        let continues = source.format == Sudoers && index > 0 && lines[index - 1].ends_with('\\');
        if let Some((kind, account, value)) = parse_line(source, found, line.trim(), &lines).filter(|_| !continues) {
            if entries.len() == MAX_ENTRIES_PER_FILE {
                problems.insert(format!("only its first {MAX_ENTRIES_PER_FILE} entries are listed"));
                break;
            }
            let (path, line, text) = (source.path.clone(), index as u32 + 1, line.to_string());
            entries.push(PersistenceEntry { kind, path, line, text, account, value });
        }
    }
    for problem in problems {
        coverage.record_gap(&[source.format.get_section()], format!("{} was read in part: {problem}", source.path));
    }
    entries
}

/// The target of an include directive, unless it is in `/etc/sudoers.d`, which is always read.
fn parse_sudoers_include(line: &str) -> Option<&str> {
    let (directive, target) = line.trim().strip_prefix(['@', '#'])?.split_once([' ', '\t'])?;
    let target = target.trim().trim_matches('"');
    let is_read = is_within(target, "/etc/sudoers.d") && !target.contains("..");
    (["include", "includedir"].contains(&directive) && !is_read).then_some(target)
}

/// What is left after `count` words.
fn skip_words(mut line: &str, count: usize) -> Option<&str> {
    for _ in 0..count {
        line = line.split_once([' ', '\t'])?.1.trim_start();
    }
    Some(line)
}

fn parse_line(
    source: &EntrySource,
    found: &FileRecord,
    line: &str,
    lines: &[&str],
) -> Option<(PersistenceKind, Option<String>, String)> {
    let first_word = line.split_whitespace().next()?;
    let names_a_uid = source.format == Sudoers && first_word.get(1..).is_some_and(|uid| uid.parse::<u32>().is_ok());
    if line.starts_with('#') && !names_a_uid {
        return None;
    }
    let is_timed = line.starts_with(|first: char| first.is_ascii_digit() || "*@-".contains(first))
        && first_word.chars().all(|c| c.is_ascii_alphanumeric() || "*@-,/~".contains(c));
    let after_schedule = skip_words(line, if line.starts_with('@') { 1 } else { 5 }).filter(|_| is_timed);
    // Of a crontab's settings, only these run code.
    let preload = ["LD_PRELOAD", "BASH_ENV"].iter().any(|name| line.starts_with(name)).then_some(line);
    let owner = source.account.as_deref();
    let (kind, account, value) = match source.format {
        SystemCrontab => match after_schedule {
            Some(rest) => (PersistenceKind::Job, rest.split_whitespace().next(), skip_words(rest, 1)?),
            None => (PersistenceKind::Job, None, preload?),
        },
        UserCrontab => (PersistenceKind::Job, source.path.rsplit('/').next(), after_schedule.or(preload)?),
        Anacrontab => (PersistenceKind::Job, Some("root"), skip_words(line, 3).filter(|_| is_timed)?),
        AtJob if source.path.ends_with(".SEQ") || line.contains("marcinDELIMITER") => return None,
        AtJob => (PersistenceKind::Job, Some(found.file.owner.as_str()), line),
        PeriodicScript => (PersistenceKind::Job, Some("root"), line),
        StartupScript => (PersistenceKind::Startup, owner.or(Some("root")), line),
        Hooks(word) => (
            PersistenceKind::Startup,
            Some("root"),
            Some(line).filter(|line| line.contains(word) && !line.starts_with("//"))?,
        ),
        Unit => {
            let command =
                line.strip_prefix("Exec")?.split_once('=')?.1.trim().trim_start_matches(['-', '@', '+', '!', ':']);
            let user = lines.iter().rev().find_map(|line| line.trim().strip_prefix("User="));
            (
                PersistenceKind::Startup,
                owner.or(user).or(Some("root")),
                Some(command).filter(|command| !command.is_empty())?,
            )
        }
        AuthorizedKeys => {
            return Some((PersistenceKind::SshKey, source.account.clone(), compute_key_fingerprint(line)?));
        }
        Sudoers => match first_word.strip_prefix("Defaults") {
            Some(scope) if line.contains("!authenticate") => (PersistenceKind::SudoRule, scope.strip_prefix(':'), line),
            Some(_) => return None,
            None if line.starts_with('@') || first_word.ends_with("_Alias") => return None,
            None => (PersistenceKind::SudoRule, Some(first_word.trim_end_matches(',')), skip_words(line, 1)?),
        },
        Plain => return None,
    };
    Some((kind, account.map(str::to_owned), value.to_owned()))
}
