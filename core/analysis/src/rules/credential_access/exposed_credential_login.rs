//! A credential that the attacker holds is used from a new address.
//!
//! The session is doubtful until its activity decides it.
//!
//! ATT&CK: T1078.

use foldhash::HashSet;
use stair_types::facts::Activity;

use crate::facts::Facts;
use crate::findings::Findings;
use crate::graph::EventGroup;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "exposed-credential-login",
    tactic: "credential-access",
    technique: Some("T1078"),
    summary: "A credential that the attacker holds is used from a new address",
    phase: Phase::Credential(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts) -> Vec<Signal> {
    let mut signals = Vec::new();
    let graph = &findings.graph;
    let is_login =
        |event: &EventGroup| event.is_failed_login() || matches!(event.observation.activity, Activity::Login { .. });
    let attacks =
        graph.events.iter().filter(|event| event.hostile && !is_login(event)).filter_map(EventGroup::get_first_time);
    let break_ins =
        findings.sessions.iter().filter(|session| session.hostile).filter_map(|session| session.sighted.time);
    let first_leak = attacks.chain(break_ins).min();
    let (mut earlier_logins, mut compromised) = (HashSet::default(), HashSet::default());
    for (index, session) in findings.sessions.iter().enumerate() {
        let Some(source) = session.source.map(|source| &graph[source]) else { continue };
        let name = &graph[session.account].name;
        // People reuse a password on every host that has their account.
        let credential = session.key.as_ref().unwrap_or(name).clone();
        let leaked = match &session.key {
            Some(key) => findings.exposed.keys.contains_key(key),
            None => session.host.is_some_and(|host| findings.exposed.passwords.contains_key(&(host, name.clone()))),
        };
        let held =
            compromised.contains(&credential) || leaked && first_leak.is_some() && session.sighted.time >= first_leak;
        if session.hostile {
            compromised.insert(credential);
        } else if held && !source.is_allowlisted() && !earlier_logins.contains(&(session.source, name)) {
            signals.push(Signal::suspect_session(
                index,
                format!("{} first logged in as {name} with a credential that the attacker held", source.name),
            ));
        } else if session.suspicion.is_none() {
            earlier_logins.insert((session.source, name));
        }
    }

    signals
}
