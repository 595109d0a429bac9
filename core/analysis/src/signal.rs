//! What a rule returns: a typed claim about one subject, with its weight, reason and citations.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use stair_types::facts::survey::PersistenceEntry;
use stair_types::facts::{Machine, Shape, Threat, WebAttack};
use stair_types::{EvidenceRef, NodeClass, Rationale};

use crate::data::SCALE;
use crate::facts::entries::identify_entry;
use crate::facts::score::EvidenceScore;
use crate::findings::access_window::AccessWindow;
use crate::findings::artifacts::Artifact;
use crate::findings::misconfiguration::{Remediation, UploadDirectory};
use crate::graph::NodeIndex;

/// The solver adds a node for a subject that has none.
#[derive(Debug, Clone)]
pub enum Subject {
    Incident,
    Node(NodeIndex),
    /// An index into `Findings::sessions`.
    Session(usize),
    /// An index into `Graph::event_groups`.
    Event(usize),
    Address(IpAddr),
    OwnMachine(Box<Machine>),
    OtherMachine(Box<Machine>),
    Artifact(Box<ArtifactSubject>),
    /// The candidate that a scoring rule was given.
    Candidate,
    /// An index into the entries that a rule of the `EntryFile` phase was given.
    Entry(usize),
}

#[derive(Debug, Clone)]
pub struct ArtifactSubject {
    pub class: NodeClass,
    pub host: Option<Subject>,
    pub key: String,
    pub name: String,
}

impl From<NodeIndex> for Subject {
    fn from(node: NodeIndex) -> Self {
        Self::Node(node)
    }
}

impl Subject {
    /// An artifact whose key is its name.
    pub fn from_name(class: NodeClass, host: Option<impl Into<Self>>, name: &str) -> Self {
        Self::Artifact(Box::new(ArtifactSubject {
            class,
            host: host.map(Into::into),
            key: name.into(),
            name: name.into(),
        }))
    }

    pub fn from_entry(host: NodeIndex, entry: &PersistenceEntry) -> Self {
        let (class, key, name) = identify_entry(entry);
        Self::Artifact(Box::new(ArtifactSubject { class, host: Some(host.into()), key, name }))
    }
}

#[derive(Debug, Clone)]
pub enum Claim {
    /// A node is confirmed, an event is the attacker's, or a session is, together with its account, host and source.
    Malicious,
    /// A node is suspected, or a session is doubtful.
    Suspicious,
    /// As `Suspicious` for a session, because its time zone is unknown.
    UndecidedLateralLogin,
    /// A session repeats a malicious one, and propagates nothing.
    RepeatedLogin,
    /// A better record of the event is judged instead.
    Superseded,
    /// An attack came from the node. It is only suspected if legitimate users share it.
    AttackSource,
    /// Suspects the node, unless it is trusted or has a verdict.
    Mentioned,
    /// The node's verdict is an analyst's.
    Asserted,
    /// The node exists, whatever its verdict.
    Observed,
    /// The citations are the node's own evidence.
    Cited,
    /// The node is one of the organisation's hosts.
    InternalHost,
    Threat(Threat),
    /// The event attacked `host`, and is not known to have succeeded.
    Attempt {
        host: NodeIndex,
        threat: Threat,
    },
    /// `host` connects to the node.
    Callback {
        host: NodeIndex,
    },
    PasswordCompromised,
    /// An alert names the node. The signal's weight is that alert's log-odds.
    Alerted,
    /// An attack edge from the node to `target`.
    Link {
        target: Subject,
        label: &'static str,
        technique: Option<String>,
    },
    /// The attacker edited the host's authentication log.
    LogEdited,
    AccessWindows(Vec<AccessWindow>),
    Artifact(Box<Artifact>),
    Misconfiguration {
        host: NodeIndex,
        remedy: Box<Remediation>,
    },
    ExploitedEndpoint {
        attacks: BTreeSet<WebAttack>,
        parameters: BTreeMap<String, Shape>,
        in_legitimate_use: bool,
    },
    UploadDirectory(Box<UploadDirectory>),
    /// The reason is a follow-up for a responder.
    Recommendation,
    /// The reason states what was skipped or left undecided, on the subject's host if it is one.
    CoverageGap,
    /// Log-odds evidence, which the solver adds to the candidate's score.
    Score(Box<EvidenceScore>),
}

#[derive(Debug, Clone)]
pub struct Signal {
    /// Set by the solver, from the rule that returned the signal.
    pub rule_id: &'static str,
    pub subject: Subject,
    pub claim: Claim,
    /// Log-odds from a scoring rule. From an inference rule, the probability that the subject is malicious, or 0.
    pub weight: f64,
    pub reason: String,
    pub citations: Vec<EvidenceRef>,
}

impl Signal {
    pub fn new(subject: impl Into<Subject>, claim: Claim) -> Self {
        let weight = match &claim {
            Claim::Malicious | Claim::RepeatedLogin | Claim::AttackSource | Claim::Misconfiguration { .. } => 1.0,
            Claim::Suspicious | Claim::UndecidedLateralLogin | Claim::Mentioned => SCALE.undecided,
            Claim::Score(score) => score.get_total_weight(),
            _ => 0.0,
        };
        Self { rule_id: "", subject: subject.into(), claim, weight, reason: String::new(), citations: Vec::new() }
    }

    pub fn with_reason(self, reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..self }
    }

    pub fn with_rationale(self, rationale: Rationale) -> Self {
        Self { reason: rationale.text, citations: rationale.evidence, ..self }
    }

    pub fn with_weight(self, weight: f64) -> Self {
        Self { weight, ..self }
    }

    pub fn to_rationale(&self) -> Rationale {
        Rationale { text: self.reason.clone(), evidence: self.citations.clone(), rule_ids: vec![self.rule_id.into()] }
    }

    pub fn confirm(subject: impl Into<Subject>, rationale: Rationale) -> Self {
        Self::new(subject, Claim::Malicious).with_rationale(rationale)
    }

    pub fn suspect(subject: impl Into<Subject>, rationale: Rationale) -> Self {
        Self::new(subject, Claim::Suspicious).with_rationale(rationale)
    }

    pub fn confirm_or_suspect(node: NodeIndex, is_conclusive: bool, rationale: &Rationale) -> Self {
        Self::new(node, if is_conclusive { Claim::Malicious } else { Claim::Suspicious })
            .with_rationale(rationale.clone())
    }

    pub fn attribute_attack(source: impl Into<Subject>, rationale: Rationale) -> Self {
        Self::new(source, Claim::AttackSource).with_rationale(rationale)
    }

    pub fn confirm_event(index: usize) -> Self {
        Self::new(Subject::Event(index), Claim::Malicious)
    }

    pub fn confirm_session(index: usize, reason: String) -> Self {
        Self::new(Subject::Session(index), Claim::Malicious).with_reason(reason)
    }

    pub fn suspect_session(index: usize, reason: String) -> Self {
        Self::new(Subject::Session(index), Claim::Suspicious).with_reason(reason)
    }

    pub fn link(
        source: impl Into<Subject>,
        target: impl Into<Subject>,
        label: &'static str,
        technique: Option<&str>,
    ) -> Self {
        Self::new(source, Claim::Link { target: target.into(), label, technique: technique.map(Into::into) })
    }

    pub fn recommend(text: String) -> Self {
        Self::new(Subject::Incident, Claim::Recommendation).with_reason(text)
    }

    pub fn report_gap(host: Option<NodeIndex>, text: String) -> Self {
        Self::new(host.map_or(Subject::Incident, Subject::Node), Claim::CoverageGap).with_reason(text)
    }

    pub fn report_misconfiguration(
        host: NodeIndex,
        subject: Subject,
        rationale: Rationale,
        remedy: Remediation,
    ) -> Self {
        Self::new(subject, Claim::Misconfiguration { host, remedy: Box::new(remedy) }).with_rationale(rationale)
    }

    /// `None` if `score` holds no evidence.
    pub fn from_score(score: EvidenceScore) -> Option<Self> {
        let reason = score.cleared.clone().unwrap_or_else(|| score.reasons.join("; "));
        (!reason.is_empty()).then(|| Self::new(Subject::Candidate, Claim::Score(Box::new(score))).with_reason(reason))
    }

    /// Evidence from the candidate's own properties, which alone never confirms it.
    pub fn from_evidence(weight: f64, reason: impl Into<String>) -> Option<Self> {
        Self::from_score(EvidenceScore { weight, reasons: vec![reason.into()], ..EvidenceScore::default() })
    }

    /// Evidence that links the candidate to something confirmed.
    pub fn from_linked_evidence(weight: f64, reason: impl Into<String>) -> Option<Self> {
        Self::from_score(EvidenceScore {
            weight,
            reasons: vec![reason.into()],
            is_linked: true,
            ..EvidenceScore::default()
        })
    }

    /// As `from_evidence`, but the verdict's text omits `reason`.
    pub fn from_adjustment(weight: f64, reason: &str) -> Option<Self> {
        let score = EvidenceScore { weight, ..EvidenceScore::default() };
        Some(Self::new(Subject::Candidate, Claim::Score(Box::new(score))).with_reason(reason))
    }

    /// Proof that the candidate is benign, which ends its scoring.
    pub fn from_clearance(proof: impl Into<String>) -> Option<Self> {
        Self::from_score(EvidenceScore::from_clearance(proof))
    }
}
