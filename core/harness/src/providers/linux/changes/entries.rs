//! Removes single lines from crontabs, key files, start-up files, sudoers and scripts.

use std::collections::{BTreeMap, BTreeSet};

use stair_api::format::{format_count, format_list};
use stair_api::{CapabilityCall, Result};

use super::files::can_affect_login;
use super::rewrite::{FileEdit, escape_for_printf};
use super::units::{SystemdUnit, is_exec_start_line};
use super::{Change, ChangeContext, preview};
use crate::guards::{is_within, refuse_call};
use crate::manifest::arguments;
use crate::providers::PreviewContext;
use crate::providers::linux::transport::Script;

/// Lines that mean nothing alone, and that a file's own code is likely to have too.
const STRUCTURAL_LINES: [&str; 11] = ["fi", "done", "esac", "else", "then", "do", ";;", "{", "}", "<?php", "?>"];

fn group_by_file(call: &CapabilityCall) -> BTreeMap<String, Vec<String>> {
    let mut by_file = BTreeMap::<String, Vec<String>>::new();
    for (path, text) in arguments::get_pairs(call, "entries", ["path", "text"]) {
        by_file.entry(path).or_default().push(text);
    }
    by_file
}

fn find_started_unit<'a>(path: &'a str, texts: &[String]) -> Option<SystemdUnit<'a>> {
    SystemdUnit::from_path(path).filter(|_| texts.iter().any(|text| is_exec_start_line(text)))
}

pub fn render_preview(context: &PreviewContext) -> String {
    let of_file = |(path, texts): (String, Vec<String>)| {
        let edit = preview::render_removal(&path, &texts);
        match find_started_unit(&path, &texts) {
            Some(unit) => format!("{edit}\n{}", unit.render_preview()),
            None => edit,
        }
    };
    group_by_file(context.call).into_iter().map(of_file).collect::<Vec<_>>().join("\n")
}

pub fn prepare_removal(context: &ChangeContext) -> Result<Change> {
    let by_file = group_by_file(context.call);
    let (mut change, mut removed) = (Change::default(), 0);
    for (path, texts) in &by_file {
        let Some(mut rewrite) = FileEdit::open(context.link, path)? else { continue };
        removed += remove_lines(&mut rewrite, &BTreeSet::from_iter(texts));
        if rewrite.is_empty() {
            continue;
        }
        change.risks_access |= can_affect_login(path) && !path.contains("cron");
        let after = rewrite.render_content();
        if path.contains("/systemd/") {
            change.add_reload("reload_units");
        }
        if let Some(unit) = find_started_unit(path, texts).filter(|_| !after.lines().any(is_exec_start_line)) {
            unit.remove(context, &mut change)?;
        } else if is_empty_drop_in(path, &after) {
            change.add_routine("quarantine", [path]);
        } else {
            check_syntax(context, &rewrite, &after)?;
            change.add_rewrite(rewrite);
        }
    }
    change.outcome = match removed {
        0 => "no such line is there any more".into(),
        _ => format!("{} removed from {}", format_count(removed, "line"), format_list(by_file.keys())),
    };
    Ok(change)
}

/// Returns how many lines it cut.
fn remove_lines(rewrite: &mut FileEdit, texts: &BTreeSet<&String>) -> usize {
    let lines = rewrite.list_lines();
    let is_named = |index: &usize| texts.contains(&lines[*index].1);
    let is_distinctive = |index: &usize| !STRUCTURAL_LINES.contains(&lines[*index].1.trim());
    let named: Vec<usize> = (0..lines.len()).filter(is_named).collect();
    let mut removed_indices = Vec::new();
    for run in named.chunk_by(|a, b| a + 1 == *b) {
        // A line that closes a block and comes before all of the attacker's closes one of the file's own.
        let opens = |index: &usize| is_distinctive(index) || ["<?php", "{"].contains(&lines[*index].1.trim());
        if run.iter().any(is_distinctive) {
            removed_indices.extend(run.iter().copied().skip_while(|index| !opens(index)));
        }
    }
    let is_php = rewrite.before.contains("<?php") && !rewrite.path.contains("cron") && is_php_path(&rewrite.path);
    for run in removed_indices.chunk_by(|a, b| a + 1 == *b) {
        let (start, end) = (lines[run[0]].0.start, lines[run[run.len() - 1]].0.end);
        // What follows must stay code if it was code, or the page would show its source.
        let tag = match (is_in_php(&rewrite.before[..start]), is_in_php(&rewrite.before[..end])) {
            _ if !is_php || end == rewrite.before.len() => "",
            (false, true) => "<?php\n",
            (true, false) => "?>\n",
            _ => "",
        };
        for (position, index) in run.iter().enumerate() {
            rewrite.replace(lines[*index].0.clone(), if position == 0 { tag } else { "" });
        }
    }
    removed_indices.len()
}

fn is_php_path(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| extension.starts_with("ph") || extension == "inc")
}

fn is_in_php(text: &str) -> bool {
    text.rfind("<?") > text.rfind("?>")
}

/// A drop-in file or an `at` job with nothing left in it.
fn is_empty_drop_in(path: &str, rest: &str) -> bool {
    let directory = path.rsplit_once('/').map_or("", |(directory, _)| directory);
    let is_filler = |line: &str| line.trim().is_empty() || line.starts_with("#!") || line.contains("marcinDELIMITER");
    if directory.ends_with("/atjobs") || directory == "/var/spool/at" {
        return rest.lines().skip_while(|line| *line != "}").skip(1).all(is_filler);
    }
    let is_drop_in = directory.ends_with(".d") || directory.starts_with("/etc/cron.") || path == "/etc/ld.so.preload";
    is_drop_in && rest.lines().all(is_filler)
}

fn check_syntax(context: &ChangeContext, rewrite: &FileEdit, after: &str) -> Result<()> {
    let path = &rewrite.path;
    let is_shell = rewrite.before.lines().next().is_some_and(|line| line.starts_with("#!") && line.contains("sh"));
    let language = match () {
        _ if is_php_path(path) => "php",
        _ if path == "/etc/sudoers" || is_within(path, "/etc/sudoers.d") => "sudoers",
        _ if is_shell
            || ["rc", "profile", ".sh", "_login", "_logout"].iter().any(|extension| path.ends_with(extension)) =>
        {
            "shell"
        }
        _ => return Ok(()),
    };
    let mut script = Script::from_call("check_syntax", [language, &escape_for_printf(&rewrite.before)]);
    let output = context.link.run_checked(script.add_call("check_syntax", [language, &escape_for_printf(after)]))?;
    match output.get_parts("syntax").map(|verdict| !verdict.is_empty()).collect::<Vec<_>>()[..] {
        [true, false] => {
            refuse_call(format!("without those lines {path} would no longer be valid; restore the file instead"))
        }
        _ => Ok(()),
    }
}
