//! A source fails many logins, tries several accounts or joins a distributed campaign.
//!
//! Failures at an account that the source also logs in to are typos or a stale job, and do not count.
//!
//! ATT&CK: T1110.

use foldhash::HashSet;
use itertools::Itertools;
use stair_types::format::{format_count, format_list};

use crate::facts::Facts;
use crate::facts::logins::{FailureCounts, GUESSING, find_campaigns, group_failures_by_source, has_logged_in};
use crate::findings::Findings;
use crate::graph::EventGroup;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "brute-force",
    tactic: "credential-access",
    technique: Some("T1110"),
    summary: "A source fails many logins, tries several accounts or joins a distributed campaign",
    phase: Phase::Authentication(evaluate),
    order: 2,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts) -> Vec<Signal> {
    let mut signals = Vec::new();
    let (by_source, campaigns) = (group_failures_by_source(findings), find_campaigns(findings));
    let own_accounts: HashSet<_> = findings
        .sessions
        .iter()
        .filter(|session| !session.hostile)
        .map(|session| (session.source, findings.graph[session.account].name.clone()))
        .collect();
    for (source, indices) in by_source.into_iter().sorted_by_key(|(source, _)| *source) {
        let graph = &findings.graph;
        // Failing at an account that the source also logs in to is a typo, or a job with a stale password.
        let foreign =
            |index: &usize| !own_accounts.contains(&(Some(source), graph.events[*index].get_account_name().to_owned()));
        let indices = indices.into_iter().filter(foreign).collect_vec();
        let events = indices.iter().map(|index| &graph.events[*index]);
        let failures = FailureCounts::from_events(events.clone().map(|event| (event, event.count)));
        let in_campaign =
            events.clone().any(|event| event.account.is_some_and(|account| campaigns.contains_key(&account)));
        let guessing = match (graph[source].is_internal_asset(), has_logged_in(findings, source)) {
            (true, _) => failures.accounts >= GUESSING.min_accounts,
            (false, true) => failures.exceeds_limit(GUESSING.min_known_source_failures),
            (false, false) => failures.exceeds_limit(GUESSING.min_failures) || in_campaign,
        };
        if !guessing || graph[source].is_allowlisted() {
            continue;
        }
        let names = format_list(events.map(EventGroup::get_account_name).filter(|name| !name.is_empty()).unique());
        let tried = if names.is_empty() { names } else { format!(", trying {names}") };
        let text = format!("{} failed {}{tried}", graph[source].name, format_count(failures.count, "login"));
        let rationale = graph.events[indices[0]].build_rationale(text);
        for index in indices {
            signals.push(Signal::confirm_event(index));
        }
        if has_logged_in(findings, source) {
            signals.push(Signal::attribute_attack(source, rationale));
        } else if !findings.graph[source].relay {
            signals.push(Signal::confirm(source, rationale));
        }
    }

    signals
}
