//! The output of intake. These types are stored in the event log.

use std::net::IpAddr;

use crate::{RecordCounts, Severity, string_enum};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ParsedInput {
    pub records: RecordCounts,
    pub formats: Vec<String>,
    /// The first unreadable records, as line and cause.
    pub problems: Vec<(u64, String)>,
    /// In order of first appearance.
    pub behaviours: Vec<AggregatedEvent>,
    /// The number of records dropped at the aggregation limit, least severe first.
    pub unlisted: u64,
    /// What was not analysed, a clause each. They become the incident's coverage gaps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
}

/// For stored parse results that have `unlisted` records and predate `gaps`.
pub const UNLISTED_RECORDS_GAP: &str = "distinct behaviours exceeded the limit, so some records were not analysed";

impl ParsedInput {
    /// `gaps`, or for a stored parse result that predates that field, the gap that `unlisted` implies.
    pub fn list_gaps(&self) -> impl Iterator<Item = &str> {
        let implied = (self.unlisted > 0 && self.gaps.is_empty()).then_some(UNLISTED_RECORDS_GAP);
        self.gaps.iter().map(String::as_str).chain(implied)
    }
}

/// All records with the same `what` and `assumed_offset_seconds`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AggregatedEvent {
    pub what: Observation,
    pub count: u64,
    /// In order. All of them for logins, commands and answered attacks; otherwise the first and the last few.
    pub sightings: Vec<Sighting>,
    /// A few distinct examples of what merging left out: request targets with their query, or an alert's details.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<String>,
    /// The UTC offset with which its times were read, if the records state no zone and that of their host is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assumed_offset_seconds: Option<i32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "CompactSighting", into = "CompactSighting")]
pub struct Sighting {
    pub line: u64,
    pub time: Option<Timestamp>,
    /// For a login, when the log shows that session ending.
    pub until: Option<Timestamp>,
}

/// Sightings are most of an event log, so they are stored as numbers: each time is seconds and nanoseconds.
#[derive(Serialize, Deserialize)]
struct CompactSighting(u64, Option<(i64, i32)>, Option<(i64, i32)>);

impl From<Sighting> for CompactSighting {
    fn from(Sighting { line, time, until }: Sighting) -> Self {
        let parts = |time: Timestamp| (time.as_second(), time.subsec_nanosecond());
        Self(line, time.map(parts), until.map(parts))
    }
}

impl TryFrom<CompactSighting> for Sighting {
    type Error = jiff::Error;

    fn try_from(CompactSighting(line, time, until): CompactSighting) -> Result<Self, jiff::Error> {
        let whole = |parts: Option<_>| parts.map(|(second, nanosecond)| Timestamp::new(second, nanosecond)).transpose();
        Ok(Self { line, time: whole(time)?, until: whole(until)? })
    }
}

/// Parties are named by role, not by the direction of a packet.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Observation {
    pub activity: Activity,
    /// The other party: the client or attacker, or for a beacon the address that is called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote: Option<Machine>,
    /// The system that it happened to. Never a sensor that only watched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Machine>,
    /// Proxies between `remote` and `host`. A client can forge the header that names `remote` behind them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub relays: Vec<IpAddr>,
    /// The port of the service involved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// Bare, with no domain. For sudo, who ran it; for a change to an account, the account changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// Everything else that the record names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mentions: Vec<MentionedEntity>,
    pub platform: Platform,
    pub severity: Severity,
    /// An ATT&CK id, the record's own or derived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub technique: Option<String>,
}

/// At least one field is set. With both, the record says that they are the same machine.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Machine {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Canonical: never IPv4-mapped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MentionedEntity {
    Address(IpAddr),
    Host(String),
    Domain(String),
    Account(String),
    File(String),
    /// A command line, or else the program's name.
    Process(String),
    Hash(String),
    /// An instance, access key, bucket, role or container.
    CloudResource(String),
}

string_enum!(Platform { Linux, Windows, Cloud, Identity, Unknown });

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "is", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Activity {
    /// One per attempt, however many lines the attempt wrote. `service` is "ssh", "su", "imap", "windows" and so on.
    LoginFailed {
        service: String,
        unknown_account: bool,
    },
    /// `key` is the `SHA256:…` fingerprint of a public key.
    Login {
        service: String,
        method: LoginMethod,
        key: Option<String>,
    },
    /// Through sudo or su.
    Elevated {
        to: String,
        command: String,
        directory: Option<String>,
        allowed: bool,
    },
    AccountCreated {
        uid: Option<u32>,
    },
    AddedToGroup {
        group: String,
    },
    PasswordChanged,
    CrontabEdited,
    JobRan {
        command: String,
    },
    /// `path` is decoded and normalised, without the query. `parameters` are sorted by name.
    Request {
        method: String,
        path: String,
        status: u16,
        parameters: Vec<Parameter>,
    },
    /// A detection by another tool. `blocked` says that the tool stopped it.
    Alert {
        title: String,
        threat: Threat,
        blocked: bool,
    },
    /// Read, and of no interest except for the parties that it names.
    Routine {
        title: String,
    },
}

string_enum!(LoginMethod { Password, Key, Other });

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Parameter {
    /// Empty for an attack in the path itself or in a header.
    pub name: String,
    pub shape: Shape,
    pub attack: Option<WebAttack>,
}

string_enum!(
    /// The narrowest class that a decoded value fits. Each includes the ones before it.
    Shape {
        /// Digits, or empty.
        Number,
        /// ASCII letters, digits and `_.-@:`, with no `..` and no leading dash.
        Word,
        /// Words joined by `/`, not starting with one.
        Path,
        /// Also spaces, commas, `+`, letters of any script, and one apostrophe.
        Text,
        Anything,
    }
);

string_enum!(WebAttack {
    SqlInjection,
    CommandInjection,
    ShellCommand,
    PathTraversal,
    CodeInjection,
    CrossSiteScripting
});

string_enum!(Threat {
    /// Protocol anomalies, policy and informational rules.
    Noise,
    Misconfiguration,
    /// Port and vulnerability scans, and traffic flagged only for its source's reputation.
    Scan,
    PasswordGuessing,
    Exploit,
    WebShell,
    Malware,
    /// `host` calls `remote`.
    Beacon,
    Exfiltration,
    Ransomware,
    DenialOfService,
    StolenCredentials,
    /// From `remote` to `host`, both ours.
    LateralMovement,
    PrivilegeEscalation,
    Persistence,
    Execution,
    Discovery,
    DefenceEvasion,
    Other,
});

impl Threat {
    /// Whether the victim is the one that opens the connection.
    pub fn is_outbound(self) -> bool {
        matches!(self, Self::Beacon | Self::Malware | Self::Exfiltration | Self::Ransomware)
    }
}

impl AggregatedEvent {
    pub fn list_times(&self) -> impl Iterator<Item = Timestamp> + '_ {
        self.sightings.iter().filter_map(|sighting| sighting.time)
    }

    pub fn get_first_time(&self) -> Option<Timestamp> {
        self.list_times().min()
    }

    pub fn get_last_time(&self) -> Option<Timestamp> {
        self.list_times().max()
    }
}

impl Threat {
    /// The ATT&CK technique for an alert that names none.
    pub fn get_technique(self) -> Option<&'static str> {
        Some(match self {
            Self::Scan => "T1595",
            Self::PasswordGuessing => "T1110",
            Self::Exploit => "T1190",
            Self::WebShell => "T1505.003",
            Self::Malware => "T1204",
            Self::Beacon => "T1071",
            Self::Exfiltration => "T1041",
            Self::Ransomware => "T1486",
            Self::DenialOfService => "T1498",
            Self::StolenCredentials => "T1078",
            Self::LateralMovement => "T1021",
            Self::PrivilegeEscalation => "T1068",
            Self::Execution => "T1059",
            Self::Discovery => "T1082",
            Self::DefenceEvasion => "T1562",
            Self::Noise | Self::Misconfiguration | Self::Persistence | Self::Other => return None,
        })
    }
}

impl Observation {
    /// An attack in a request that the server did not refuse. Its samples are the attacker's commands.
    pub fn is_answered_attack(&self) -> bool {
        matches!(&self.activity, Activity::Request { parameters, status, .. }
            if parameters.iter().any(|parameter| parameter.attack.is_some()) && !(400..500).contains(status))
    }
}

/// Whether the address can only be on one's own network.
pub fn is_internal(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            let shared = matches!(address.octets(), [100, 64..128, ..]);
            address.is_private() || address.is_loopback() || address.is_link_local() || shared
        }
        IpAddr::V6(address) => address.is_loopback() || address.is_unique_local() || address.is_unicast_link_local(),
    }
}

impl Machine {
    pub fn from_address(address: IpAddr) -> Self {
        Self { name: None, address: Some(address) }
    }

    /// One machine from two records of it. Where they differ, the first holds.
    pub fn merge_records(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        match (first, second) {
            (Some(first), Some(second)) => {
                Some(Self { name: first.name.or(second.name), address: first.address.or(second.address) })
            }
            (first, second) => first.or(second),
        }
    }
}
