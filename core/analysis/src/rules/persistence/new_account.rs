//! A surveyed account was created, or appended to /etc/passwd, around the intrusion.
//!
//! An account that is written directly to the database leaves no log entry.
//!
//! ATT&CK: T1136.001.

use std::path::Path;

use stair_types::facts::survey::Account;

use crate::candidates::Candidate;
use crate::candidates::accounts::{find_creation_event, list_account_events};
use crate::candidates::context::ScoringContext;
use crate::data::parameters;
use crate::facts::InferencePass;
use crate::facts::accounts::{build_root_change, score_account_change};
use crate::facts::score::EvidenceScore;
use crate::findings::host_evidence::SurveyedItem;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal, Subject};

const RULE: Rule = Rule {
    id: "new-account",
    tactic: "persistence",
    technique: Some("T1136.001"),
    summary: "A surveyed account was created, or appended to /etc/passwd, around the intrusion",
    phase: Phase::Score(evaluate),
    order: 70,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    confirmed_creation_weight: f64,
    earlier_root_weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let seen = candidate.as_account()?;
    let Some(event) = find_creation_event(context, seen.item) else { return score_unlogged_account(context, seen) };
    if event.hostile {
        let evidence =
            EvidenceScore { weight: PARAMETERS.confirmed_creation_weight, is_linked: true, ..EvidenceScore::default() };
        return Some(
            Signal::new(Subject::Candidate, Claim::Score(Box::new(evidence)))
                .with_reason("was created by the attacker"),
        );
    }
    let Some(time) = event.get_first_time().filter(|time| context.predates(*time)) else {
        return Signal::from_score(score_account_change(
            context.findings,
            event,
            context.host_evidence.host,
            "was created",
        ));
    };
    let mut evidence = EvidenceScore::default();
    evidence.add(if seen.item.uid == 0 { PARAMETERS.earlier_root_weight } else { 0.0 }, "was created");
    evidence.merge(context.score_age(evidence.weight, time, true, "was created before the attacker got in"));
    Signal::from_score(evidence)
}

fn score_unlogged_account(context: &ScoringContext, seen: &SurveyedItem<Account>) -> Option<Signal> {
    let (findings, host_evidence, account) = (context.findings, context.host_evidence, seen.item);
    let database =
        host_evidence.get_surveyed_file(seen.first, "/etc/passwd").filter(|file| !context.predates(file.changed))?;
    let is_last = seen.first.survey.accounts.last().is_some_and(|last| last.name == account.name);

    let at_home = |path: &str| account.uid != 0 && Path::new(path).starts_with(&account.home) && account.home != "/";
    let has_history = list_account_events(context, account)
        .any(|event| event.get_first_time().is_some_and(|time| context.predates(time)) && !event.is_failed_login())
        || host_evidence.files.values().any(|file| {
            file.item.owner == account.name && at_home(&file.item.path) && context.predates(file.item.changed)
        });
    let may_be_new = account.in_backup.map_or(is_last, |in_backup| !in_backup);
    let appended = may_be_new && context.pass != InferencePass::Direct;
    let second_root = account.uid == 0 && (is_last || account.in_backup != Some(true));
    if has_history || !(appended || second_root) {
        return None;
    }
    let mut score =
        findings.score_timing(host_evidence.host, build_root_change(&account.name, "was added", database.changed));
    if !second_root && (!is_last || account.in_backup.is_none()) {
        score.make_inconclusive("but that is the time of /etc/passwd, and another line may be what changed");
    }

    Signal::from_score(score)
}
