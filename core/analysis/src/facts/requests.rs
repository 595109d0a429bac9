//! Web requests, and what they reached.

use foldhash::HashMap;
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use stair_types::NodeClass;
use stair_types::facts::{Activity, WebAttack};

use super::files::runs_when_requested;
use super::signatures::contains_password;
use crate::findings::Findings;
use crate::findings::access_window::get_latest_instant;
use crate::findings::artifacts::ArtifactKind;
use crate::findings::host_evidence::HostEvidence;
use crate::graph::{EventGroup, NodeIndex};

/// A request is logged when it ends.
pub const MAX_REQUEST_DURATION: SignedDuration = SignedDuration::from_secs(2);

pub struct Request<'a> {
    pub index: usize,
    pub event: &'a EventGroup,
    pub path: &'a str,
    pub status: u16,
    pub sends_body: bool,
}

impl Request<'_> {
    /// An error in the application counts: it is what many attacks cause.
    pub fn reached_application(&self) -> bool {
        (200..=303).contains(&self.status) && self.status != 301 || self.status == 500 || self.status == 504
    }

    pub fn list_attacks(&self) -> impl Iterator<Item = WebAttack> {
        self.event.get_parameters().iter().filter_map(|parameter| parameter.attack)
    }

    pub fn runs_commands(&self) -> bool {
        self.list_attacks().any(|attack| {
            matches!(attack, WebAttack::CommandInjection | WebAttack::ShellCommand | WebAttack::CodeInjection)
        })
    }

    pub fn is_ordinary(&self, findings: &Findings) -> bool {
        !self.event.hostile
            && !findings.is_attacker(self.event.remote)
            && self.status < 400
            && self.list_attacks().next().is_none()
    }
}

fn get_request(index: usize, event: &EventGroup) -> Option<Request<'_>> {
    match &event.observation.activity {
        Activity::Request { method, path, status, .. } if !event.superseded => Some(Request {
            index,
            event,
            path,
            status: *status,
            sends_body: ["POST", "PUT", "PATCH"].contains(&method.as_str()),
        }),
        _ => None,
    }
}

pub fn list_requests(findings: &Findings) -> impl Iterator<Item = Request<'_>> + Clone {
    findings.graph.events.iter().enumerate().filter_map(|(index, event)| get_request(index, event))
}

/// Whether the event at `index` is an answered request that can have run the sender's code.
pub fn can_run_code(findings: &Findings, host_evidence: &HostEvidence, index: usize) -> bool {
    get_request(index, &findings.graph.events[index]).is_some_and(|request| {
        request.reached_application()
            && (request.sends_body
                || request.list_attacks().next().is_some()
                || find_planted_script(findings, host_evidence, request.path).is_some())
    })
}

pub fn list_answered_requests<'a>(
    findings: &'a Findings,
    host_evidence: &HostEvidence,
) -> impl Iterator<Item = Request<'a>> + Clone + use<'a> {
    let host = Some(host_evidence.host);
    list_requests(findings).filter(move |request| request.event.host == host && request.reached_application())
}

/// By its kind of name, or by holding a password without being a page or a script for browsers.
pub fn is_sensitive_file(host_evidence: Option<&HostEvidence>, path: &str) -> bool {
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| path.ends_with(ending));
    let hidden = path.split('/').any(|part| part.starts_with('.') && part != ".well-known");
    let file = host_evidence
        .and_then(|host_evidence| host_evidence.find_served_file(path))
        .filter(|file| !runs_when_requested(file) && !ends_in(&[".js", ".html", ".css"]));
    hidden
        || ends_in(&[".sql", ".bak", ".old", ".swp", ".pem", ".key", ".sqlite", ".db", "~"])
        || file.and_then(|file| file.text.as_deref()).is_some_and(contains_password)
}

pub fn find_planted_script(findings: &Findings, host_evidence: &HostEvidence, path: &str) -> Option<NodeIndex> {
    let graph = &findings.graph;
    let node =
        graph.find_artifact(NodeClass::File, Some(host_evidence.host), &host_evidence.find_served_file(path)?.path)?;
    let planted = matches!(findings.artifacts.get(&node)?.kind, ArtifactKind::File { .. });
    (planted && graph[node].is_confirmed()).then_some(node)
}

/// Whether a request that was logged at that time was being served at the moment.
pub fn was_running(logged: Timestamp, moment: Timestamp) -> bool {
    (logged - MAX_REQUEST_DURATION..=get_latest_instant(logged)).contains(&moment)
}

/// A request that is not yet malicious, from a source that no analyst cleared.
pub struct RequestFacts<'a> {
    pub request: Request<'a>,
    pub source: NodeIndex,
    pub host_evidence: Option<&'a HostEvidence<'a>>,
    /// The attacker's script that answered it.
    pub script: Option<NodeIndex>,
    /// The source's 404 responses, on any host.
    pub miss_count: u64,
}

pub fn list_undecided_requests<'a>(
    findings: &'a Findings,
    hosts: &'a [HostEvidence<'a>],
) -> impl Iterator<Item = RequestFacts<'a>> {
    let mut misses: HashMap<Option<NodeIndex>, u64> = HashMap::default();
    for request in list_requests(findings).filter(|request| request.status == 404) {
        *misses.entry(request.event.remote).or_default() += request.event.count;
    }
    let with_scripts = findings.list_confirmed_artifacts().map(|(_, trace)| trace.host).collect_vec();

    list_requests(findings).filter(|request| !request.event.hostile).filter_map(move |request| {
        let source = request.event.remote.filter(|source| !findings.graph[*source].is_asserted_benign())?;
        let host_evidence = HostEvidence::find_by_host(hosts, request.event.host);
        let script = host_evidence
            .filter(|host_evidence| request.reached_application() && with_scripts.contains(&host_evidence.host))
            .and_then(|host_evidence| find_planted_script(findings, host_evidence, request.path));

        let miss_count = misses.get(&Some(source)).copied().unwrap_or_default();
        Some(RequestFacts { request, source, host_evidence, script, miss_count })
    })
}
