//! A file of entries changed during the intrusion.
//!
//! Its ctime does not say which line changed. Lines that only their position distinguishes stay inconclusive.
//!
//! ATT&CK: T1053.003.

use itertools::Itertools;
use stair_types::NodeClass;
use stair_types::facts::survey::File;

use crate::candidates::ScoredCandidate;
use crate::candidates::context::ScoringContext;
use crate::data::{SCALE, parameters};
use crate::facts::InferencePass;
use crate::facts::score::EvidenceScore;
use crate::facts::temporal_attribution::HostChange;
use crate::findings::access_window::get_latest_instant;
use crate::rules::{Phase, Rule};
use crate::signal::{Signal, Subject};

const RULE: Rule = Rule {
    id: "entry-timing",
    tactic: "persistence",
    technique: Some("T1053.003"),
    summary: "A file of entries changed during the intrusion",
    phase: Phase::EntryFile(evaluate),
    order: 1,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    max_named_file_weight: f64,
    unused_key_weight: f64,
    changed_file_weight: f64,
});

fn evaluate(context: &ScoringContext, file: &File, lines: &[ScoredCandidate]) -> Vec<Signal> {
    let open = lines.iter().positions(|line| line.score.cleared.is_none() && !line.score.predates_entry).collect_vec();
    if open.is_empty() {
        return Vec::new();
    }
    let timing = context.findings.score_timing(context.host_evidence.host, HostChange::from_file(file, "was added"));
    let chosen = list_likely_new_lines(context, file, lines, &open);
    let is_decisive = context.pass != InferencePass::Direct && timing.get_total_weight() > SCALE.slight;
    let undecided = if is_decisive { list_undecided_lines(context, file, lines, &open, &chosen) } else { Vec::new() };
    let has_keys = open.iter().any(|index| lines[*index].candidate.class == NodeClass::SshKey);
    let account_in_question = has_keys
        && context.findings.sessions.iter().any(|session| {
            !session.is_legitimate()
                && session.host == Some(context.host_evidence.host)
                && context.findings.graph[session.account].name == file.owner
        });
    let mut signals = Vec::new();
    for index in open {
        let is_last_line = index == lines.len() - 1;
        let line = &lines[index];
        let mut change = EvidenceScore::default();
        let is_key = line.candidate.class == NodeClass::SshKey;
        let is_undecided = undecided.contains(&index);
        if is_undecided || chosen.contains(&index) && (timing.weight >= 0.0 || is_last_line) {
            change = timing.clone();
            if let Some((weight, how)) = context.named.get(&file.path).filter(|_| timing.weight >= SCALE.fair) {
                change.add_linked(weight.min(PARAMETERS.max_named_file_weight), format!("is in a file that {how}"));
            }
            if is_key && timing.weight > SCALE.slight && (account_in_question || timing.weight > SCALE.fair) {
                change.add(PARAMETERS.unused_key_weight, "has never been used legitimately");
            }
            if is_undecided {
                change.make_inconclusive(format!(
                    "but that is the time of {}, and another line may be what changed",
                    file.path
                ));
            }
        } else if timing.weight <= SCALE.slight && is_key && account_in_question {
            change.add(
                PARAMETERS.unused_key_weight,
                format!("has never been used legitimately, and {} changed after the attacker got in", file.path),
            );
        } else if chosen.is_empty() && timing.weight >= SCALE.fair && line.score.weight >= 0.0 {
            change.add(
                PARAMETERS.changed_file_weight,
                format!("is in {}, which changed during the intrusion", file.path),
            );
        } else if line.score.weight >= SCALE.strong && context.entry_time.is_some() {
            change.add_linked(0.0, format!("is in {}, which changed after the attacker got in", file.path));
        }
        signals.extend(Signal::from_score(change).map(|signal| Signal { subject: Subject::Entry(index), ..signal }));
    }
    signals
}

/// The lines that the file's last change may have added, and that only their position tells from the `chosen` ones.
fn list_undecided_lines(
    context: &ScoringContext,
    file: &File,
    lines: &[ScoredCandidate],
    open: &[usize],
    chosen: &[usize],
) -> Vec<usize> {
    let get_weight = |index: usize| lines[index].score.weight;
    let is_candidate = |index: &usize| {
        let line = &lines[*index];
        let is_established =
            line.candidate.trace.get_planted_key().is_some_and(|key| context.findings.established_keys.contains(key));
        (0.0..SCALE.strong).contains(&get_weight(*index))
            && !is_established
            && !is_default_sudo_rule(line)
            && !was_used_before_change(context, file, line)
            && !is_explained_by_metadata_change(context, file, line)
    };
    let candidates = open.iter().copied().filter(is_candidate).collect_vec();
    let has_alternative = |index: usize| {
        get_weight(index) < SCALE.fair
            && candidates.iter().any(|other| *other != index && get_weight(*other) >= get_weight(index))
    };
    let is_change_explained = chosen.iter().any(|index| !has_alternative(*index));
    // Beside the attacker's key there may be a second one. A file that is older than the intrusion held one key before.
    let is_original_key = |index: usize| {
        candidates.len() == 1
            && file.born.is_none_or(|born| context.predates(born))
            && chosen.iter().all(|other| *other > index)
    };
    let is_undecided = |index: &usize| {
        if chosen.contains(index) {
            return has_alternative(*index);
        }
        let may_be_second_key = lines[*index].candidate.class == NodeClass::SshKey && !is_original_key(*index);
        candidates.contains(index) && (!is_change_explained || may_be_second_key)
    };
    open.iter().copied().filter(is_undecided).collect()
}

/// Distributions ship these rules for root and the administrators' groups, so they are never the line that was added.
fn is_default_sudo_rule(line: &ScoredCandidate) -> bool {
    let words = line.candidate.name.split_whitespace().collect_vec();
    line.candidate.class == NodeClass::SudoRule
        && matches!(words[..], ["root" | "%sudo" | "%wheel" | "%admin", "ALL=(ALL)" | "ALL=(ALL:ALL)", "ALL"])
}

/// A key that worked before the file's last change is not that change.
fn was_used_before_change(context: &ScoringContext, file: &File, line: &ScoredCandidate) -> bool {
    line.candidate.trace.get_planted_key().is_some_and(|key| {
        context.findings.get_sessions_with_key(key).any(|session| {
            session.host == Some(context.host_evidence.host)
                && session.sighted.time.is_some_and(|time| get_latest_instant(time) < file.changed)
        })
    })
}

/// An old modification time is either forged or shows that only the owner or mode changed. For a plain start-up line it
/// is taken to be the latter.
fn is_explained_by_metadata_change(context: &ScoringContext, file: &File, line: &ScoredCandidate) -> bool {
    context.predates(file.modified) && line.score.weight <= 0.0 && line.candidate.class == NodeClass::StartupEntry
}

/// Which of the lines that are still `open`, that is not cleared, the file's last change most likely added.
fn list_likely_new_lines(
    context: &ScoringContext,
    file: &File,
    lines: &[ScoredCandidate],
    open: &[usize],
) -> Vec<usize> {
    let own_weight = |index: &usize| lines[*index].score.weight;
    let conclusive = open.iter().copied().filter(|index| own_weight(index) >= SCALE.strong).collect_vec();
    let suspicious = open.iter().copied().filter(|index| own_weight(index) >= SCALE.fair).collect_vec();
    let plausible = open.iter().copied().filter(|index| own_weight(index) >= 0.0).collect_vec();
    let last = plausible.last().copied().filter(|last| *last == lines.len() - 1 || plausible.len() == 1);
    let last = last.filter(|last| !is_explained_by_metadata_change(context, file, &lines[*last]));
    let worked_before = |index: &usize| was_used_before_change(context, file, &lines[*index]);
    match (conclusive.iter().find(|index| !worked_before(index)), last) {
        _ if context.pass == InferencePass::Direct => conclusive.clone(),
        // Lines are nearly always appended, so an odd one that follows the attacker's is no older than theirs.
        (Some(first), _) => plausible
            .iter()
            .copied()
            .filter(|index| conclusive.contains(index) || index > first && own_weight(index) > 0.0)
            .collect(),
        (None, Some(last)) if suspicious == conclusive || suspicious.contains(&last) || own_weight(&last) > 0.0 => {
            conclusive.iter().copied().chain([last]).collect()
        }
        (None, _) => suspicious,
    }
}
