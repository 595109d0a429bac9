//! Assigns the endpoints of a packet to the roles of affected host and remote party.

use crate::is_internal;
use crate::normalize::is_unicast;
use crate::parsed_event::ParsedEvent;
use crate::threat::{ThreatClassification, VictimRole};
use crate::{Machine, MentionedEntity, Threat};

const DNS_PORT: u16 = 53;
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
const FIRST_EPHEMERAL_PORT: u16 = 32_768;
const SERVICE_PORTS: [u16; 14] = [1433, 1521, 2049, 3128, 3306, 3389, 5060, 5432, 5900, 5985, 6379, 8000, 8080, 8443];

#[derive(Debug, Default)]
pub struct Endpoint {
    pub machine: Option<Machine>,
    pub port: Option<u16>,
}

impl Endpoint {
    fn is_internal(&self) -> Option<bool> {
        self.machine.as_ref()?.address.map(is_internal)
    }

    /// Lower for a port that is more likely to be a listening port.
    fn classify_port(&self) -> Option<u8> {
        Some(match self.port.filter(|port| *port > 0)? {
            ..FIRST_UNPRIVILEGED_PORT => 0,
            port if SERVICE_PORTS.contains(&port) => 0,
            FIRST_EPHEMERAL_PORT.. => 2,
            _ => 1,
        })
    }
}

#[derive(Debug, Default)]
pub struct Flow {
    pub source: Endpoint,
    pub destination: Endpoint,
    /// Whether `source` opened the connection, if the record states it.
    pub from_client: Option<bool>,
}

impl Flow {
    pub fn assign_roles(mut self, event: &mut ParsedEvent, classification: ThreatClassification) {
        for end in [&mut self.source, &mut self.destination] {
            end.machine.take_if(|machine| machine.address.is_some_and(|address| !is_unicast(address)));
        }
        // Scans and DoS attacks use arbitrary source ports, so the port does not identify the client.
        let is_unsolicited = matches!(classification.threat, Threat::Scan | Threat::DenialOfService)
            && classification.victim != VictimRole::Source;
        let is_reply =
            self.source.classify_port() == Some(0) && self.destination.classify_port() > Some(0) && !is_unsolicited;
        let from_client = self.from_client.unwrap_or(!is_reply);
        let (client, server) =
            if from_client { (self.source, self.destination) } else { (self.destination, self.source) };
        event.what.port = server.port.filter(|port| *port > 0);

        let boundary = client.is_internal().zip(server.is_internal()).filter(|(client, server)| client != server);
        let is_client_local = match (boundary, classification.victim) {
            (Some((client_is_internal, _)), _) => client_is_internal,
            (None, VictimRole::Client) => true,
            (None, VictimRole::Server) => false,
            (None, VictimRole::Source) => from_client,
        };
        let (host, mut remote) =
            if is_client_local { (client.machine, server.machine) } else { (server.machine, client.machine) };
        // An external target of a local host, and a DNS resolver, are third parties and not attackers.
        if is_client_local && (classification.victim == VictimRole::Server || event.what.port == Some(DNS_PORT))
            || remote == host
        {
            let third_party = remote.take().filter(|remote| Some(remote) != host.as_ref());
            if let Some(address) = third_party.and_then(|third_party| third_party.address) {
                event.add_mention(MentionedEntity::Address(address));
            }
        }
        (event.what.host, event.what.remote) = (host, remote);
    }
}
