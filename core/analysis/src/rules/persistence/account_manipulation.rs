//! A logged account creation, promotion or password change falls in an access window.
//!
//! It needs no survey. Inconclusive timing becomes a coverage gap.
//!
//! ATT&CK: T1098.

use stair_types::facts::Activity;
use stair_types::facts::survey::ADMINISTRATOR_GROUPS;

use crate::data::SCALE;
use crate::facts::accounts::score_account_change;
use crate::facts::{Facts, InferencePass};
use crate::findings::Findings;
use crate::findings::artifacts::{Artifact, ArtifactKind};
use crate::findings::host_evidence::HostEvidence;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal};

const RULE: Rule = Rule {
    id: "account-manipulation",
    tactic: "persistence",
    technique: Some("T1098"),
    summary: "A logged account creation, promotion or password change falls in an access window",
    phase: Phase::AccountChange(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, &Facts { hosts, pass, .. }: &Facts, index: usize) -> Vec<Signal> {
    let mut signals = Vec::new();
    let event = &findings.graph.events[index];
    let (verb, kind) = match &event.observation.activity {
        Activity::AccountCreated { .. } => ("was created", Some(ArtifactKind::Account)),
        Activity::AddedToGroup { group } if ADMINISTRATOR_GROUPS.contains(&group.as_str()) => {
            ("was made an administrator", Some(ArtifactKind::Privilege))
        }
        Activity::PasswordChanged => ("got a new password", None),
        _ => return signals,
    };
    let (Some(host), Some(account)) = (event.host, event.account) else { return signals };
    if event.hostile || findings.list_host_windows(host).next().is_none() {
        return signals;
    }
    let score = score_account_change(findings, event, host, verb);
    let is_undecided =
        score.inconclusive_weight > 0.0 && (SCALE.suspected..SCALE.confirmed).contains(&score.get_probability());
    let verdict = findings.graph[account].asserted_hostile;
    // A new account that a survey lists is scored by `new-account`.
    let is_surveyed = kind == Some(ArtifactKind::Account) && HostEvidence::find_by_host(hosts, Some(host)).is_some();
    if is_undecided && verdict.is_none() && !is_surveyed && pass == InferencePass::Last {
        let (name, host_name) = (event.get_account_name(), findings.graph[host].get_label());
        let text = format!("On {host_name}, {name} {verb}, and the timing does not show whether by the attacker.");
        signals.push(Signal::report_gap(Some(host), text));
    }
    let is_hostile = score.get_probability() >= SCALE.confirmed || is_undecided && verdict == Some(true);
    if !is_hostile || verdict == Some(false) {
        return signals;
    }
    let rationale = event.build_rationale(format!("{} {}", event.get_account_name(), score.reasons.join("; ")));
    let time = event.get_first_time();
    signals.push(Signal::confirm_event(index));
    signals.push(Signal::confirm(account, rationale));
    let Some(kind) = kind else {
        signals.push(Signal::new(account, Claim::PasswordCompromised));
        return signals;
    };
    let trace = Artifact::from_log(host, kind, time, "root");
    if trace.kind == ArtifactKind::Account {
        signals.push(Signal::link(score.actor.unwrap_or(host), account, "created", Some("T1136.001")));
    }
    if trace.kind == ArtifactKind::Account || !findings.artifacts.contains_key(&account) {
        signals.push(Signal::new(account, Claim::Artifact(Box::new(trace))));
    }

    signals
}
