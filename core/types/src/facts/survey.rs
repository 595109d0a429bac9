use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use crate::{ActionId, string_enum};
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Serialize};

string_enum!(Section { Processes, Sockets, Logs, Accounts, Keys, Persistence, Files, Web, Services });

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Survey {
    /// What was looked at. Only there does absence mean anything.
    pub sections: Vec<Section>,
    /// What could not be read, or was cut off at a limit: a clause each, whose text is stable between surveys.
    pub gaps: Vec<String>,
    /// Sections that were read only in part, so that absence from them proves nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub incomplete_sections: Vec<Section>,
    /// Paths that were looked for by name, and do not exist.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub absent_paths: Vec<String>,
    /// Firewall changes that should be active on the host, and are not loaded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost_changes: Vec<ActionId>,
    pub hostname: String,
    pub addresses: Vec<IpAddr>,
    /// By the host's clock.
    pub taken: Timestamp,
    pub utc_offset_seconds: i32,
    /// The POSIX `TZ` rule that ends `/etc/localtime`, which says when daylight saving time applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone_rule: Option<String>,
    pub access: ManagementAccess,
    pub accounts: Vec<Account>,
    pub entries: Vec<PersistenceEntry>,
    /// The file of every entry, every process's program, the account databases, all setuid files, every script under
    /// a web root, private keys, shell histories, files that entries, processes or the call name, every recently changed
    /// program, setting and temporary file, and the most recently changed data files. Sorted by path.
    pub files: Vec<File>,
    pub processes: Vec<Process>,
    pub sockets: Vec<Socket>,
    pub sites: Vec<Site>,
    /// Effective options of running services, such as `sshd` (from `sshd -T`) and `redis`, with lower-case names.
    /// A password's value is "set" or empty.
    pub services: BTreeMap<String, BTreeMap<String, String>>,
    /// The inventory's services of this host that do not answer.
    pub services_down: Vec<String>,
    /// Senders of queued mail, with how many messages each has.
    pub mail_queue: BTreeMap<String, u64>,
}

/// Their members can become root.
pub const ADMINISTRATOR_GROUPS: [&str; 5] = ["sudo", "wheel", "admin", "root", "docker"];

impl Survey {
    /// The host's rule if it agrees with the host's clock, and otherwise the clock's offset.
    pub fn get_time_zone(&self) -> TimeZone {
        let offset = Offset::from_seconds(self.utc_offset_seconds).unwrap_or(Offset::UTC);
        let zone = self.time_zone_rule.as_deref().and_then(|rule| TimeZone::posix(rule).ok());
        zone.filter(|zone| zone.to_offset(self.taken) == offset).unwrap_or_else(|| TimeZone::fixed(offset))
    }

    /// Whether every section was requested. `incomplete_sections` says which were read only in part.
    pub fn has_all_sections(&self) -> bool {
        self.sections == <Section as strum::VariantArray>::VARIANTS
    }
}

/// Stair's management connection, as the host sees it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ManagementAccess {
    pub address: Option<IpAddr>,
    pub account: String,
    /// The `SHA256:…` fingerprint of the key.
    pub key: Option<String>,
}

string_enum!(Password { Set, Empty, Locked });

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    /// The primary one first, by its number if it has no name.
    pub groups: Vec<String>,
    pub home: String,
    pub shell: String,
    pub password: Password,
    /// The day of the last password change, from the shadow file.
    pub password_changed: Option<jiff::civil::Date>,
    /// Whether the previous version of the account database (`/etc/passwd-`) has it, if there is one.
    pub in_backup: Option<bool>,
}

string_enum!(PersistenceKind {
    /// A line of a crontab, or an `at` job.
    Job,
    SshKey,
    /// A line of a shell profile, an rc file or the preload list, or a systemd unit's `Exec…` line.
    Startup,
    SudoRule,
});

/// One line that grants access or runs something. Comments and blank lines are left out, as are start-up files that
/// match their package or `/etc/skel`; of a file that only differs from `/etc/skel`, just the differing lines are listed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PersistenceEntry {
    pub kind: PersistenceKind,
    pub path: String,
    pub line: u32,
    /// The whole line.
    pub text: String,
    /// Whom it runs as, lets in or empowers. A sudo rule for a group has `%group`.
    pub account: Option<String>,
    /// A job's or start-up entry's command, or a key's `SHA256:…` fingerprint.
    pub value: String,
}

string_enum!(PackageStatus { No, Intact, Modified });

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub owner: String,
    /// Permission bits, with setuid and setgid.
    pub mode: u32,
    pub size: u64,
    /// ctime, to the nanosecond: `touch` cannot set it back.
    pub changed: Timestamp,
    pub modified: Timestamp,
    pub born: Option<Timestamp>,
    pub packaged: PackageStatus,
    pub sha256: Option<String>,
    /// A system program that has the same content.
    pub copy_of: Option<String>,
    /// For a private SSH key, the fingerprint of its public half.
    pub key: Option<String>,
    /// All of a script, the start and end of another text file, or the printable runs there of a binary one. Never for
    /// a private key or the shadow file. It can hold other secrets, so it is never shown.
    pub text: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// `PID:START`, with the start in clock ticks since boot: what capabilities take, so a reused pid is never hit.
    pub identity: String,
    pub parent: u32,
    pub account: String,
    pub started: Timestamp,
    pub program: String,
    pub program_deleted: bool,
    pub command: String,
    pub directory: String,
    /// The client that its environment names (`SSH_CONNECTION`, `SSH_CLIENT` or `REMOTE_ADDR`).
    pub client: Option<IpAddr>,
    /// The account that logged in, from the audit login uid or `SUDO_USER`.
    pub login: Option<String>,
}

/// TCP and UDP.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Socket {
    pub local: SocketAddr,
    /// `None` for a listener. A connection that is still being opened counts.
    pub peer: Option<SocketAddr>,
    pub pids: Vec<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// "nginx" or "apache".
    pub server: String,
    pub ports: Vec<u16>,
    pub root: Option<String>,
    /// The accounts that the server's workers and its script interpreters run as.
    pub accounts: Vec<String>,
    /// Where it passes requests on to, as `host:port`.
    pub upstreams: Vec<String>,
}

impl Process {
    pub fn get_program_name(&self) -> &str {
        self.program.rsplit('/').next().unwrap_or_default()
    }
}
