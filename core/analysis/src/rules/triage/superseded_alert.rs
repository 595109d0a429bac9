//! A guessing or web exploit alert is explained by the host's own fetched log.
//!
//! A sensor sees packets and the host logs their outcome, so the log is judged instead of the alert.
//!
//! ATT&CK: no single technique.

use itertools::Itertools;
use stair_types::facts::{Activity, Threat};

use crate::facts::Facts;
use crate::facts::alerts::is_same_moment;
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::graph::EventGroup;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal, Subject};

const RULE: Rule = Rule {
    id: "superseded-alert",
    tactic: "triage",
    technique: None,
    summary: "A guessing or web exploit alert is explained by the host's own fetched log",
    phase: Phase::Correlation(evaluate),
    order: 1,
};
inventory::submit!(RULE);

fn evaluate(findings: &Findings, &Facts { hosts, .. }: &Facts) -> Vec<Signal> {
    let events = &findings.graph.events;
    let fetched = events.iter().filter(|event| event.is_from_host_log).filter_map(|event| Some((event.remote?, event)));
    let by_source = fetched.into_group_map();
    let answered = |alert: &EventGroup| {
        let Activity::Alert { threat, .. } = alert.observation.activity else { return false };
        let Some(same_source) = alert.remote.and_then(|source| by_source.get(&source)) else { return false };
        let on_its_host = |event: &&EventGroup| alert.host.is_none() || alert.host == event.host;
        let same_source = &same_source.iter().copied().filter(on_its_host).collect_vec();
        let on_web = HostEvidence::find_by_host(hosts, alert.host)
            .is_some_and(|host_evidence| host_evidence.serves_web(alert.observation.port));
        match threat {
            Threat::PasswordGuessing => same_source.iter().any(|event| event.is_failed_login()),
            // An attack in a request's body is not in the log, so only a source that sent none is judged by the log alone.
            Threat::Exploit if on_web => {
                let methods = same_source.iter().filter_map(|event| match &event.observation.activity {
                    Activity::Request { method, .. } if is_near(event, alert) => Some(method),
                    _ => None,
                });
                let query_explains = alert.samples.iter().any(|sample| sample.contains('?'));
                let mut methods = methods.peekable();
                let may_have_sent_body = same_source.iter().any(|event| {
                    matches!(&event.observation.activity, Activity::Request { method, .. } if method != "GET")
                        && alert.iter_times().any(|time| event.is_unsampled_at(time))
                });
                methods.peek().is_some()
                    && (query_explains
                        || !may_have_sent_body
                            && (methods.all(|method| method == "GET") || is_regular_client(same_source, alert)))
            }
            _ => false,
        }
    };
    (0..events.len())
        .filter(|index| answered(&events[*index]))
        .map(|index| Signal::new(Subject::Event(index), Claim::Superseded))
        .collect()
}

fn is_near(request: &EventGroup, alert: &EventGroup) -> bool {
    alert.iter_times().any(|time| request.iter_times().any(|sent| is_same_moment(time, sent)))
}

/// The source's latest request before the alert had no body, and showed nothing of an attack.
fn is_regular_client(same_source: &[&EventGroup], alert: &EventGroup) -> bool {
    let requests = same_source.iter().filter(|event| matches!(event.observation.activity, Activity::Request { .. }));
    let sent = requests
        .flat_map(|event| event.sightings.iter().map(move |sighted| (sighted.time, sighted.evidence_ref.line, event)));
    let last = sent.filter(|(time, ..)| *time <= alert.get_last_time()).max_by_key(|(time, line, _)| (*time, *line));
    last.is_some_and(|(.., event)| {
        matches!(&event.observation.activity, Activity::Request { method, .. } if method == "GET")
            && !event.get_parameters().is_empty()
    })
}
