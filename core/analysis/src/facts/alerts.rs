//! The sensors' alerts that rules act on.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use jiff::Timestamp;
use stair_types::facts::{Activity, Platform, Threat};
use stair_types::{NodeClass, Rationale, Severity};

use crate::data::parameters;
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::graph::{EventGroup, Graph, NodeIndex};

parameters!("alerts", {
    min_corroborating_threats: usize,
});

pub struct Alert {
    /// An index into `Graph::event_groups`.
    pub index: usize,
    /// Its host has a survey.
    pub is_surveyed: bool,
    /// Its host has alerts of several kinds of threat.
    is_corroborated: bool,
    pub threat: Threat,
    pub severity: Severity,
    pub blocked: bool,
    pub platform: Platform,
    pub remote: Option<NodeIndex>,
    pub host: Option<NodeIndex>,
    pub account: Option<NodeIndex>,
    pub mentions: Vec<NodeIndex>,
    /// It points at a process, file or hash, and not only at traffic.
    pub names_an_object: bool,
    pub first: Option<Timestamp>,
    pub rationale: Rationale,
}

impl Alert {
    /// With `minor`, also an alert of low severity that names a threat or comes from a tool on the system itself.
    fn from_event(index: usize, event: &EventGroup, graph: &Graph, minor: bool) -> Option<Self> {
        let Activity::Alert { threat, blocked, ref title } = event.observation.activity else { return None };
        let severity = event.observation.severity;
        // Tools rate these low because they are common or may be the owner's doing, not because they are harmless.
        let underrated = match threat {
            _ if severity != Severity::Low => false,
            Threat::PasswordGuessing | Threat::StolenCredentials => true,
            Threat::Noise | Threat::Scan | Threat::Misconfiguration => false,
            _ => minor && !blocked && (threat != Threat::Other || event.observation.platform != Platform::Unknown),
        };
        let is_trusted = event.remote.is_some_and(|remote| graph[remote].is_allowlisted());
        // Loose text in a host's own log is anyone's to write, and no report.
        let is_loose = event.is_from_host_log && event.get_first_time().is_none();
        if is_trusted || is_loose || !(event.is_suspicious() || underrated && !event.superseded) {
            return None;
        }
        let succeeded = threat == Threat::PasswordGuessing && indicates_success(title) && event.account.is_some();
        let threat = if succeeded { Threat::StolenCredentials } else { threat };
        let name = |node: Option<NodeIndex>| node.map(|node| graph[node].get_label());
        let parties = match (name(event.remote), name(event.host.or(event.account))) {
            (Some(remote), Some(host)) if threat.is_outbound() => format!("{host} to {remote}: "),
            (Some(remote), Some(host)) => format!("{remote} against {host}: "),
            (Some(party), None) | (None, Some(party)) => format!("{party}: "),
            (None, None) => String::new(),
        };
        let EventGroup { remote, host, account, .. } = *event;
        let (platform, mentions, rationale) = (
            event.observation.platform,
            event.mentions.clone(),
            event.build_rationale(parties + &event.format_label()),
        );
        let names_an_object =
            mentions.iter().any(|node| !matches!(graph[*node].class, NodeClass::Address | NodeClass::Account));
        let first = event.get_first_time();
        Some(Self {
            index,
            is_surveyed: false,
            is_corroborated: false,
            names_an_object,
            first,
            threat,
            severity,
            blocked,
            platform,
            remote,
            host,
            account,
            mentions,
            rationale,
        })
    }

    /// An attempt from elsewhere, which says nothing yet about the state of its target.
    pub fn is_attempt(&self) -> bool {
        match self.threat {
            Threat::PasswordGuessing => true,
            Threat::Other => self.remote.is_some(),
            Threat::Exploit | Threat::DenialOfService => self.remote.is_some() || self.mentions.is_empty(),
            _ => false,
        }
    }

    pub fn list_mentions(&self, graph: &Graph, classes: &[NodeClass]) -> impl Iterator<Item = NodeIndex> {
        self.mentions.iter().copied().filter(move |node| classes.contains(&graph[*node].class))
    }

    /// The host, account or cloud resource that it reports as compromised.
    pub fn get_target(&self, graph: &Graph) -> Option<NodeIndex> {
        // A beacon that the firewall blocked still comes from a process on the host.
        if self.is_attempt() || self.blocked && !matches!(self.threat, Threat::Beacon | Threat::Ransomware) {
            return None;
        }
        let resource = self.list_mentions(graph, &[NodeClass::CloudResource]).next();
        match (self.platform, self.threat) {
            (Platform::Identity, _) | (Platform::Cloud, Threat::StolenCredentials) => self.account.or(resource),
            _ => self.host.or(resource).or(self.account),
        }
    }

    pub fn is_conclusive_for_target(&self) -> bool {
        self.is_conclusive() || self.is_corroborated
    }

    pub fn is_conclusive(&self) -> bool {
        match self.threat {
            _ if self.severity < Severity::Medium => false,
            Threat::Ransomware => true,
            Threat::Beacon | Threat::Exfiltration if self.remote.is_some() => true,
            Threat::StolenCredentials if self.host.is_none() => true,
            Threat::Other | Threat::Exploit if self.remote.is_none() && !self.names_an_object => {
                self.severity == Severity::Critical
            }
            _ => self.severity >= Severity::High,
        }
    }
}

pub fn indicates_success(title: &str) -> bool {
    let title = title.to_lowercase();
    let words = std::iter::once("").chain(title.split(|letter: char| !letter.is_alphabetic()));
    let denies = |word| ["no", "non", "not", "never", "without"].contains(&word);
    words.tuple_windows().any(|(before, word)| word.starts_with("success") && !denies(before))
}

/// In order of severity.
pub fn list_alerts(findings: &Findings, hosts: &[HostEvidence]) -> Vec<Alert> {
    let surveyed: HashSet<_> = hosts.iter().map(|host_evidence| host_evidence.host).collect();
    let logged_in: HashSet<_> = findings.sessions.iter().map(|session| session.source).collect();
    let graph = &findings.graph;
    // Minor alerts are worth a question only when they are all that a person has brought.
    let minor = surveyed.is_empty() && !graph.events.iter().any(|event| event.hostile || event.is_suspicious());
    let alerts =
        graph.events.iter().enumerate().filter_map(|(index, event)| Alert::from_event(index, event, graph, minor));
    // The logins themselves distinguish brute force from typos.
    let alerts = alerts.filter(|alert| alert.threat != Threat::PasswordGuessing || !logged_in.contains(&alert.remote));
    let mut alerts: Vec<_> = alerts.collect();
    // A node keeps only its first few reasons.
    alerts.sort_by_key(|alert| {
        (std::cmp::Reverse(alert.severity), alert.threat != Threat::Ransomware, alert.threat == Threat::Other)
    });

    let mut kinds: HashMap<NodeIndex, HashSet<Threat>> = HashMap::default();
    for alert in alerts.iter().filter(|alert| !alert.blocked && !alert.is_attempt() && alert.threat != Threat::Other) {
        if let Some(host) = alert.host {
            kinds.entry(host).or_default().insert(alert.threat);
        }
    }

    for alert in &mut alerts {
        alert.is_surveyed = alert.host.is_some_and(|host| surveyed.contains(&host));
        alert.is_corroborated = alert
            .host
            .and_then(|host| kinds.get(&host))
            .is_some_and(|kinds| kinds.len() >= PARAMETERS.min_corroborating_threats);
    }
    alerts
}

/// A sensor's time can lack its zone, so whole quarters of an hour apart count as the same moment.
pub fn is_same_moment(a: Timestamp, b: Timestamp) -> bool {
    const MAX_OFFSET_SECONDS: i64 = 15 * 3600;
    const QUARTER_HOUR_SECONDS: i64 = 900;
    const MAX_DRIFT_SECONDS: i64 = 60;
    let apart = a.as_second() - b.as_second();
    apart.abs() <= MAX_OFFSET_SECONDS
        && (apart + MAX_DRIFT_SECONDS).rem_euclid(QUARTER_HOUR_SECONDS) <= 2 * MAX_DRIFT_SECONDS
}
