//! The record of which rule concluded what about which subject.

use foldhash::HashSet;
use stair_types::EvidenceRef;

use crate::graph::NodeIndex;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SignalSubject {
    Incident,
    Node(NodeIndex),
    /// An index into `Findings::sessions`.
    Session(usize),
    /// An index into `Graph::event_groups`.
    Event(usize),
}

#[derive(Debug, Clone, PartialEq)]
pub struct AppliedSignal {
    pub rule_id: &'static str,
    pub subject: SignalSubject,
    /// Log-odds from a scoring rule. From an inference rule, the probability that the subject is malicious, or 0.
    pub weight: f64,
    /// May be empty if the subject is an event or a session.
    pub reason: String,
    pub citations: Vec<EvidenceRef>,
}

#[derive(Debug, Clone, Default)]
pub struct SignalLog {
    signals: Vec<AppliedSignal>,
    keys: HashSet<(&'static str, SignalSubject)>,
}

impl SignalLog {
    /// Keeps the first signal for each rule and subject, since later passes repeat it.
    pub fn insert(&mut self, signal: AppliedSignal) {
        if self.keys.insert((signal.rule_id, signal.subject)) {
            self.signals.push(signal);
        }
    }

    /// Sorts by subject, which `get_by_subject` requires.
    pub fn finish(&mut self) {
        self.keys = HashSet::default();
        self.signals.sort_by_cached_key(|signal| signal.subject);
    }

    pub fn get_all(&self) -> &[AppliedSignal] {
        &self.signals
    }

    pub fn get_by_subject(&self, subject: SignalSubject) -> &[AppliedSignal] {
        let rest = &self.signals[self.signals.partition_point(|signal| signal.subject < subject)..];
        &rest[..rest.iter().take_while(|signal| signal.subject == subject).count()]
    }
}
