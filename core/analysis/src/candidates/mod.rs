//! Builds the files, processes, accounts and persistence entries that the scoring rules evaluate.

pub mod accounts;
pub mod context;
pub mod entries;
pub mod files;
pub mod processes;

use stair_types::facts::survey::{Account, File, PersistenceEntry, Process};
use stair_types::{EvidenceRef, NodeClass};

use crate::facts::score::EvidenceScore;
use crate::facts::script_usage::ScriptUsage;
use crate::findings::artifacts::Artifact;
use crate::findings::host_evidence::SurveyedItem;
use crate::graph::NodeIndex;
use crate::signal::Signal;

pub enum CandidateKind<'a> {
    File(FileFacts<'a>),
    Process(&'a SurveyedItem<'a, Process>),
    Account(&'a SurveyedItem<'a, Account>),
    /// With the file that contains it, if the survey lists that.
    Entry(&'a SurveyedItem<'a, PersistenceEntry>, Option<&'a File>),
    /// A new drop-in file, with the lowest probability among its entries and the actor of the first.
    DropInFile {
        min_entry_belief: f64,
        actor: Option<NodeIndex>,
    },
}

pub struct FileFacts<'a> {
    pub file: &'a File,
    /// Created during the intrusion, as opposed to modified.
    pub is_new: bool,
    /// The whole text of a new file, or the injected lines of a preexisting one.
    pub text: String,
    /// The score of the signature that `text` matches.
    pub signature: EvidenceScore,
    pub usage: ScriptUsage,
}

pub struct Candidate<'a> {
    pub kind: CandidateKind<'a>,
    pub class: NodeClass,
    /// Distinguishes it from others of its class on the host.
    pub key: String,
    pub name: String,
    pub trace: Artifact,
    pub evidence: EvidenceRef,
}

impl<'a> Candidate<'a> {
    fn from_file(kind: CandidateKind<'a>, file: &File, trace: Artifact, evidence: EvidenceRef) -> Self {
        Self { kind, class: NodeClass::File, key: file.path.clone(), name: file.path.clone(), trace, evidence }
    }

    pub fn as_file(&self) -> Option<&FileFacts<'a>> {
        match &self.kind {
            CandidateKind::File(facts) => Some(facts),
            _ => None,
        }
    }

    pub fn as_new_file(&self) -> Option<&FileFacts<'a>> {
        self.as_file().filter(|facts| facts.is_new)
    }

    pub fn as_process(&self) -> Option<&'a SurveyedItem<'a, Process>> {
        match self.kind {
            CandidateKind::Process(seen) => Some(seen),
            _ => None,
        }
    }

    pub fn as_account(&self) -> Option<&'a SurveyedItem<'a, Account>> {
        match self.kind {
            CandidateKind::Account(seen) => Some(seen),
            _ => None,
        }
    }

    pub fn as_entry(&self) -> Option<(&'a SurveyedItem<'a, PersistenceEntry>, Option<&'a File>)> {
        match self.kind {
            CandidateKind::Entry(seen, file) => Some((seen, file)),
            _ => None,
        }
    }
}

/// A candidate with the sum of its evidence so far.
pub struct ScoredCandidate<'a> {
    pub candidate: Candidate<'a>,
    pub score: EvidenceScore,
    pub signals: Vec<Signal>,
}
