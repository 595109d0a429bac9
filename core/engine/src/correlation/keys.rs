//! The keys by which an aggregated event is correlated with others.

use std::net::IpAddr;

use stair_config::Config;
use stair_types::facts::{Activity, AggregatedEvent, Machine, MentionedEntity, Observation, Threat};

use crate::store::entity_index::TimeSpan;

/// Every system has these, so two alerts that name one need not be about the same account.
const COMMON_ACCOUNTS: &[&str] = &[
    "admin",
    "administrator",
    "apache",
    "ec2-user",
    "guest",
    "nginx",
    "nobody",
    "root",
    "system",
    "ubuntu",
    "www-data",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Significance {
    /// Flows and statistics.
    Routine,
    /// Normal user activity, and sensor noise.
    Ordinary,
    Notable,
}

pub fn classify_significance(what: &Observation) -> Significance {
    match &what.activity {
        Activity::Routine { .. } => Significance::Routine,
        Activity::Request { parameters, .. } if parameters.iter().all(|it| it.attack.is_none()) => {
            Significance::Ordinary
        }
        Activity::Login { .. } | Activity::JobRan { .. } | Activity::Alert { threat: Threat::Noise, .. } => {
            Significance::Ordinary
        }
        _ => Significance::Notable,
    }
}

/// An aggregated event's part in a compromise.
pub enum AccessEvent {
    FailedLogin {
        source: IpAddr,
        host: Option<String>,
    },
    Login {
        source: IpAddr,
        host: Option<String>,
    },
    /// A command or an account change on `host`.
    HostActivity {
        host: String,
    },
}

impl AccessEvent {
    fn from_observation(what: &Observation, config: &Config) -> Option<Self> {
        let get_source = || what.remote.as_ref()?.address;
        let get_host = || list_machine_keys(what.host.as_ref()?, config).into_iter().next();
        match what.activity {
            Activity::LoginFailed { .. } => Some(Self::FailedLogin { source: get_source()?, host: get_host() }),
            Activity::Login { .. } => Some(Self::Login { source: get_source()?, host: get_host() }),
            Activity::Elevated { .. }
            | Activity::AccountCreated { .. }
            | Activity::AddedToGroup { .. }
            | Activity::PasswordChanged
            | Activity::CrontabEdited => Some(Self::HostActivity { host: get_host()? }),
            _ => None,
        }
    }
}

pub struct CorrelationKeys {
    pub access: Option<AccessEvent>,
    pub significance: Significance,
    pub span: TimeSpan,
    /// A line of a log, as opposed to a sensor's alert.
    pub is_logged: bool,
    names: Vec<String>,
    /// The length of the prefix of `names` that is written to the entity index.
    index_name_count: usize,
}

impl CorrelationKeys {
    /// `now` stands in for a time that the record lacks.
    pub fn from_event(behaviour: &AggregatedEvent, sender: &str, config: &Config, now: i64) -> Self {
        let what = &behaviour.what;
        let (weight, seconds) =
            (classify_significance(what), |time: Option<jiff::Timestamp>| time.map_or(now, |time| time.as_second()));
        let account = format_account_key(what);
        let mut names = Vec::new();
        if weight == Significance::Routine {
            names.push(format!("routine of {sender}"));
        }
        let before_host = names.len();
        names.extend(what.host.iter().flat_map(|host| list_machine_keys(host, config)));
        let title = if let Activity::Alert { title, .. } = &what.activity { Some(title.as_str()) } else { None };
        // Records that name no system are taken to be about the one that their sender watches.
        if names.len() == before_host && (title.is_none() || account.is_none()) {
            names.push(format!("unnamed system of {sender}: {}", title.unwrap_or_default()));
        }
        names.extend(account.clone().filter(|_| names.is_empty()));
        let system_name_count = if weight == Significance::Routine { 1 } else { names.len() };

        // The other party chooses its own name, and our own people and proxies reach every system.
        let to_untrusted =
            |address: IpAddr| Some(address).filter(|it| !config.policy.is_trusted(*it) && !what.relays.contains(it));
        let party = |address| list_machine_keys(&Machine { name: None, address: to_untrusted(address) }, config);
        names.extend(what.remote.iter().flat_map(|remote| match remote.address {
            Some(address) => party(address),
            None => list_machine_keys(remote, config),
        }));
        names.extend(account);
        for mention in &what.mentions {
            match mention {
                MentionedEntity::Address(address) => names.extend(party(*address)),
                MentionedEntity::Host(name) | MentionedEntity::Domain(name) => {
                    names.push(format_machine_key(name, config))
                }
                MentionedEntity::Hash(id) | MentionedEntity::CloudResource(id) => {
                    names.push(format!("object {}", id.to_lowercase()))
                }
                MentionedEntity::Account(_) | MentionedEntity::File(_) | MentionedEntity::Process(_) => {}
            }
        }
        let span = TimeSpan { first: seconds(behaviour.get_first_time()), last: seconds(behaviour.get_last_time()) };
        let ties = if weight == Significance::Notable { names.len() } else { system_name_count };
        Self {
            access: AccessEvent::from_observation(what, config),
            significance: weight,
            span,
            is_logged: title.is_none(),
            names,
            index_name_count: ties,
        }
    }

    /// The names to look up in the entity index.
    pub fn get_lookup_names(&self) -> &[String] {
        &self.names
    }

    /// The names to index. A benign client is excluded, or one request would join two incidents.
    pub fn get_index_names(&self) -> &[String] {
        &self.names[..self.index_name_count]
    }
}

/// Ignores brute-forced account names, since every source tries the same ones.
fn format_account_key(what: &Observation) -> Option<String> {
    let guessed = matches!(
        what.activity,
        Activity::LoginFailed { .. } | Activity::Alert { threat: Threat::PasswordGuessing, .. }
    );
    let name = what.account.as_ref().filter(|_| !guessed || what.host.is_none())?.to_lowercase();
    (!name.is_empty() && !COMMON_ACCOUNTS.contains(&name.as_str())).then(|| format!("account {name}"))
}

/// A host of the inventory has one name, however the record spells it.
fn list_machine_keys(machine: &Machine, config: &Config) -> Vec<String> {
    let address =
        machine.address.filter(|address| !address.is_loopback() && !address.is_unspecified()).map(|address| {
            let known = config.hosts.iter().find(|(_, host)| host.addresses.contains(&address));
            known.map_or_else(|| format!("machine {address}"), |(name, _)| format_machine_key(name, config))
        });
    machine.name.iter().map(|name| format_machine_key(name, config)).chain(address).collect()
}

fn format_machine_key(name: &str, config: &Config) -> String {
    let name = name.trim_end_matches('.');
    let short = name.split_once('.').map(|(short, _)| short);
    let known = short.filter(|short| config.hosts.keys().any(|host| host.eq_ignore_ascii_case(short)));
    format!("machine {}", known.unwrap_or(name).to_lowercase())
}
