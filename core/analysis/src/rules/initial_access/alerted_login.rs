//! An alert names the source, account and time of a login.
//!
//! A high-severity alert is conclusive for a new source. For a source with earlier logins the session is doubtful.
//!
//! ATT&CK: T1078.

use foldhash::HashMap;
use itertools::Itertools;
use stair_types::Severity;
use stair_types::facts::{Activity, Threat};

use crate::facts::Facts;
use crate::facts::alerts::is_same_moment;
use crate::findings::Findings;
use crate::findings::sessions::Session;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "alerted-login",
    tactic: "initial-access",
    technique: Some("T1078"),
    summary: "An alert names the source, account and time of a login",
    phase: Phase::Authentication(evaluate),
    order: 3,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, _: &Facts) -> Vec<Signal> {
    let mut signals = Vec::new();
    let mut alerted = Vec::new();
    for alert in findings
        .graph
        .events
        .iter()
        .filter(|event| event.is_suspicious() && event.account.is_some() && event.remote.is_some())
    {
        if !matches!(alert.observation.activity, Activity::Alert { threat, .. } if threat != Threat::PasswordGuessing) {
            continue;
        }
        let named = findings.session_index.get_indices_from(alert.remote).iter().copied().filter(|index| {
            let session = &findings.sessions[*index];
            let is_alerted =
                |time| alert.is_unsampled_at(time) || alert.iter_times().any(|at| is_same_moment(at, time));
            Some(session.account) == alert.account && session.sighted.time.is_some_and(is_alerted)
        });
        alerted.extend(named.map(|index| (index, alert.observation.severity, alert.format_label())));
    }
    // By source, the first session of each event: if any session shows a past, one of these does.
    let mut first_sessions = HashMap::<_, Vec<Session>>::default();
    for (index, severity, title) in alerted {
        let (graph, session) = (&findings.graph, &findings.sessions[index]);
        let get_first = || findings.get_sessions_from(session.source).unique_by(|other| other.event_index);
        let firsts = first_sessions.entry(session.source).or_insert_with(|| get_first().cloned().collect_vec());
        let has_history = firsts.iter().any(|other| other.precedes(session) && !other.is_prelude_to(session));
        let text =
            format!("{} logged in as {}: {title}", graph.get_source_name(session.source), graph[session.account].name);
        if severity >= Severity::High && !has_history && !session.source.is_some_and(|source| graph[source].trusted) {
            signals.push(Signal::confirm_session(index, text));
        } else if !session.hostile {
            signals.push(Signal::suspect_session(index, text));
        }
    }

    signals
}
