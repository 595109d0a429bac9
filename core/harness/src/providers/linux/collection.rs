//! What read-only capabilities share: surveys, and copies of evidence.

use std::fmt::Write;

use stair_api::format::{format_count, format_list, truncate_chars};
use stair_api::{ActionStatus, Effect, Result};
use stair_types::facts::survey::{Section, Survey};

use super::survey::coverage::{Coverage, is_truncated};
use super::survey::{self, fetch_snapshot, logs, split_records};
use super::transport::{HostConnection, Script};
use super::web::WebServers;
use crate::quoting::{escape_unprintable, to_bytes};
use crate::{CollectedFile, ExecutionResult};

pub const MAX_COPY_BYTES: usize = 128 << 20;
const MAX_TOTAL_BYTES: usize = 512 << 20;
/// For each command that prints volatile state.
const MAX_VOLATILE_BYTES: usize = 8 << 20;

pub fn build_success_report(result: String) -> ExecutionResult {
    ExecutionResult::new(ActionStatus::Succeeded, Some(Effect::Effective), escape_unprintable(&result))
}

fn summarize_survey(survey: &Survey, logs: usize) -> String {
    let counts = [
        (logs, "log"),
        (survey.processes.len(), "process"),
        (survey.sockets.len(), "socket"),
        (survey.accounts.len(), "account"),
        (survey.entries.len(), "key, job or rule"),
        (survey.files.len(), "file"),
        (survey.sites.len(), "site"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0).map(|(count, noun)| match (count, *noun) {
        (2.., "key, job or rule") => format!("{count} keys, jobs and rules"),
        _ => format_count(*count, noun),
    });
    let mut result = match counts.collect::<Vec<_>>().join(", ") {
        counts if counts.is_empty() => "found nothing".into(),
        counts => format!("read {counts}"),
    };
    if !survey.services_down.is_empty() {
        result += &format!("; down: {}", format_list(&survey.services_down));
    }
    if !survey.absent_paths.is_empty() {
        result += &format!("; {} absent", format_count(survey.absent_paths.len(), "named path"));
    }
    if !survey.lost_changes.is_empty() {
        result += &format!("; firewall rules no longer loaded: {}", format_list(&survey.lost_changes));
    }
    result
}

pub fn append_gaps(result: String, gaps: &[String]) -> String {
    if gaps.is_empty() {
        result
    } else {
        format!("{result}; {}", format_list(gaps.iter().map(|gap| truncate_chars(gap, 200))))
    }
}

pub struct EvidenceCollector<'a> {
    link: &'a HostConnection,
    copies: Vec<CollectedFile>,
    gaps: Vec<String>,
}

impl<'a> EvidenceCollector<'a> {
    pub fn new(link: &'a HostConnection) -> Self {
        Self { link, copies: Vec::new(), gaps: Vec::new() }
    }

    pub fn into_report(self) -> ExecutionResult {
        let result = format!("copied {} off the host", format_count(self.copies.len(), "item"));
        ExecutionResult { preserved: self.copies, ..build_success_report(append_gaps(result, &self.gaps)) }
    }

    pub fn copy_volatile_state(&mut self) -> Result<()> {
        let output = self.link.run_checked(&Script::from_call("volatile_state", [MAX_VOLATILE_BYTES.to_string()]))?;
        if is_truncated(&output, "volatile", MAX_VOLATILE_BYTES) {
            self.gaps.push(format!("a listing of volatile state was cut off at {} MiB", MAX_VOLATILE_BYTES >> 20));
        }
        let state: String = output.get_texts("volatile").collect();
        self.copies.push(CollectedFile { name: "volatile state".into(), bytes: to_bytes(&state) });
        Ok(())
    }

    pub fn copy_logs(&mut self) -> Result<()> {
        let (link, mut coverage) = (self.link, Coverage::default());
        self.copies.extend(logs::collect_logs(
            link,
            &fetch_snapshot(link)?.1,
            &WebServers::discover(link)?,
            true,
            &mut coverage,
        )?);
        self.gaps.extend(coverage.list_gaps(&[Section::Logs]));
        Ok(())
    }

    fn get_available_bytes(&self) -> usize {
        MAX_TOTAL_BYTES.saturating_sub(self.copies.iter().map(|copy| copy.bytes.len()).sum()).min(MAX_COPY_BYTES)
    }

    fn add_copy(&mut self, name: String, bytes: &[u8], available_bytes: usize) {
        if bytes.len() >= available_bytes {
            self.gaps.push(format!("only the first {} MiB of {name} were copied", available_bytes >> 20));
        }
        self.copies.push(CollectedFile { name, bytes: bytes.into() });
    }

    pub fn copy_process(&mut self, identity: &str) -> Result<()> {
        let available_bytes = self.get_available_bytes();
        let output =
            self.link.run_checked(&Script::from_call("copy_process", [&available_bytes.to_string(), identity]))?;
        let pid = identity.split(':').next().unwrap_or_default();
        match (output.get_parts("process").next(), output.get_parts("program").next()) {
            (Some(details), Some(program)) => {
                self.add_copy(format!("process {pid}: command line, open files and memory map"), details, usize::MAX);
                if program.is_empty() && available_bytes > 0 {
                    self.gaps.push(format!("the program of process {pid} could not be read"));
                } else {
                    self.add_copy(format!("process {pid}: program"), program, available_bytes);
                }
            }
            _ => self.gaps.push(format!("process {pid} had ended")),
        }
        Ok(())
    }

    /// Their owners and times go into a record of their own, since a copy has neither.
    pub fn copy_files(&mut self, paths: &[String]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let described = self.link.run_checked(&Script::from_call("describe_files", paths))?.get_text("described");
        let mut record = String::from("mode (hexadecimal)|owner|bytes|inode|changed|modified|born|path\n");
        split_records(&described).for_each(|line| _ = writeln!(record, "{}", escape_unprintable(line)));
        for path in paths {
            let available_bytes = self.get_available_bytes();
            let output = self.link.run_script(&Script::from_call("copy_file", [&available_bytes.to_string(), path]))?;
            match output.get_parts("content").next() {
                _ if output.get_status() != 0 => self.gaps.push(output.get_error_message()),
                Some(content) => self.add_copy(path.clone(), content, available_bytes),
                None => self.gaps.push(format!("{path} was gone")),
            }
        }
        self.copies.push(CollectedFile { name: "owners and times of the copied files".into(), bytes: record.into() });
        Ok(())
    }
}

/// Surveys `sections`, and looks for each of `paths` by name.
pub fn collect_sections(link: &HostConnection, sections: &[Section], paths: &[String]) -> Result<ExecutionResult> {
    let (survey, logs) = survey::run_survey(link, sections, &[], paths)?;
    let result = append_gaps(summarize_survey(&survey, logs.len()), &survey.gaps);
    Ok(ExecutionResult { survey: Some(survey), logs, ..build_success_report(result) })
}
