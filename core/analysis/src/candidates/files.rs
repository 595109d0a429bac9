//! The files on a host that can be an attacker's artifact.

use foldhash::HashSet;
use jiff::SignedDuration;
use stair_types::NodeClass;
use stair_types::facts::survey::{File, PackageStatus};

use super::context::{ScoringContext, existed_before, is_whole_program};
use super::{Candidate, CandidateKind, FileFacts};
use crate::data::{SCALE, parameters};
use crate::facts::files::{get_file_text, is_drop_in, is_program, is_web_script, is_world_writable};
use crate::facts::score::EvidenceScore;
use crate::facts::script_usage::ScriptUsageIndex;
use crate::facts::signatures::{extract_called_addresses, extract_paths, is_temporary, score_script};
use crate::findings::artifacts::{Artifact, ArtifactKind};
use crate::findings::host_evidence::{HostEvidence, SurveyedItem};

parameters!("file-candidates", {
    max_command_duration: SignedDuration,
});

pub fn list_file_candidates<'a>(context: &ScoringContext, host_evidence: &'a HostEvidence<'a>) -> Vec<Candidate<'a>> {
    let with_entries: HashSet<&str> = host_evidence.entries.keys().map(|(path, _)| *path).collect();
    let usage = ScriptUsageIndex::new(context.findings, host_evidence);
    let stated = context.findings.graph.list_asserted_files(host_evidence.host);
    let candidates = host_evidence.files.values().filter(|seen| {
        let file = seen.item;
        let judged_by_line = with_entries.contains(file.path.as_str()) && !is_whole_program(context, file);
        let in_question = || !is_log_or_key(file) && (can_be_artifact(context, file) || stated.contains(&file.path));
        file.packaged != PackageStatus::Intact && !judged_by_line && in_question()
    });
    candidates.map(|seen| build_candidate(context, seen, &usage)).collect()
}

/// Logs, spools, shell histories and keys change under an attacker's control too, but removing them would only do harm.
fn is_log_or_key(file: &File) -> bool {
    let path = file.path.as_str();
    ["/var/log/", "/var/spool/"].iter().any(|directory| path.starts_with(directory))
        || path.ends_with("_history")
        || file.key.is_some() && !is_temporary(path)
}

fn can_be_artifact(context: &ScoringContext, file: &File) -> bool {
    let path = file.path.as_str();
    let in_site = context.host_evidence.find_site(path).is_some();
    is_program(file)
        || path.ends_with(".so")
        || in_site && (is_web_script(file) || path.ends_with("/.htaccess") || path.ends_with("/.user.ini"))
        || is_temporary(path)
        || path.starts_with("/etc/") && is_drop_in(path)
        || context.named.get(path).is_some_and(|(weight, ..)| *weight >= SCALE.strong) && !existed_before(context, file)
        || context.get_alert_weight(NodeClass::File, path).is_some_and(|weight| weight >= SCALE.strong)
}

fn build_candidate<'a>(
    context: &ScoringContext,
    seen: &SurveyedItem<'a, File>,
    usage: &ScriptUsageIndex,
) -> Candidate<'a> {
    let (file, host_evidence) = (seen.item, context.host_evidence);
    let used = usage.get_by_path(&file.path);
    let preexisting = existed_before(context, file) || used.legitimately || file.packaged == PackageStatus::Modified;
    // In a legitimate script, only the hostile lines speak for the attacker.
    let lines: Vec<String> = if preexisting { list_injected_lines(context, file) } else { Vec::new() };
    let own_text = if preexisting { lines.join("\n") } else { get_file_text(file).to_owned() };
    let kind = match file.packaged {
        PackageStatus::Modified if lines.is_empty() && !file.path.starts_with("/etc/") => {
            ArtifactKind::Replaced { path: file.path.clone() }
        }
        _ if preexisting => {
            ArtifactKind::Tampered { path: file.path.clone(), lines, open_to_all: is_world_writable(file) }
        }
        _ => ArtifactKind::File {
            path: file.path.clone(),
            sha256: file.sha256.clone().filter(|_| file.size > 0 && file.copy_of.is_none()),
        },
    };
    let mut trace = Artifact::new(host_evidence, seen, kind, Some(file.changed), &file.owner);
    trace.calls = extract_called_addresses(&own_text);
    trace.paths = extract_paths(&own_text, host_evidence.get_home(&file.owner), None);
    trace.account = Some(file.owner.clone());
    let is_new = matches!(trace.kind, ArtifactKind::File { .. });
    let facts = FileFacts { file, is_new, signature: score_script(&own_text), text: own_text, usage: used };
    Candidate::from_file(CandidateKind::File(facts), file, trace, seen.get_citation())
}

fn list_injected_lines(context: &ScoringContext, file: &File) -> Vec<String> {
    if context.predates(file.changed) && !context.is_in_erased_period(file.changed) {
        return Vec::new();
    }
    let hostile = |line: &&str| {
        score_script(line).weight >= SCALE.fair
            || context.find_attacker_address(&extract_called_addresses(line)).is_some()
            || extract_paths(line, None, None).iter().any(|path| context.planted.contains_key(path.as_str()))
    };
    get_file_text(file).lines().filter(hostile).map(Into::into).collect()
}

/// Whether `score` links the file to the attacker, or it looks suspicious and the attacker ran it or may have written it.
pub fn is_implicated(context: &ScoringContext, facts: &FileFacts, score: &EvidenceScore) -> bool {
    let is_used = |(weight, _): &(f64, &str)| {
        // A request is logged when it ends, so a slow command wrote its files before the logged time.
        *weight >= SCALE.strong
            || facts.is_new && !context.predates(facts.file.changed + PARAMETERS.max_command_duration)
    };
    score.is_linked || score.weight >= SCALE.weak && context.named.get(&facts.file.path).is_some_and(is_used)
}
