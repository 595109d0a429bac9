//! Whether new evidence reopens an incident that was closed or called a false alarm.

use foldhash::HashSet;
use stair_api::Status;
use stair_config::Config;
use stair_types::facts::{Activity, Observation};

use super::keys::{Significance, classify_significance};
use stair_analysis::investigation::investigate;
use stair_state::IncidentState;

fn is_authentication(what: &Observation) -> bool {
    matches!(what.activity, Activity::Login { .. } | Activity::LoginFailed { .. })
}

/// Judges the evidence that `ledger` received after the cursor `revision`.
pub fn should_reopen(ledger: &IncidentState, revision: u64, config: &Config) -> bool {
    let new_behaviours = ledger.aggregates.iter().filter(|(_, merged)| match ledger.status_override {
        Some(Status::Closed) => merged.last_seen_cursor > revision,
        // More of what a person called a false alarm is still one.
        Some(Status::FalseAlarm) => merged.first_seen_cursor > revision,
        _ => false,
    });
    let (attempts, others): (Vec<&Observation>, Vec<_>) =
        new_behaviours.map(|((what, _), _)| &**what).partition(|what| is_authentication(what));
    others.into_iter().any(|what| classify_significance(what) == Significance::Notable)
        || !attempts.is_empty() && has_suspect_attempt(ledger, &attempts, config)
}

/// A login or a failed one is no alert by itself, so the investigation decides.
fn has_suspect_attempt(ledger: &IncidentState, attempts: &[&Observation], config: &Config) -> bool {
    let (mut logins, mut failure_sources) = (HashSet::default(), HashSet::default());
    for what in attempts {
        match what.activity {
            Activity::Login { .. } => logins.insert((&what.remote, &what.account)),
            _ => failure_sources.insert(&what.remote),
        };
    }
    let findings = investigate(ledger, config);
    let event_groups = &findings.graph.events;
    let suspect_sessions = findings.sessions.iter().filter(|session| !session.is_legitimate());
    let mut suspect_logins = suspect_sessions.map(|session| &event_groups[session.event_index].observation);
    suspect_logins.any(|what| logins.contains(&(&what.remote, &what.account)) || failure_sources.contains(&what.remote))
        || event_groups
            .iter()
            .any(|event_group| event_group.hostile && failure_sources.contains(&event_group.observation.remote))
}
