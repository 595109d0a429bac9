//! A login comes from a compromised host while the attacker is active there.
//!
//! A habitual login counts only while the attacker ran commands. With an unknown time zone it is doubtful.
//!
//! ATT&CK: T1021.004.

use crate::facts::logins::SessionFacts;
use crate::findings::Findings;
use crate::findings::access_window::AccessWindow;
use crate::rules::common::attribute_login;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal, Subject};

const RULE: Rule = Rule {
    id: "lateral-login",
    tactic: "lateral-movement",
    technique: Some("T1021.004"),
    summary: "A login comes from a compromised host while the attacker is active there",
    phase: Phase::Session(evaluate),
    order: 3,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, facts: &SessionFacts) -> Option<Signal> {
    let (graph, session) = (&findings.graph, &findings.sessions[facts.index]);
    let source = session.source.filter(|source| graph[*source].is_internal_asset() && Some(*source) != session.host)?;
    let window = findings.find_window_at(source, session.sighted.time?);
    if facts.is_habitual && !window.is_some_and(AccessWindow::ran_commands) {
        return None;
    }
    if !findings.is_lateral_in_some_zone(session) {
        return window.map(|_| attribute_login(findings, facts.index, " while the attacker was active there"));
    }
    let verdicts = session.host.into_iter().chain([session.account]).filter_map(|node| graph[node].asserted_hostile);

    if let Some(is_hostile) = verdicts.min() {
        return is_hostile.then(|| attribute_login(findings, facts.index, ", which a responder stated to be hostile"));
    }
    let doubt = format!(
        "{} logged in to {} as {}, perhaps while the attacker was active there: \
         the time zone is unknown",
        graph.get_source_name(session.source),
        graph.get_host_name(session.host),
        graph[session.account].name
    );

    Some(Signal::new(Subject::Session(facts.index), Claim::UndecidedLateralLogin).with_reason(doubt))
}
