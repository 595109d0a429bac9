use std::collections::BTreeMap;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Host {
    pub addresses: Vec<IpAddr>,
    /// How Stair reaches it. Without this, its steps are manual.
    pub via: Option<TransportKind>,
    /// As the tool of `via` takes it.
    pub target: Option<String>,
    /// Further arguments for that tool. Relative paths start at the workspace.
    pub args: Vec<String>,
    /// How long one request to it may take. The default is 180.
    pub timeout_seconds: Option<std::num::NonZeroU32>,
    /// What must stay up, as `http://`, `https://` or `tcp://` addresses.
    pub services: BTreeMap<String, ServiceUrl>,
    /// A replica that may break. When a model abstains, its change is tried there and taken back, with no approval.
    pub twin: Option<Box<Host>>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct ServiceUrl(pub url::Url);

impl TryFrom<String> for ServiceUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_complete = |url: &url::Url| {
            ["http", "https", "tcp"].contains(&url.scheme()) && url.has_host() && url.port_or_known_default().is_some()
        };
        let url = url::Url::parse(&text).ok().filter(is_complete);
        url.map(Self).ok_or_else(|| format!("{text:?} is not a URL such as http://10.0.0.10/ or tcp://10.0.0.10:22"))
    }
}

impl std::ops::Deref for ServiceUrl {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.as_str()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TransportKind {
    Local,
    Ssh,
    Docker,
    Kubectl,
    Command,
}
