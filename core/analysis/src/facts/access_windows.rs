//! Derives the access windows from sessions, requests, alerts and artifacts.

use jiff::SignedDuration;
use stair_types::facts::{Activity, Threat};

use super::script_usage::list_request_windows;
use crate::data::parameters;
use crate::findings::Findings;
use crate::findings::access_window::{AccessLevel, AccessWindow};
use crate::findings::artifacts::ArtifactKind;
use crate::findings::host_evidence::HostEvidence;

parameters!("access-windows", {
    max_session_duration: SignedDuration,
    alert_tolerance: SignedDuration,
});

pub fn list_access_windows(findings: &Findings, hosts: &[HostEvidence]) -> Vec<AccessWindow> {
    let graph = &findings.graph;
    let mut windows = Vec::new();
    for session in findings.sessions.iter().filter(|session| !session.is_legitimate()) {
        let (Some(host), Some((from, to))) = (session.host, session.get_span(PARAMETERS.max_session_duration)) else {
            continue;
        };
        let host_evidence = HostEvidence::find_by_host(hosts, Some(host));
        let ended = session.sighted.until.is_some();
        // Whatever the log says, a session that the first survey did not find had ended by then.
        let to = host_evidence
            .filter(|_| !ended && session.open_at.is_none())
            .and_then(HostEvidence::get_first_socket_listing_time)
            .filter(|listed| *listed >= from)
            .map_or(to, |listed| to.min(listed));
        let level = match (session.hostile, ended) {
            (false, _) => AccessLevel::Doubtful,
            (true, true) => AccessLevel::Session,
            (true, false) => AccessLevel::OpenSession,
        };
        let name = &graph[session.account].name;
        let account =
            if host_evidence.is_some_and(|host_evidence| host_evidence.is_superuser(name)) { "root" } else { name };
        windows.push(AccessWindow { host, account: Some(account.into()), from, to, level, through: session.account });
    }
    for host_evidence in hosts {
        windows.extend(list_request_windows(findings, host_evidence));
        windows.extend(list_alert_windows(findings, host_evidence));
    }
    for (node, trace) in findings.list_confirmed_artifacts() {
        let runs = matches!(trace.kind, ArtifactKind::Process { .. } | ArtifactKind::Tampered { .. }) || trace.is_job();
        if let (true, Some(from), Some(to)) = (runs, trace.time, trace.seen_at) {
            let (account, level) = (trace.account.clone(), AccessLevel::PostCompromise);
            windows.push(AccessWindow { host: trace.host, account, from, to, level, through: node });
        }
    }
    merge_windows(windows)
}

fn list_alert_windows<'a>(
    findings: &'a Findings,
    host_evidence: &'a HostEvidence,
) -> impl Iterator<Item = AccessWindow> + 'a {
    findings.list_malicious_events(host_evidence.host).flat_map(move |event| {
        let level = match event.observation.activity {
            Activity::Alert { threat: Threat::Scan | Threat::PasswordGuessing | Threat::DenialOfService, .. } => None,
            // The web server's own log times an attack on it better than an alert does.
            Activity::Alert { threat: Threat::Exploit | Threat::WebShell, .. }
                if host_evidence.serves_web(event.observation.port) =>
            {
                None
            }
            Activity::Alert { threat: Threat::Exploit, .. } => Some(AccessLevel::Attack),
            Activity::Alert { .. } => Some(AccessLevel::PostCompromise),
            _ => None,
        };
        let listener = event
            .observation
            .port
            .filter(|_| level == Some(AccessLevel::Attack))
            .and_then(|port| host_evidence.find_listener(port));
        let account = listener.map(|process| process.account.clone()).or(event.observation.account.clone());
        event.iter_times().filter_map(move |time| {
            let exact = listener.is_some() && time.subsec_nanosecond() != 0;
            Some(AccessWindow {
                host: host_evidence.host,
                account: account.clone(),
                from: time - if exact { SignedDuration::from_secs(1) } else { PARAMETERS.alert_tolerance },
                to: time + PARAMETERS.alert_tolerance,
                level: level?,
                through: event.remote.unwrap_or(host_evidence.host),
            })
        })
    })
}

/// Joins overlapping spans, so that a storm of requests is a few access windows.
fn merge_windows(mut windows: Vec<AccessWindow>) -> Vec<AccessWindow> {
    windows.sort_by(|a, b| (a.host, a.level, &a.account, a.from).cmp(&(b.host, b.level, &b.account, b.from)));
    windows.dedup_by(|later, earlier| {
        let same = (earlier.host, earlier.level, &earlier.account) == (later.host, later.level, &later.account);
        let joins = same && later.from <= earlier.to;
        if joins {
            earlier.to = earlier.to.max(later.to);
        }
        joins
    });
    windows
}
