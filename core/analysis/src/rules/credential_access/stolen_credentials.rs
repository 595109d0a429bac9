//! An alert reports stolen credentials, or a compromised Windows account.
//!
//! Recent logins from the alert's source are malicious, or doubtful if the source used the account long before.
//!
//! ATT&CK: T1078.

use jiff::SignedDuration;
use stair_types::facts::{Platform, Threat};

use crate::data::parameters;
use crate::facts::alerts::Alert;
use crate::findings::Findings;
use crate::graph::NodeIndex;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal};

const RULE: Rule = Rule {
    id: "stolen-credentials",
    tactic: "credential-access",
    technique: Some("T1078"),
    summary: "An alert reports stolen credentials, or a compromised Windows account",
    phase: Phase::Alert(evaluate),
    order: 5,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    min_history_age: SignedDuration,
});

fn evaluate(findings: &Findings, alert: &Alert) -> Vec<Signal> {
    let Some(account) = alert.account.filter(|_| alert.get_target(&findings.graph).is_some()) else {
        return Vec::new();
    };
    let mut signals =
        if alert.threat == Threat::StolenCredentials { evaluate_logins(findings, alert, account) } else { Vec::new() };
    // On Windows, whatever runs as an account can use its credentials elsewhere.
    let is_compromised =
        alert.platform == Platform::Windows || alert.threat == Threat::StolenCredentials && alert.remote.is_some();
    if alert.is_conclusive_for_target() && !alert.is_surveyed && is_compromised {
        signals.push(Signal::confirm(account, alert.rationale.clone()));
        signals.extend(alert.host.map(|_| Signal::new(account, Claim::PasswordCompromised)));
    }

    signals
}

fn evaluate_logins(findings: &Findings, alert: &Alert, account: NodeIndex) -> Vec<Signal> {
    let mut signals = Vec::new();
    let from_source = findings.session_index.get_indices_from(alert.remote).iter().copied();
    let used = from_source.filter(|index| findings.sessions[*index].account == account);
    let (past, recent): (Vec<_>, Vec<_>) = used.partition(|index| {
        let times = findings.sessions[*index].sighted.time.zip(alert.first);
        times.is_some_and(|(login, alerted)| alerted.duration_since(login) > PARAMETERS.min_history_age)
    });
    for index in recent {
        if past.is_empty() {
            signals.push(Signal::confirm_session(index, alert.rationale.text.clone()));
        } else {
            signals.push(Signal::suspect_session(index, alert.rationale.text.clone()));
        }
    }

    signals
}
