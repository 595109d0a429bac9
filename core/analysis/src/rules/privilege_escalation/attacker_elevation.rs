//! An account runs sudo or su inside the attacker's access window.
//!
//! The command is the attacker's, and extends the window to the target account.
//!
//! ATT&CK: T1548.003.

use stair_types::facts::Activity;

use crate::facts::Facts;
use crate::findings::Findings;
use crate::findings::access_window::{AccessLevel, AccessWindow, CLOCK_TOLERANCE, get_latest_instant};
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal, Subject};

const RULE: Rule = Rule {
    id: "attacker-elevation",
    tactic: "privilege-escalation",
    technique: Some("T1548.003"),
    summary: "An account runs sudo or su inside the attacker's access window",
    phase: Phase::Elevation(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts, index: usize) -> Vec<Signal> {
    let event = &findings.graph.events[index];
    let (Activity::Elevated { to, allowed, .. }, Some(host)) = (&event.observation.activity, event.host) else {
        return Vec::new();
    };
    let mut gained = Vec::new();
    for time in event.iter_times() {
        let as_account = |window: &&AccessWindow| {
            window.level != AccessLevel::PostCompromise
                && window.account.as_deref() == Some(event.get_account_name())
                && (window.covers(time) || window.covers(get_latest_instant(time)))
        };
        let overlapping = findings.windows.find_overlapping(host, time..=get_latest_instant(time));
        let Some(window) = overlapping.into_iter().filter(as_account).max_by_key(|window| window.level) else {
            continue;
        };
        let shared = findings.has_legitimate_session(host, event.account, time)
            || findings.find_unsampled_user(host, time, event.get_account_name()) == Some(event.get_account_name());
        let level = if shared { AccessLevel::Doubtful } else { window.level };
        let from = window.from.max(time - CLOCK_TOLERANCE);
        gained.push(AccessWindow { account: Some(to.clone()), from, level, ..window.clone() });
    }

    let mut signals = Vec::new();

    if gained.iter().any(|window| window.level != AccessLevel::Doubtful) {
        signals.push(Signal::confirm_event(index));
    }
    if *allowed && !gained.is_empty() {
        signals.push(Signal::new(Subject::Event(index), Claim::AccessWindows(gained)));
    }
    signals
}
