//! Turns the claims of inference rules into verdicts, and propagates them.

use stair_types::facts::LoginMethod;
use stair_types::{Disposition, NodeClass, Rationale};

use super::Solver;
use crate::data::parameters;
use crate::findings::misconfiguration::{Endpoint, Misconfiguration, Remediation};
use crate::findings::sessions::Session;
use crate::findings::signal_log::{AppliedSignal, SignalSubject};
use crate::graph::NodeIndex;
use crate::signal::{Claim, Signal, Subject};

parameters!("propagation", {
    shared_source_belief: f64,
});

impl Solver<'_> {
    pub(super) fn apply_signals(&mut self, rule_id: &'static str, signals: impl IntoIterator<Item = Signal>) {
        for signal in signals {
            self.apply_signal(Signal { rule_id, ..signal });
        }
    }

    fn apply_signal(&mut self, signal: Signal) {
        let subject = match signal.subject {
            Subject::Incident => SignalSubject::Incident,
            Subject::Session(index) => SignalSubject::Session(index),
            Subject::Event(index) => SignalSubject::Event(index),
            ref entity => SignalSubject::Node(self.resolve_node(entity)),
        };
        let findings = &mut self.findings;
        match (subject, &signal.claim) {
            (_, Claim::Recommendation) => drop(findings.recommendations.insert(signal.reason.clone())),
            (SignalSubject::Incident, Claim::CoverageGap) => {
                findings.coverage_gaps.insert((None, signal.reason.clone()));
            }
            (SignalSubject::Node(node), Claim::Mentioned)
                if findings.graph[node].disposition != Disposition::Observed || findings.graph[node].trusted =>
            {
                return;
            }
            (SignalSubject::Node(node), _) => self.apply_to_node(node, &signal),
            (SignalSubject::Event(index), Claim::Malicious) => findings.graph.events[index].hostile = true,
            (SignalSubject::Event(index), Claim::Superseded) => findings.graph.events[index].superseded = true,
            (SignalSubject::Event(index), &Claim::Attempt { host, threat }) => {
                findings.attempts.entry((host, threat)).or_default().push(index)
            }
            (SignalSubject::Event(_), Claim::AccessWindows(windows)) => findings.windows.extend(windows.clone()),
            (SignalSubject::Session(index), Claim::Malicious) => self.confirm_session(index, &signal),
            (SignalSubject::Session(index), Claim::RepeatedLogin) => findings.sessions[index].hostile = true,
            (SignalSubject::Session(index), Claim::Suspicious) => {
                findings.sessions[index].suspicion = Some(signal.reason.clone())
            }
            (SignalSubject::Session(index), Claim::UndecidedLateralLogin) => {
                findings.sessions[index].suspicion = Some(signal.reason.clone());
                findings.undecided_lateral_sessions.insert(index);
            }
            _ => unreachable!("the claim does not apply to its subject: {signal:?}"),
        }
        // Links and attributes of a node accompany a signal that has the reason.
        if !(matches!(subject, SignalSubject::Node(_)) && signal.reason.is_empty()) {
            self.log_signal(subject, signal);
        }
    }

    pub(super) fn log_signal(&mut self, subject: SignalSubject, signal: Signal) {
        let Signal { rule_id, weight, reason, citations, .. } = signal;
        self.findings.signal_log.insert(AppliedSignal { rule_id, subject, weight, reason, citations });
    }

    /// Finds or adds the node of `subject`.
    fn resolve_node(&mut self, subject: &Subject) -> NodeIndex {
        match subject {
            Subject::Node(node) => *node,
            Subject::Address(address) => self.findings.graph.get_or_add_address(*address),
            Subject::OwnMachine(machine) => self.findings.graph.get_or_add_host(machine),
            Subject::OtherMachine(machine) => self.findings.graph.get_or_add_remote(machine),
            Subject::Artifact(artifact) => {
                let host = artifact.host.as_ref().map(|host| self.resolve_node(host));
                self.findings.graph.get_or_add_artifact(artifact.class, host, &artifact.key, &artifact.name)
            }
            _ => unreachable!("the subject is not an entity: {subject:?}"),
        }
    }

    fn apply_to_node(&mut self, node: NodeIndex, signal: &Signal) {
        let findings = &mut self.findings;
        let graph = &mut findings.graph;
        match &signal.claim {
            Claim::Malicious => drop(graph.confirm_node(node, signal.to_rationale())),
            Claim::Suspicious | Claim::Mentioned => {
                graph.suspect_node(node, signal.weight, signal.to_rationale());
            }
            Claim::AttackSource => self.confirm_source(node, signal.to_rationale()),
            Claim::Asserted => graph[node].rationales[0] = signal.to_rationale(),
            Claim::Observed => {}
            Claim::Cited => graph[node].evidence.clone_from(&signal.citations),
            Claim::InternalHost => graph[node].class = NodeClass::Host,
            Claim::Threat(threat) => drop(findings.threats.entry(node).or_default().insert(*threat)),
            Claim::Callback { host } => drop(findings.callbacks.insert((*host, node))),
            Claim::PasswordCompromised => drop(findings.known_passwords.insert(node)),
            Claim::Alerted => {
                let weight = findings.alert_weights.entry(node).or_default();
                *weight = weight.max(signal.weight);
            }
            Claim::Link { target, label, technique } => {
                let target = self.resolve_node(target);
                self.findings.graph.add_attack_edge(node, target, label, technique.as_deref());
            }
            Claim::LogEdited => drop(findings.edited_logs.insert(node)),
            Claim::AccessWindows(windows) => findings.windows.extend(windows.clone()),
            Claim::Artifact(trace) => drop(findings.artifacts.insert(node, (**trace).clone())),
            Claim::Misconfiguration { host, remedy } => self.add_misconfiguration(node, *host, remedy, signal),
            &Claim::ExploitedEndpoint { ref attacks, ref parameters, in_legitimate_use } => {
                let (host, path) = (graph[node].host, graph[node].name.clone());
                let (attacks, parameters) = (attacks.clone(), parameters.clone());
                findings.endpoints.push(Endpoint { node, host, path, attacks, parameters, in_legitimate_use });
            }
            Claim::UploadDirectory(uploads) => findings.upload_directories.push((**uploads).clone()),
            Claim::CoverageGap => drop(findings.coverage_gaps.insert((Some(node), signal.reason.clone()))),
            _ => unreachable!("the claim does not apply to a node: {signal:?}"),
        }
    }

    /// Propagates a malicious session to its account, host and source.
    fn confirm_session(&mut self, index: usize, signal: &Signal) {
        let session = &self.findings.sessions[index];
        let is_cleared = |node: NodeIndex| self.findings.graph[node].is_asserted_benign();
        if session.hostile || session.source.is_some_and(is_cleared) || is_cleared(session.account) {
            return;
        }
        let Session { event_index, source, host, account, method, .. } = *session;
        let signal = Signal { citations: vec![session.sighted.evidence_ref.clone()], ..signal.clone() };
        self.findings.sessions[index].hostile = true;
        let is_repeat = std::mem::replace(&mut self.findings.graph.events[event_index].hostile, true);
        for node in host.into_iter().chain([account]) {
            self.apply_signal(Signal { subject: node.into(), ..signal.clone() });
        }
        if let Some(host) = host {
            self.findings.graph.add_attack_edge(account, host, "logged in to", Some("T1078"));
        }
        if method != LoginMethod::Key {
            self.findings.known_passwords.insert(account);
        }
        if let Some(source) = source {
            let first_index = self.findings.first_malicious_sessions.entry(source).or_insert(index);
            *first_index = index.min(*first_index);
            // A later repeat of a malicious login cannot change the verdict on its source.
            if !is_repeat || *first_index == index {
                self.apply_signal(Signal { subject: source.into(), claim: Claim::AttackSource, ..signal });
            }
        }
    }

    /// Confirms the source of an attack. A source that legitimate users share is only suspected.
    fn confirm_source(&mut self, source: NodeIndex, rationale: Rationale) {
        let findings = &mut self.findings;
        let node = &findings.graph[source];
        if node.is_confirmed() || (node.relay || node.trusted) && !node.is_internal_asset() {
            return;
        }
        let Some(session) = findings.find_login_before_attacks(source).filter(|_| !node.is_internal_asset()) else {
            findings.graph.confirm_node(source, rationale);
            return;
        };
        let event = &findings.graph.events[session.event_index];
        let text = format!("Before that, it logged in as {} with no sign of attack", event.get_account_name());
        let earlier_login = Rationale { rule_ids: rationale.rule_ids.clone(), ..event.build_rationale(text) };
        for rationale in [rationale, earlier_login] {
            findings.graph.suspect_node(source, PARAMETERS.shared_source_belief, rationale);
        }
    }

    fn add_misconfiguration(&mut self, node: NodeIndex, host: NodeIndex, remedy: &Remediation, signal: &Signal) {
        let findings = &mut self.findings;
        findings.graph.confirm_node(node, signal.to_rationale());
        let is_known =
            findings.misconfigurations.iter().any(|known| known.host == host && known.remediation == *remedy);
        if findings.graph[node].is_confirmed() && !is_known {
            findings.graph.add_attack_edge(node, host, "was misused on", Some(remedy.get_technique()));
            findings.misconfigurations.push(Misconfiguration { node, host, remediation: remedy.clone() });
            self.apply_signal(Signal { subject: host.into(), claim: Claim::Malicious, ..signal.clone() });
        }
    }
}
