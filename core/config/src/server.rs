use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

/// Settings of `stair serve`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// An address and port. Any but a loopback address needs `tls`.
    pub listen: String,
    pub tls: Option<Tls>,
    /// Alerts that share an entity with an incident join it, if they are at most this far from its other alerts.
    pub related_minutes: u32,
    /// Deliveries of alerts that may wait to be stored. More get 429.
    pub max_waiting_deliveries: NonZeroU32,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:7477".into(),
            tls: None,
            related_minutes: 240,
            max_waiting_deliveries: const { NonZeroU32::new(1024).unwrap() },
        }
    }
}

/// PEM files, relative to the workspace.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The server's certificate, followed by its chain.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// The team server that commands and editors in this workspace use.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remote {
    pub url: SecureUrl,
    /// A PEM file with the authority to trust in place of the system's, relative to the workspace.
    pub ca_certificate: Option<PathBuf>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Slack {
    /// The id of the channel, such as `C0123456789`.
    pub channel: ChannelId,
    /// Users or user groups. With none, nobody can approve from Slack.
    #[serde(default)]
    pub approvers: Vec<SlackMember>,
    /// Users or user groups who answer questions and hear of unanswered proposals. With none, the approvers do.
    #[serde(default)]
    pub leads: Vec<SlackMember>,
    /// The token name of each Slack user who has a token too, so that they count as one approver.
    #[serde(default)]
    pub names: BTreeMap<String, String>,
    /// How long a proposal or question may go unanswered before the leads are called.
    #[serde(default = "get_default_escalation_seconds")]
    pub escalate_after_seconds: u32,
    #[serde(default = "get_default_slack_api_url")]
    pub api_url: SecureUrl,
}

fn get_default_escalation_seconds() -> u32 {
    600
}

fn get_default_slack_api_url() -> SecureUrl {
    SecureUrl("https://slack.com/api".into())
}

/// A URL that a token may be sent to: `https`, or `http` on loopback.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct SecureUrl(String);

impl SecureUrl {
    /// Without a trailing slash.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_loopback(&self) -> bool {
        Url::parse(&self.0).is_ok_and(|url| is_loopback(&url))
    }
}

impl TryFrom<String> for SecureUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let url = Url::parse(&text).map_err(|error| format!("{text:?} is not a URL: {error}"))?;
        if url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)) {
            Ok(Self(text.trim_end_matches('/').into()))
        } else {
            Err(format!("{text:?} must start with https://, because tokens cross a network only under TLS"))
        }
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => IpAddr::from(address).to_canonical().is_loopback(),
        None => false,
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct ChannelId(pub String);

impl TryFrom<String> for ChannelId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse_slack_id_prefix(&text) {
            Some('C' | 'G') => Ok(Self(text)),
            _ => Err(format!(
                "{text:?} is not a channel id such as C0123456789; Slack shows it in the channel's details"
            )),
        }
    }
}

/// The id of a Slack user (`U0123456789`) or user group (`S0123456789`).
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum SlackMember {
    User(String),
    Group(String),
}

impl TryFrom<String> for SlackMember {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match parse_slack_id_prefix(&text) {
            Some('U' | 'W') => Ok(Self::User(text)),
            Some('S') => Ok(Self::Group(text)),
            _ => Err(format!("{text:?} is not the id of a Slack user (U0123456789) or user group (S0123456789)")),
        }
    }
}

fn parse_slack_id_prefix(text: &str) -> Option<char> {
    let well_formed =
        text.chars().all(|character| character.is_ascii_uppercase() || character.is_ascii_digit() || character == '_');
    text.chars().next().filter(|_| well_formed && text.len() > 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plaintext_url_is_accepted_only_on_loopback() {
        for url in ["https://stair.example", "http://127.0.0.1:1/api/", "http://[::1]:1", "http://localhost:1"] {
            assert!(SecureUrl::try_from(url.to_owned()).is_ok(), "{url}");
        }
        for url in ["http://stair.example", "http://127.0.0.1.example", "http://localhost@stair.example", "stair:1"] {
            assert!(SecureUrl::try_from(url.to_owned()).is_err(), "{url}");
        }
    }

    #[test]
    fn display_names_are_rejected_as_slack_ids() {
        assert!(ChannelId::try_from("#security".to_owned()).is_err());
        assert!(SlackMember::try_from("@Sam".to_owned()).is_err());
        assert!(SlackMember::try_from("Sam".to_owned()).is_err());
        assert_eq!(SlackMember::try_from("S01".to_owned()), Ok(SlackMember::Group("S01".into())));
    }
}
