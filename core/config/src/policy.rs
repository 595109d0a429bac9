use std::net::IpAddr;
use std::num::NonZeroU32;

use ipnet::{IpNet, Ipv4Net};
use schemars::JsonSchema;
use serde::Deserialize;
use stair_api::Impact;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Our own people and systems: never blocked, and not hostile by default.
    pub trusted: Vec<Network>,
    /// Accounts, paths (with all below them), domains and services that Stair never changes.
    pub protected: Vec<String>,
    /// Stair reads and proposes, and changes nothing.
    pub shadow: bool,
    /// How long a block or a rate limit lasts, up to a year.
    pub block_minutes: NonZeroU32,
    /// How long isolation lasts, unless restoration lifts it sooner.
    pub isolation_minutes: NonZeroU32,
    /// Of the rules that match a step, the strictest wins. With none, reading is allowed and a change is asked for.
    pub rules: Vec<PolicyRule>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            trusted: Vec::new(),
            protected: Vec::new(),
            shadow: false,
            block_minutes: const { NonZeroU32::new(7 * 24 * 60).unwrap() },
            isolation_minutes: const { NonZeroU32::new(4 * 60).unwrap() },
            rules: Vec::new(),
        }
    }
}

impl Policy {
    pub fn is_trusted(&self, address: IpAddr) -> bool {
        self.trusted.iter().any(|network| network.0.contains(&address.to_canonical()))
    }
}

/// It matches a step that fits each of its lists. An empty list fits everything.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyRule {
    /// Names, in which `*` stands for anything.
    #[serde(default)]
    pub capabilities: Vec<String>,
    /// Of none, low, medium and high.
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub impacts: Vec<Impact>,
    /// Names, in which `*` stands for anything.
    #[serde(default)]
    pub hosts: Vec<String>,
    pub decision: PolicyDecision,
    /// Shown when the rule forbids a step.
    pub reason: Option<String>,
}

/// From the most lenient to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum PolicyDecision {
    Allow,
    Ask,
    TwoApprovers,
    Forbid,
}

/// `*` in `pattern` matches any sequence of characters in `name`.
pub fn matches_pattern(pattern: &str, name: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == name };
    let Some(mut rest) = name.strip_prefix(head) else { return false };
    let (middle, end) = tail.rsplit_once('*').unwrap_or(("", tail));
    for part in middle.split('*') {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    rest.ends_with(end)
}

/// An address, or a range such as `192.0.2.0/24`. Never IPv4-mapped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Network(pub IpNet);

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network: IpNet = text
            .parse()
            .map(|address: IpAddr| address.into())
            .or_else(|_| text.parse())
            .map_err(|_| format!("{text:?} is neither an IP address nor a CIDR range such as 192.0.2.0/24"))?;
        Ok(Self(match (network.addr(), network.addr().to_canonical()) {
            (IpAddr::V6(_), IpAddr::V4(mapped)) if network.prefix_len() >= 96 => {
                Ipv4Net::new_assert(mapped, network.prefix_len() - 96).trunc().into()
            }
            _ => network.trunc(),
        }))
    }
}
