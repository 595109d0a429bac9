//! A password login follows repeated failures.
//!
//! Enough failures make the session malicious. Fewer, or failures by other sources, make it doubtful.
//!
//! ATT&CK: T1110.

use foldhash::HashSet;
use itertools::Itertools;
use jiff::SignedDuration;
use stair_state::CitedSighting;
use stair_types::facts::LoginMethod;
use stair_types::format::format_count;

use crate::data::parameters;
use crate::facts::Facts;
use crate::facts::logins::{FailureCounts, GUESSING, find_campaigns, group_failures_by_source};
use crate::findings::Findings;
use crate::graph::{EventGroup, NodeIndex};
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal, Subject};

const RULE: Rule = Rule {
    id: "guessed-login",
    tactic: "credential-access",
    technique: Some("T1110"),
    summary: "A password login follows repeated failures",
    phase: Phase::Authentication(evaluate),
    order: 1,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    window: SignedDuration,
});

fn evaluate(findings: &Findings, _: &Facts) -> Vec<Signal> {
    let mut signals = Vec::new();
    let (by_source, campaigns) = (group_failures_by_source(findings), find_campaigns(findings));
    let mut known_logins = HashSet::default();
    let mut guessed = HashSet::default();
    let graph = &findings.graph;
    for (index, session) in findings.sessions.iter().enumerate() {
        let is_vouched_for =
            |source: &NodeIndex| [*source, session.account].iter().any(|it| graph[*it].is_asserted_benign());
        let Some(source) = session.source.filter(|source| !is_vouched_for(source)) else { continue };
        let (account, name) = (session.account, &graph[session.account].name);
        let owns_account = known_logins.contains(&(source, Some(name.clone())));
        let known =
            known_logins.contains(&(source, None)) || graph[source].trusted || graph[source].is_internal_asset();
        if guessed.contains(&(source, account)) {
            signals.push(Signal::new(Subject::Session(index), Claim::RepeatedLogin));
            continue;
        } else if session.method == LoginMethod::Key {
            known_logins.extend([(source, Some(name.clone())), (source, None)]);
            continue;
        }
        // A source that we know is judged by its failures at this account, since others may share its address.
        let events = by_source.get(&source).into_iter().flatten().map(|index| &graph.events[*index]);
        let before = events.map(|event| (event, count_failures_before(event, &session.sighted))).collect_vec();
        let here =
            FailureCounts::from_events(before.iter().copied().filter(|(event, _)| event.get_account_name() == name));
        let at_account = before.iter().filter(|(event, _)| !known || event.get_account_name() == name);
        let possible_count: u64 =
            at_account.map(|(event, count)| count + count_unsampled_failures(event, &session.sighted)).sum();
        let all = FailureCounts::from_events(before);
        let campaign_failures = || -> u64 {
            let events = campaigns.get(&account).into_iter().flatten();
            events.map(|index| count_failures_before(&graph.events[*index], &session.sighted)).sum()
        };
        let was_guessed = match (owns_account, known) {
            (true, _) => here.count >= GUESSING.min_known_source_failures && all.accounts >= GUESSING.min_accounts,
            (false, true) => {
                here.count >= GUESSING.min_known_source_failures
                    || (here.count > 0 && all.accounts >= GUESSING.min_accounts)
            }
            (false, false) => all.exceeds_limit(GUESSING.min_failures),
        };
        let from = &graph[source].name;
        if was_guessed {
            let text = format!("{from} logged in as {name} after {}", format_count(all.count, "failed attempt"));
            guessed.insert((source, account));
            signals.push(Signal::confirm_session(index, text));
        } else if here.count >= if owns_account { GUESSING.min_known_source_failures } else { GUESSING.min_failures } {
            signals.push(Signal::suspect_session(
                index,
                format!("{from} logged in as {name} after {}", format_count(here.count, "failed attempt")),
            ));
        } else if !owns_account && possible_count >= GUESSING.min_failures {
            signals.push(Signal::suspect_session(
                index,
                format!("{from} logged in as {name} during a long run of its own failed attempts"),
            ));
        } else if !known && campaign_failures() >= GUESSING.min_failures {
            signals.push(Signal::suspect_session(
                index,
                format!("{from} first logged in as {name} while many addresses were guessing that password"),
            ));
        } else {
            known_logins.extend([(source, Some(name.clone())), (source, None)]);
        }
    }

    signals
}

/// How many of an event's failures led up to a login. Only the first and last of a long run are kept with their times.
fn count_failures_before(event: &EventGroup, login: &CitedSighting) -> u64 {
    let recent = |sighted: &&CitedSighting| {
        let stale = sighted
            .time
            .zip(login.time)
            .is_some_and(|(failed, login)| login.duration_since(failed) > PARAMETERS.window);
        !stale && !login.is_before(sighted)
    };
    let seen = event.sightings.iter().filter(recent).count();
    let unseen = event.count.saturating_sub(event.sightings.len() as u64);
    seen as u64 + if seen >= event.sightings.len().min(8) { unseen } else { 0 }
}

/// The most failures of `event` that can have led up to `login` at times that were not stored.
fn count_unsampled_failures(event: &EventGroup, login: &CitedSighting) -> u64 {
    let overlaps = event.unsampled_interval.as_ref().zip(login.time).is_some_and(|(interval, time)| {
        *interval.start() <= time && time.duration_since(*interval.end()) <= PARAMETERS.window
    });
    if overlaps { event.count.saturating_sub(event.sightings.len() as u64) } else { 0 }
}
