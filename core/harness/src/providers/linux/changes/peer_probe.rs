//! Another host's view of a firewall rule. Stair's own address is exempt from every rule, so its view proves little.

use serde::{Deserialize, Serialize};
use stair_api::Result;

use super::firewall::{Firewall, PacketMatch, Rule};
use crate::providers::linux::transport::{HostConnection, Script};

/// Probing it would add a line to the log that the investigation reads.
const SSH_PORT: u16 = 22;

/// A host that could reach a port before the change.
#[derive(Debug, Serialize, Deserialize)]
pub struct PeerProbe {
    pub host: String,
    address: String,
    port: u16,
    /// Whether the rule is meant to allow it.
    allowed: bool,
}

pub enum PeerProbeResult {
    Confirmed(String),
    UnexpectedlyBlocked(String),
    UnexpectedlyAllowed(String),
}

impl PeerProbe {
    /// Prefers a host that the rule must allow, since blocking a client is the worse error.
    pub fn select_peer<'a>(
        subject: &HostConnection,
        firewall: &Firewall,
        others: impl Iterator<Item = &'a HostConnection>,
    ) -> Option<Self> {
        let address = subject.host.addresses.first()?.to_string();
        let own_port = firewall.rules[0].iter().find_map(|rule| match rule {
            Rule::Drop(PacketMatch::ToPort(port) | PacketMatch::Flooding(port)) => Some(*port),
            _ => None,
        });
        let service_ports = subject.host.services.values().filter_map(|url| url.0.port_or_known_default());
        let port = own_port
            .or_else(|| service_ports.into_iter().find(|port| *port != SSH_PORT))
            .filter(|port| *port != SSH_PORT)?;
        let is_rate_limit = firewall.rules[0].iter().any(|rule| matches!(rule, Rule::Drop(PacketMatch::Flooding(_))));
        let is_listed = |link: &HostConnection| {
            link.host.addresses.iter().any(|own| firewall.networks.iter().any(|network| network.contains(own)))
        };
        let others = others.filter(|link| link.name != subject.name && !link.host.addresses.is_empty());
        let link = others.min_by_key(|link| !is_listed(link))?;
        let witness = Self { host: link.name.clone(), address, port, allowed: is_rate_limit || is_listed(link) };
        witness.can_connect(link).ok()?.then_some(witness)
    }

    fn can_connect(&self, link: &HostConnection) -> Result<bool> {
        let output = link
            .run_checked(&Script::from_call("probe_briefly", ["tcp", &self.address, &self.port.to_string(), "", ""]))?;
        Ok(output.get_text("probes").trim() == "0 up")
    }

    /// `None` if the probing host is unreachable.
    pub fn probe_port(&self, link: &HostConnection) -> Option<PeerProbeResult> {
        let (host, port) = (&self.host, self.port);
        let is_connected = self.can_connect(link).ok()? || self.allowed && self.can_connect(link).ok()?;
        Some(match (self.allowed, is_connected) {
            (true, true) => PeerProbeResult::Confirmed(format!("{host} still reaches port {port}")),
            (false, false) => PeerProbeResult::Confirmed(format!("{host} no longer reaches port {port}")),
            (true, false) => PeerProbeResult::UnexpectedlyBlocked(format!("it shut {host} out of port {port}")),
            (false, true) => PeerProbeResult::UnexpectedlyAllowed(format!("{host} still reaches port {port}")),
        })
    }
}
