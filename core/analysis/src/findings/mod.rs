//! The verdicts so far, and read-only queries over them. Only the solver mutates [`Findings`].

pub mod access_window;
pub mod artifacts;
pub mod host_evidence;
pub mod indexes;
pub mod misconfiguration;
pub mod sessions;
pub mod signal_log;

use std::collections::BTreeSet;
use std::net::IpAddr;

use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use jiff::{SignedDuration, Timestamp};
use stair_types::Rationale;
use stair_types::facts::survey::File;
use stair_types::facts::{Activity, Threat};

use self::access_window::{AccessLevel, AccessWindow, CLOCK_TOLERANCE, get_latest_instant};
use self::artifacts::{Artifact, ArtifactKind};
use self::host_evidence::HostEvidence;
use self::indexes::{AccessWindowIndex, SessionIndex};
use self::misconfiguration::{Endpoint, Misconfiguration, UploadDirectory};
use self::sessions::Session;
use self::signal_log::{AppliedSignal, SignalLog, SignalSubject};
use crate::graph::{EventGroup, Graph, NodeIndex};

#[derive(Debug, Clone, Default)]
pub struct Findings {
    pub graph: Graph,
    pub sessions: Vec<Session>,
    /// What the attacker left, or may have left, on hosts. The node's standing tells which.
    pub artifacts: IndexMap<NodeIndex, Artifact>,
    /// Pages that were attacked.
    pub endpoints: Vec<Endpoint>,
    pub upload_directories: Vec<UploadDirectory>,
    pub misconfigurations: Vec<Misconfiguration>,
    /// A host, and the attacker's machine that it calls.
    pub callbacks: IndexSet<(NodeIndex, NodeIndex)>,
    /// Accounts whose password the attacker knows.
    pub known_passwords: IndexSet<NodeIndex>,
    /// What alerts say that each machine, account or cloud resource has suffered.
    pub threats: IndexMap<NodeIndex, BTreeSet<Threat>>,
    /// The events that attacked each host in each way, and are not known to have gained access.
    pub attempts: IndexMap<(NodeIndex, Threat), Vec<usize>>,
    /// Follow-ups for a responder, which cause no action.
    pub recommendations: IndexSet<String>,
    /// What the investigation skipped or could not decide: the host, if any, and a full sentence.
    pub coverage_gaps: IndexSet<(Option<NodeIndex>, String)>,
    pub(crate) session_index: SessionIndex,
    /// By source, the lowest index of a session that was confirmed as malicious.
    pub(crate) first_malicious_sessions: HashMap<NodeIndex, usize>,
    /// The indices of sessions that came from a compromised host at a time whose zone is unknown.
    pub(crate) undecided_lateral_sessions: BTreeSet<usize>,
    pub(crate) windows: AccessWindowIndex,
    pub(crate) unsampled_windows: Vec<AccessWindow>,
    pub(crate) hostile_clocks: HashSet<(NodeIndex, bool)>,
    /// The hosts whose authentication log the attacker edited.
    pub(crate) edited_logs: HashSet<NodeIndex>,
    /// The fingerprints of the SSH keys that some host accepted before the intrusion.
    pub(crate) established_keys: HashSet<String>,
    pub(crate) exposed: ExposedCredentials,
    /// Files and processes that an alert names, with the weight of that as evidence.
    pub(crate) alert_weights: HashMap<NodeIndex, f64>,
    pub(crate) signal_log: SignalLog,
}

/// What the attacker obtained, each with its reason.
#[derive(Debug, Clone, Default)]
pub struct ExposedCredentials {
    /// By fingerprint.
    pub keys: IndexMap<String, Rationale>,
    /// By host and account.
    pub passwords: IndexMap<(NodeIndex, String), Rationale>,
}

impl Findings {
    /// Every applied signal, ordered by subject. One is kept for each rule and subject.
    pub fn get_signals(&self) -> &[AppliedSignal] {
        self.signal_log.get_all()
    }

    /// The signals about `node`, in order of application.
    pub fn get_node_signals(&self, node: NodeIndex) -> &[AppliedSignal] {
        self.signal_log.get_by_subject(SignalSubject::Node(node))
    }

    pub fn list_confirmed_artifacts(&self) -> impl Iterator<Item = (NodeIndex, &Artifact)> {
        self.artifacts.iter().map(|(node, trace)| (*node, trace)).filter(|(node, _)| self.graph[*node].is_confirmed())
    }

    pub(crate) fn list_host_artifacts(&self, host: NodeIndex) -> impl Iterator<Item = (NodeIndex, &Artifact)> {
        self.list_confirmed_artifacts().filter(move |(_, trace)| trace.host == host)
    }

    /// The files that the attacker made on a host, as its surveys found them.
    pub(crate) fn list_planted_files<'a>(&self, host_evidence: &HostEvidence<'a>) -> Vec<(NodeIndex, &'a File)> {
        let made = self
            .list_host_artifacts(host_evidence.host)
            .filter(|(_, trace)| matches!(trace.kind, ArtifactKind::File { .. }));
        made.filter_map(|(node, trace)| Some((node, host_evidence.get_file(trace.get_path()?)?))).collect()
    }

    pub(crate) fn list_malicious_events(&self, host: NodeIndex) -> impl Iterator<Item = &EventGroup> + Clone {
        self.graph.events.iter().filter(move |event| event.hostile && event.host == Some(host))
    }

    /// Our systems that are, or may be, compromised.
    pub fn list_compromised_hosts(&self) -> impl Iterator<Item = NodeIndex> {
        self.graph
            .iter_nodes()
            .filter(|(_, node)| node.is_internal_asset() && node.is_confirmed())
            .map(|(index, _)| index)
    }

    /// Whether a party's events count as the attacker's. One of our hosts continues its normal work when compromised.
    pub fn is_attacker(&self, party: Option<NodeIndex>) -> bool {
        party.is_some_and(|party| self.graph[party].is_confirmed() && !self.graph[party].is_internal_asset())
    }

    /// A legitimate login from the source that came before all its attacks, and was not the attacker's reconnaissance.
    pub(crate) fn find_login_before_attacks(&self, source: NodeIndex) -> Option<&Session> {
        let sessions = self.get_sessions_from(Some(source));
        let mut candidates = sessions.clone().filter(|it| it.is_legitimate() && it.before_attacks).peekable();
        candidates.peek()?;
        let break_in = sessions.clone().find(|session| session.hostile);
        let hostile = self.graph.events.iter().filter(|event| event.hostile && event.remote == Some(source));
        let requests = hostile.filter(|event| matches!(event.observation.activity, Activity::Request { .. }));
        let attacks: Vec<_> = requests.filter_map(|event| event.sightings.first()).collect();
        candidates.find(|session| {
            break_in.is_none_or(|break_in| session.precedes(break_in) && !session.is_prelude_to(break_in))
                && !attacks.iter().any(|attack| attack.is_before(&session.sighted))
        })
    }

    /// In order of time.
    pub(crate) fn get_sessions_from(&self, source: Option<NodeIndex>) -> impl Iterator<Item = &Session> + Clone {
        self.session_index.get_indices_from(source).iter().map(|index| &self.sessions[*index])
    }

    /// In order of time.
    pub(crate) fn get_sessions_with_key(&self, fingerprint: &str) -> impl Iterator<Item = &Session> {
        self.session_index.by_key.get(fingerprint).into_iter().flatten().map(|index| &self.sessions[*index])
    }

    pub(crate) fn has_legitimate_session(&self, host: NodeIndex, account: Option<NodeIndex>, time: Timestamp) -> bool {
        let mut covering = self.session_index.find_covering(host, time).map(|index| &self.sessions[index]);
        covering.any(|session| session.is_legitimate() && Some(session.account) == account)
    }

    pub(crate) fn list_host_windows(&self, host: NodeIndex) -> impl Iterator<Item = &AccessWindow> {
        self.windows.get_on_host(host).iter()
    }

    /// The best evidence that the attacker was on the host at that time.
    pub(crate) fn find_window_at(&self, host: NodeIndex, time: Timestamp) -> Option<&AccessWindow> {
        let overlapping = self.windows.find_overlapping(host, time..=get_latest_instant(time));
        let covering = overlapping.into_iter().filter(|window| window.level != AccessLevel::Doubtful);
        covering
            .filter(|window| window.covers(time) || window.covers(get_latest_instant(time)))
            .max_by_key(|window| window.level)
    }

    /// When the attacker first gained access, if the initial access is known.
    pub(crate) fn get_entry_time(&self, host: NodeIndex) -> Option<Timestamp> {
        self.windows.get_entry_time(host)
    }

    /// The login that a process of that client came from: the last one before it started.
    pub(crate) fn find_client_login(&self, host: NodeIndex, client: IpAddr, started: Timestamp) -> Option<usize> {
        let source = Some(self.graph.find_address(client)?);
        let indices = self.session_index.get_indices_from(source).iter().copied();
        let mut from_client = indices.filter(|index| self.sessions[*index].host == Some(host));
        let began =
            |index: &usize| self.sessions[*index].sighted.time.is_none_or(|time| time <= started + 2 * CLOCK_TOLERANCE);
        from_client.rfind(began)
    }

    /// The sessions that could have changed something of `owner`'s at that time.
    pub(crate) fn list_capable_sessions(&self, host: NodeIndex, time: Timestamp, owner: &str) -> Vec<usize> {
        let able = |session: &Session| {
            let name = &self.graph[session.account].name;
            let elevated = || {
                let times = self.session_index.get_elevation_times(session.account);
                let end = times.partition_point(|at| *at <= time + CLOCK_TOLERANCE);
                let since_login = |at: &&Timestamp| {
                    session.sighted.time.is_some_and(|login| **at >= login - SignedDuration::from_secs(2))
                };
                times[..end]
                    .iter()
                    .rev()
                    .take_while(since_login)
                    .any(|at| session.covers(*at) || session.covers(get_latest_instant(*at)))
            };
            name == owner || name == "root" || elevated()
        };
        self.session_index.find_covering(host, time).filter(|index| able(&self.sessions[*index])).collect()
    }

    pub(crate) fn is_before_entry(&self, host: NodeIndex, session: &Session) -> bool {
        self.get_entry_time(host).zip(session.sighted.time).is_none_or(|(entry, time)| time < entry)
    }

    pub(crate) fn is_planted_account(&self, account: NodeIndex) -> bool {
        self.artifacts.get(&account).is_some_and(|trace| trace.kind == ArtifactKind::Account)
            && self.graph[account].is_confirmed()
    }
}
