//! What the attacker left on a host.

use std::net::IpAddr;

use jiff::Timestamp;
use stair_types::facts::survey::{PersistenceEntry, PersistenceKind};

use super::host_evidence::{HostEvidence, SurveyedItem};
use crate::graph::NodeIndex;

#[derive(Debug, Clone, PartialEq)]
pub enum ArtifactKind {
    /// A file that the attacker made.
    File {
        path: String,
        sha256: Option<String>,
    },
    /// A legitimate script that the attacker changed. `lines` are the ones that are theirs, where that can be told.
    Tampered {
        path: String,
        lines: Vec<String>,
        open_to_all: bool,
    },
    /// A system program that no longer matches its package.
    Replaced {
        path: String,
    },
    Entry(PersistenceEntry),
    /// A legitimate key that the attacker used or could read.
    ExposedKey(PersistenceEntry),
    Process {
        identity: String,
        pid: u32,
        client: Option<IpAddr>,
    },
    /// An account that the attacker made.
    Account,
    /// An account that the attacker made an administrator.
    Privilege,
}

#[derive(Debug, Clone)]
pub struct Artifact {
    pub host: NodeIndex,
    pub kind: ArtifactKind,
    /// When it was made.
    pub time: Option<Timestamp>,
    /// Whose rights it took to make it.
    pub owner: String,
    /// Whom it runs as, or `None` if that is not known.
    pub account: Option<String>,
    /// The cursor of the last survey that showed it, and the time of that survey.
    pub seen: u64,
    pub seen_at: Option<Timestamp>,
    /// The files that it runs or names.
    pub paths: Vec<String>,
    pub calls: Vec<IpAddr>,
}

impl Artifact {
    pub(crate) fn new<T>(
        host_evidence: &HostEvidence,
        seen: &SurveyedItem<T>,
        kind: ArtifactKind,
        time: Option<Timestamp>,
        owner: &str,
    ) -> Self {
        Self {
            seen: seen.last.cursor,
            seen_at: Some(seen.last.survey.taken),
            ..Self::from_log(host_evidence.host, kind, time, owner)
        }
    }

    /// An artifact that only a log or an alert shows.
    pub(crate) fn from_log(host: NodeIndex, kind: ArtifactKind, time: Option<Timestamp>, owner: &str) -> Self {
        Self {
            host,
            kind,
            time,
            owner: owner.into(),
            account: None,
            seen: 0,
            seen_at: None,
            paths: Vec::new(),
            calls: Vec::new(),
        }
    }

    pub fn get_planted_key(&self) -> Option<&str> {
        match &self.kind {
            ArtifactKind::Entry(entry) if entry.kind == PersistenceKind::SshKey => Some(&entry.value),
            _ => None,
        }
    }

    pub fn is_job(&self) -> bool {
        matches!(&self.kind, ArtifactKind::Entry(entry) if entry.kind == PersistenceKind::Job)
    }

    /// The file that it is, or is in.
    pub fn get_path(&self) -> Option<&str> {
        match &self.kind {
            ArtifactKind::File { path, .. } | ArtifactKind::Tampered { path, .. } | ArtifactKind::Replaced { path } => {
                Some(path)
            }
            ArtifactKind::Entry(entry) | ArtifactKind::ExposedKey(entry) => Some(&entry.path),
            ArtifactKind::Process { .. } | ArtifactKind::Account | ArtifactKind::Privilege => None,
        }
    }

    pub(crate) fn get_edge_label(&self) -> &'static str {
        match self.kind {
            ArtifactKind::File { .. } => "wrote",
            ArtifactKind::Tampered { .. } | ArtifactKind::Replaced { .. } => "altered",
            ArtifactKind::Entry(_) => "added",
            ArtifactKind::ExposedKey(_) => "stole",
            ArtifactKind::Process { .. } => "started",
            ArtifactKind::Account => "created",
            ArtifactKind::Privilege => "promoted",
        }
    }

    pub(crate) fn get_technique(&self, in_web_root: bool) -> &'static str {
        match &self.kind {
            ArtifactKind::File { .. } | ArtifactKind::Tampered { .. } if in_web_root => "T1505.003",
            ArtifactKind::File { .. } => "T1105",
            ArtifactKind::Tampered { .. } | ArtifactKind::Replaced { .. } => "T1554",
            ArtifactKind::Entry(entry) => match entry.kind {
                PersistenceKind::Job => "T1053.003",
                PersistenceKind::SshKey => "T1098.004",
                PersistenceKind::Startup if entry.path.contains("/systemd/") => "T1543.002",
                PersistenceKind::Startup => "T1546.004",
                PersistenceKind::SudoRule => "T1548.003",
            },
            ArtifactKind::ExposedKey(_) => "T1552.004",
            ArtifactKind::Process { .. } => "T1059.004",
            ArtifactKind::Account => "T1136.001",
            ArtifactKind::Privilege => "T1098",
        }
    }
}
