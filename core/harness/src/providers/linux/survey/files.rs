//! Describes files in a few requests, however many there are: owner and times, package state, hash and text.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use stair_api::Result;

use super::coverage::{Coverage, ENTRY_SECTIONS, FILE_SECTIONS};
use super::packages::{self, PackageRecord};
use super::system_info::SystemInfo;
use super::{File, PackageStatus, PersistenceEntry, PersistenceKind, Section, extract_paths, split_records};
use crate::compute_key_fingerprint;
use crate::guards::{STATE_DIRECTORIES, is_within};
use crate::providers::linux::transport::{HostConnection, Script, ScriptOutput};
use crate::quoting::to_text;
use crate::request_rules::SCRIPT_EXTENSIONS;
use crate::ssh_keys::compute_private_key_fingerprint;

pub const HEAD_BYTES: u64 = 32 * 1024;
pub const TAIL_BYTES: u64 = 8 * 1024;
const MAX_WHOLE_FILE_BYTES: u64 = 16 << 20;
/// For each call of [`FileCollector::fetch`], as are the other budgets.
const MAX_TEXT_BYTES: u64 = 256 << 20;
const MAX_HASHED_FILE_BYTES: u64 = 1 << 30;
/// For executables and small files.
const MAX_HASHED_CODE_BYTES: u64 = 8 << 30;
/// For larger data files, which cannot run, so that a missing hash is no gap.
const MAX_HASHED_DATA_BYTES: u64 = 1 << 30;
const SMALL_FILE_BYTES: u64 = 1 << 20;
const MAX_REFERENCED_PATHS: usize = 250_000;
/// These keep each request within the connection's timeout and size limit.
const BATCH_FILE_COUNT: usize = 5000;
const BATCH_KEY_COUNT: usize = 500;
const BATCH_TEXT_BYTES: u64 = 32 << 20;
const BATCH_HASHED_BYTES: u64 = 512 << 20;
const UNREADABLE_CLAUSE: &str = "some files could not be read";
const FILE_TYPE_MASK: u32 = 0o170_000;
const REGULAR_FILE_TYPE: u32 = 0o100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CollectionPolicy {
    Always,
    /// As `Always`, for a file that the call names: it is read before any other.
    Named,
    IfNotIntact,
    /// Read whole, and listed only if it turns out to hold an entry.
    Lines,
    LinesIfNotIntact,
}

#[derive(Default)]
struct FileRequest {
    listed: bool,
    named: bool,
    listed_if_not_intact: bool,
    whole: bool,
    read_if_intact: bool,
}

pub struct FileRecord {
    pub file: File,
    /// Its start, or all of it for a script and for [`CollectionPolicy::Lines`].
    pub content: Vec<u8>,
    pub package: Option<PackageRecord>,
    tail: Vec<u8>,
    /// Its MD5 before Stair first changed it.
    original_digest: Option<String>,
}

pub struct FileCollector<'a> {
    link: &'a HostConnection,
    system_info: &'a SystemInfo,
    requests: BTreeMap<String, FileRequest>,
    pending: BTreeSet<String>,
    packages: HashMap<String, Option<PackageRecord>>,
    pub found: BTreeMap<String, FileRecord>,
    /// The system's programs by size, to recognise copies.
    pub programs: HashMap<u64, Vec<String>>,
    pub coverage: Coverage,
}

impl<'a> FileCollector<'a> {
    pub fn new(link: &'a HostConnection, system_info: &'a SystemInfo) -> Self {
        Self {
            link,
            system_info,
            requests: BTreeMap::new(),
            pending: BTreeSet::new(),
            packages: HashMap::new(),
            found: BTreeMap::new(),
            programs: HashMap::new(),
            coverage: Coverage::default(),
        }
    }

    /// The paths must be free of symbolic links.
    pub fn request_paths(&mut self, paths: impl IntoIterator<Item = String>, policy: CollectionPolicy) {
        for path in
            paths.into_iter().filter(|path| !STATE_DIRECTORIES.iter().any(|directory| is_within(path, directory)))
        {
            if !self.requests.contains_key(&path) {
                self.pending.insert(path.clone());
            }
            let request = self.requests.entry(path).or_default();
            request.listed |= matches!(policy, CollectionPolicy::Always | CollectionPolicy::Named);
            request.named |= policy == CollectionPolicy::Named;
            request.listed_if_not_intact |= policy == CollectionPolicy::IfNotIntact;
            request.whole |= matches!(policy, CollectionPolicy::Lines | CollectionPolicy::LinesIfNotIntact);
            request.read_if_intact |= policy == CollectionPolicy::Lines;
        }
    }

    /// For words that may or may not name files.
    pub fn request_resolved_paths(&mut self, paths: &[String]) -> Result<()> {
        if paths.len() > MAX_REFERENCED_PATHS {
            let clause = format!("only {MAX_REFERENCED_PATHS} of the paths that jobs and processes name were examined");
            self.coverage.record_gap(&FILE_SECTIONS, clause);
        }
        for batch in paths[..paths.len().min(MAX_REFERENCED_PATHS)].chunks(BATCH_FILE_COUNT) {
            let output = self.link.run_checked(&Script::from_call("resolve_files", batch))?;
            self.request_paths(output.get_texts("resolved").filter(|path| !path.is_empty()), CollectionPolicy::Always);
        }
        Ok(())
    }

    pub fn look_up_packages<'p>(&mut self, paths: impl IntoIterator<Item = &'p String>) -> Result<()> {
        let never_packaged = ["/home/", "/root/", "/tmp/", "/var/tmp/", "/dev/", "/run/", "/var/log/", "/var/spool/"];
        let new = paths.into_iter().filter(|path| !self.packages.contains_key(*path) && !path.contains('\n'));
        let new: Vec<&String> =
            new.filter(|path| !never_packaged.iter().any(|start| path.starts_with(start))).collect();
        if !new.is_empty() {
            let mut known =
                packages::parse_packages(&self.link.run_checked(&Script::from_call("package_records", &new))?);
            self.packages.extend(new.into_iter().map(|path| (path.clone(), known.remove(path))));
        }
        Ok(())
    }

    pub fn get_package(&self, path: &str) -> Option<&PackageRecord> {
        self.packages.get(path)?.as_ref()
    }

    pub fn fetch_pending(&mut self) -> Result<()> {
        let paths = std::mem::take(&mut self.pending);
        if paths.is_empty() {
            return Ok(());
        }
        self.look_up_packages(&paths)?;
        let mut batch = Vec::new();
        for paths in Vec::from_iter(&paths).chunks(BATCH_FILE_COUNT) {
            let output = self.run_script(&Script::from_call("describe_files", paths))?;
            batch.extend(
                split_records(&output.get_text("described")).filter_map(|record| self.parse_description(record)),
            );
        }
        batch.retain(|found| paths.contains(&found.file.path));
        self.compare_with_packages(&mut batch)?;
        // If the budgets run out, it is on the files that changed longest ago.
        batch.sort_by_key(|found| {
            let request = &self.requests[&found.file.path];
            (!request.named, !request.whole, std::cmp::Reverse(found.file.changed))
        });
        self.hash_contents(&mut batch)?;
        self.read_contents(&mut batch)?;
        self.found.extend(batch.into_iter().map(|found| (found.file.path.clone(), found)));
        Ok(())
    }

    /// Runs `script`, and records a gap if it could not read a file.
    fn run_script(&mut self, script: &Script) -> Result<ScriptOutput> {
        let output = self.link.run_checked(script)?;
        self.coverage.record_errors(&FILE_SECTIONS, UNREADABLE_CLAUSE, &output);
        Ok(output)
    }

    /// `files` are paths with their sizes.
    fn compute_digests(&mut self, hasher: &str, files: &[(&str, u64)]) -> Result<HashMap<String, String>> {
        let mut all_digests = HashMap::new();
        for batch in split_batches(files, BATCH_HASHED_BYTES, |(_, size)| *size) {
            let paths = batch.iter().map(|(path, _)| path);
            let output = self.run_script(Script::default().add_call_with_list("digests", &[hasher], paths))?;
            all_digests.extend(parse_digests(&output, hasher));
        }
        Ok(all_digests)
    }

    /// A file that Stair wrote last is shown with the times that it had before, and one that Stair made is left out
    /// unless the call names it.
    fn parse_description(&self, record: &str) -> Option<FileRecord> {
        let [mode, uid, size, mut inode, mut changed, mut modified, mut born, path] =
            record.splitn(8, '|').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let mut original_digest = None;
        for line in self.system_info.write_journal.lines().rev() {
            match line.split('|').collect::<Vec<_>>()[..] {
                [after, at] if (after, at) == (inode, changed) && !self.requests.get(path)?.named => return None,
                [after, at, before, was_changed, was_modified, was_born, digest] if (after, at) == (inode, changed) => {
                    (inode, changed, modified, born) = (before, was_changed, was_modified, was_born);
                    original_digest = Some(digest.to_owned());
                }
                _ => {}
            }
        }
        let mode = u32::from_str_radix(mode, 16).ok().filter(|mode| mode & FILE_TYPE_MASK == REGULAR_FILE_TYPE)?;
        let file = File {
            path: path.into(),
            owner: self.system_info.get_account_name(uid.parse().ok()?),
            mode: mode & 0o7777,
            size: size.parse().ok()?,
            changed: parse_stat_time(changed)?,
            modified: parse_stat_time(modified).unwrap_or(Timestamp::UNIX_EPOCH),
            born: parse_stat_time(born).filter(|born| *born != Timestamp::UNIX_EPOCH),
            packaged: PackageStatus::No,
            sha256: None,
            copy_of: None,
            key: None,
            text: None,
        };
        Some(FileRecord {
            package: self.get_package(path).cloned(),
            file,
            content: Vec::new(),
            tail: Vec::new(),
            original_digest,
        })
    }

    fn compare_with_packages(&mut self, batch: &mut [FileRecord]) -> Result<()> {
        let mut by_hasher = BTreeMap::<&str, Vec<(&str, u64)>>::new();
        for found in batch.iter() {
            if let Some(package) = &found.package {
                by_hasher.entry(package.get_hash_program()).or_default().push((&found.file.path, found.file.size));
            }
        }
        let mut actual = HashMap::new();
        for (hasher, files) in by_hasher {
            actual.extend(self.compute_digests(hasher, &files)?);
        }
        for found in batch {
            if let Some(package) = &found.package {
                let mut digests = actual.get(&found.file.path).into_iter().chain(&found.original_digest);
                let intact = digests.any(|digest| package.digests.contains(digest));
                found.file.packaged = if intact { PackageStatus::Intact } else { PackageStatus::Modified };
            }
        }
        Ok(())
    }

    fn needs_content(&self, file: &File) -> bool {
        file.packaged != PackageStatus::Intact || self.requests[&file.path].read_if_intact
    }

    fn hash_contents(&mut self, batch: &mut [FileRecord]) -> Result<()> {
        let (mut code_budget, mut data_budget, mut hashed) = (MAX_HASHED_CODE_BYTES, MAX_HASHED_DATA_BYTES, Vec::new());
        let mut has_unhashed_code = false;
        for file in batch.iter().map(|found| &found.file).filter(|file| self.needs_content(file)) {
            let is_code = file.mode & 0o111 != 0 || file.size <= SMALL_FILE_BYTES;
            let budget = if is_code { &mut code_budget } else { &mut data_budget };
            if file.size <= MAX_HASHED_FILE_BYTES && try_reserve(budget, file.size) {
                hashed.push((file.path.as_str(), file.size));
            } else {
                has_unhashed_code |= is_code;
            }
        }
        if has_unhashed_code {
            self.coverage.record_gap(&[Section::Files], "some programs were not hashed, being too many or too large");
        }
        let mut hashes = self.compute_digests("sha256sum", &hashed)?;
        batch.iter_mut().for_each(|found| found.file.sha256 = hashes.remove(&found.file.path));
        Ok(())
    }

    /// Reads scripts and files of entries whole, and the start and end of other files.
    fn read_contents(&mut self, batch: &mut [FileRecord]) -> Result<()> {
        let (mut budget, mut whole, mut heads) = (MAX_TEXT_BYTES, Vec::new(), Vec::new());
        for (index, FileRecord { file, .. }) in batch.iter().enumerate() {
            if !self.needs_content(file) || has_password_hashes(&file.path) || file.size == 0 {
                continue;
            }
            let has_entries = self.requests[&file.path].whole;
            if has_entries || has_script_name(&file.path) {
                if self.reserve_text(file, file.size, &mut budget) {
                    whole.push(index);
                    continue;
                } else if has_entries {
                    continue;
                }
            }
            if self.reserve_text(file, file.size.min(HEAD_BYTES + TAIL_BYTES), &mut budget) {
                heads.push(index);
            }
        }
        self.read_excerpts(batch, &heads, ("head", HEAD_BYTES), |found| &mut found.content)?;
        let mut tails = Vec::new();
        for index in heads.into_iter().filter(|index| batch[*index].file.size > HEAD_BYTES) {
            let FileRecord { file, content, .. } = &batch[index];
            // A self-extracting archive or an image is mostly binary data.
            let is_script = !content.contains(&0) && (content.starts_with(b"#!") || content.starts_with(b"<?"));
            if is_script && self.reserve_text(file, file.size, &mut budget) {
                whole.push(index);
            } else {
                tails.push(index);
            }
        }
        self.read_excerpts(batch, &whole, ("head", MAX_WHOLE_FILE_BYTES), |found| &mut found.content)?;
        self.read_excerpts(batch, &tails, ("tail", TAIL_BYTES), |found| &mut found.tail)
    }

    /// Takes `bytes` of `file` from `budget`, or records why they cannot be read.
    fn reserve_text(&mut self, file: &File, bytes: u64, budget: &mut u64) -> bool {
        if bytes <= MAX_WHOLE_FILE_BYTES && try_reserve(budget, bytes) {
            return true;
        }
        let request = &self.requests[&file.path];
        let clause = if bytes > MAX_WHOLE_FILE_BYTES {
            format!("{} was not read whole, since it exceeds {} MiB", file.path, MAX_WHOLE_FILE_BYTES >> 20)
        } else if request.named {
            format!("{} was not read, since the named files exceed {} MiB", file.path, MAX_TEXT_BYTES >> 20)
        } else {
            format!("the text of the oldest files was not read, past {} MiB", MAX_TEXT_BYTES >> 20)
        };
        let sections: &[Section] = if request.whole { &ENTRY_SECTIONS } else { &[Section::Files, Section::Web] };
        self.coverage.record_gap(sections, clause);
        false
    }

    /// Stores what `program` (`head` or `tail`) prints of the files at `indices` in the field that `get_field` selects.
    fn read_excerpts(
        &mut self,
        batch: &mut [FileRecord],
        indices: &[usize],
        (program, byte_limit): (&str, u64),
        get_field: fn(&mut FileRecord) -> &mut Vec<u8>,
    ) -> Result<()> {
        for indices in split_batches(indices, BATCH_TEXT_BYTES, |index| batch[*index].file.size.min(byte_limit)) {
            let paths = indices.iter().map(|index| &batch[*index].file.path);
            let fixed = [program, &byte_limit.to_string(), "excerpt"];
            let output = self.run_script(Script::default().add_call_with_list("excerpts", &fixed, paths))?;
            let errors = output.get_text("errors");
            for (index, bytes) in indices.iter().zip(output.get_parts("excerpt")) {
                let path = &batch[*index].file.path;
                if bytes.is_empty() && self.requests[path].named && errors.contains(path.as_str()) {
                    self.coverage.record_gap(&FILE_SECTIONS, format!("{path} could not be read"));
                }
                *get_field(&mut batch[*index]) = bytes.to_vec();
            }
        }
        Ok(())
    }

    pub fn list_script_references(&self, entries: &[PersistenceEntry]) -> Vec<String> {
        let commands =
            entries.iter().filter(|entry| matches!(entry.kind, PersistenceKind::Job | PersistenceKind::Startup));
        let scripts: BTreeSet<String> = commands.flat_map(|entry| extract_paths(&entry.value, "", None)).collect();
        let scripts =
            scripts.iter().filter_map(|path| self.found.get(path)).filter(|found| found.content.starts_with(b"#!"));
        let named = scripts.flat_map(|found| {
            to_text(&found.content).lines().flat_map(|line| extract_paths(line, "", None)).collect::<Vec<_>>()
        });
        named.collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn finish(mut self, coverage: &mut Coverage) -> Result<Vec<File>> {
        self.found.retain(|path, found| {
            let request = &self.requests[path];
            request.listed || request.listed_if_not_intact && found.file.packaged != PackageStatus::Intact
        });
        let (mut older_keys, mut originals) = (Vec::new(), BTreeSet::new());
        for (path, found) in &mut self.found {
            let start = to_text(&found.content);
            if start.trim_start().starts_with("-----BEGIN") && start.contains("PRIVATE KEY-----") {
                found.file.key = compute_private_key_fingerprint(&start);
                older_keys.extend(found.file.key.is_none().then(|| path.clone()));
            } else if !found.content.is_empty() {
                found.file.text = Some(super::secrets::redact_file_text(&render_excerpt(found)).into_owned());
            }
            if found.file.packaged != PackageStatus::Intact && found.content.starts_with(b"\x7fELF") {
                let same_size = self.programs.get(&found.file.size).into_iter().flatten();
                originals.extend(same_size.map(|path| (path.clone(), found.file.size)));
            }
        }
        for paths in older_keys.chunks(BATCH_KEY_COUNT) {
            let output = self.link.run_checked(&Script::from_call("public_halves", paths))?;
            for (path, public) in paths.iter().zip(output.get_texts("public")) {
                self.found.entry(path.clone()).and_modify(|found| found.file.key = compute_key_fingerprint(&public));
            }
        }
        if !originals.is_empty() {
            let originals = Vec::from_iter(originals.iter().map(|(path, size)| (path.as_str(), *size)));
            let mut programs = Vec::from_iter(self.compute_digests("sha256sum", &originals)?);
            // A copy that was dropped among the system's programs is not the original of anything.
            programs.retain(|(path, _)| {
                self.found.get(path).is_none_or(|found| found.file.packaged == PackageStatus::Intact)
            });
            programs.sort();
            for FileRecord { file, .. } in self.found.values_mut() {
                let original =
                    programs.iter().find(|(path, hash)| *path != file.path && Some(hash) == file.sha256.as_ref());
                file.copy_of = original.map(|(path, _)| path.clone());
            }
        }
        coverage.merge(&self.coverage);
        Ok(self.found.into_values().map(|found| found.file).collect())
    }
}

/// Consecutive batches of at most [`BATCH_FILE_COUNT`] items, each of which ends once it reaches `byte_limit`.
fn split_batches<T>(items: &[T], byte_limit: u64, get_size: impl Fn(&T) -> u64) -> Vec<&[T]> {
    let (mut batches, mut start, mut bytes) = (Vec::new(), 0, 0_u64);
    for (index, item) in items.iter().enumerate() {
        bytes = bytes.saturating_add(get_size(item));
        if bytes >= byte_limit || index + 1 - start == BATCH_FILE_COUNT || index + 1 == items.len() {
            batches.push(&items[start..=index]);
            (start, bytes) = (index + 1, 0);
        }
    }
    batches
}

fn try_reserve(budget: &mut u64, amount: u64) -> bool {
    budget.checked_sub(amount).map(|left| *budget = left).is_some()
}

fn has_password_hashes(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default().trim_start_matches('g');
    name == "opasswd" || name.strip_prefix("shadow").is_some_and(|rest| matches!(rest, "" | "-" | ".bak" | ".old"))
}

/// `2026-01-02 03:04:05.123456789 +0000`
fn parse_stat_time(text: &str) -> Option<Timestamp> {
    format!("{}Z", text.trim_end_matches(" +0000")).parse().ok()
}

fn parse_digests(output: &ScriptOutput, hasher: &str) -> HashMap<String, String> {
    let text = output.get_text(hasher);
    split_records(&text)
        .filter_map(|record| record.split_once("  "))
        .map(|(digest, path)| (path.into(), digest.into()))
        .collect()
}

fn render_excerpt(found: &FileRecord) -> String {
    let (start, size) = (&found.content, found.file.size);
    let unseen = usize::try_from(size).unwrap_or(usize::MAX).saturating_sub(start.len());
    let end = &found.tail[found.tail.len().saturating_sub(unseen)..];
    let bytes = [&start[..], if unseen > end.len() { "\n…\n".as_bytes() } else { b"" }, end].concat();
    if !bytes.contains(&0) {
        return to_text(&bytes);
    }
    let runs = bytes.split(|byte| !(b' '..=b'~').contains(byte)).filter(|run| run.len() >= 5);
    runs.map(to_text).collect::<Vec<_>>().join("\n")
}

/// Also `photo.php.jpg`, which some servers run.
pub fn has_script_name(path: &str) -> bool {
    let mut extensions = path.rsplit('/').next().unwrap_or_default().split('.').skip(1);
    extensions.any(|extension| SCRIPT_EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension)))
}
