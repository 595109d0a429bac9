//! The web server ran a script that the attacker put in a directory.
//!
//! Script execution there must be disabled.
//!
//! ATT&CK: T1505.003.

use std::path::Path;

use itertools::Itertools;

use crate::data::parameters;
use crate::facts::Facts;
use crate::facts::files::is_web_script;
use crate::facts::script_usage::ScriptUsageIndex;
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::findings::misconfiguration::UploadDirectory;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal};

const RULE: Rule = Rule {
    id: "upload-directory",
    tactic: "initial-access",
    technique: Some("T1505.003"),
    summary: "The web server ran a script that the attacker put in a directory",
    phase: Phase::Conclusion(evaluate),
    order: 8,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    max_exempt_scripts: usize,
});

fn evaluate(findings: &Findings, &Facts { hosts, .. }: &Facts) -> Vec<Signal> {
    hosts.iter().flat_map(|host_evidence| evaluate_host(findings, host_evidence)).collect()
}

fn evaluate_host(findings: &Findings, host_evidence: &HostEvidence) -> Vec<Signal> {
    let planted = findings.list_planted_files(host_evidence);
    let scripts = host_evidence
        .files
        .values()
        .map(|seen| seen.item)
        .filter(|file| is_web_script(file) && host_evidence.find_site(&file.path).is_some());
    let legitimate = scripts
        .filter(|file| planted.iter().all(|(_, attacker_owned)| attacker_owned.path != file.path))
        .map(|file| file.path.as_str())
        .unique()
        .collect_vec();
    let under = |directory: &Path| {
        legitimate
            .iter()
            .filter(|path| Path::new(path).starts_with(directory))
            .map(|path| path.to_string())
            .collect_vec()
    };
    let usage = ScriptUsageIndex::new(findings, host_evidence);
    let mut signals = Vec::new();
    for (script, file) in &planted {
        let Some(site) = host_evidence
            .find_site(&file.path)
            .filter(|site| site.accounts.contains(&file.owner) && is_web_script(file))
        else {
            continue;
        };
        let root = Path::new(site.root.as_deref().unwrap_or_default());
        let mut directories =
            Path::new(&file.path).ancestors().skip(1).take_while(|directory| directory.starts_with(root));
        let Some(own) = directories.next() else { continue };
        let directory = directories
            .take_while(|directory| *directory != root && under(directory).len() == under(own).len())
            .last()
            .unwrap_or(own);
        let legitimate_scripts = under(directory);
        // A copy that the attacker put among the application's own scripts shows no second initial access.
        let is_access_vector = usage.get_by_path(&file.path).uploader.is_some()
            || legitimate_scripts.is_empty()
            || planted.len() == 1 && directory != root;
        if is_access_vector && legitimate_scripts.len() <= PARAMETERS.max_exempt_scripts {
            let reason = format!("The web server runs scripts that are uploaded to {}", directory.display());
            let uploads = UploadDirectory {
                script: *script,
                host: host_evidence.host,
                path: directory.display().to_string(),
                legitimate_scripts,
            };
            signals.push(Signal::new(*script, Claim::UploadDirectory(Box::new(uploads))).with_reason(reason));
        } else if is_access_vector {
            signals.push(Signal::recommend(format!(
                "The web server can write scripts into {}. Take that right away.",
                directory.display()
            )));
            let text = format!(
                "On {}, uploads to {} still run, since it holds more than {} legitimate scripts.",
                findings.graph[host_evidence.host].name,
                directory.display(),
                PARAMETERS.max_exempt_scripts
            );
            signals.push(Signal::report_gap(Some(host_evidence.host), text));
        }
    }

    signals
}
