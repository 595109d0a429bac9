//! The settings, pages and directories that the attacker abused, and their remediations.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use stair_types::facts::survey::PersistenceEntry;
use stair_types::facts::{Shape, WebAttack};

use crate::graph::NodeIndex;

#[derive(Debug, Clone)]
pub struct Misconfiguration {
    pub node: NodeIndex,
    pub host: NodeIndex,
    pub remediation: Remediation,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Remediation {
    /// `clients` must still reach it.
    RestrictPort {
        port: u16,
        clients: Vec<IpAddr>,
    },
    /// `urgent` if the setting would put an artifact back.
    SetOption {
        service: &'static str,
        option: &'static str,
        value: String,
        urgent: bool,
    },
    RemoveSetuid {
        path: String,
    },
    RevokeRule(PersistenceEntry),
    PurgeMail {
        sender: String,
    },
}

impl Remediation {
    pub(crate) fn get_technique(&self) -> &'static str {
        match self {
            Self::RestrictPort { .. } | Self::SetOption { .. } => "T1190",
            Self::RemoveSetuid { .. } => "T1548.001",
            Self::RevokeRule(_) => "T1548.003",
            Self::PurgeMail { .. } => "T1496",
        }
    }
}

/// A page of the application through which the attacker attacked.
#[derive(Debug, Clone)]
pub struct Endpoint {
    pub node: NodeIndex,
    pub host: Option<NodeIndex>,
    pub path: String,
    /// Empty if the log does not show the attack, which then was in a request's body or in the page being public.
    pub attacks: BTreeSet<WebAttack>,
    /// The attacked parameters, with the shape that legitimate values need.
    pub parameters: BTreeMap<String, Shape>,
    pub in_legitimate_use: bool,
}

/// A directory from which the web server ran a script that the attacker put there.
#[derive(Debug, Clone)]
pub struct UploadDirectory {
    pub script: NodeIndex,
    pub host: NodeIndex,
    pub path: String,
    pub legitimate_scripts: Vec<String>,
}
