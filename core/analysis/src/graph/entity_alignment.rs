//! Entity alignment: a machine is one node under all its names and addresses.

use std::net::IpAddr;

use foldhash::{HashMap, HashSet};
use stair_config::Config;
use stair_types::NodeClass;
use stair_types::facts::Machine;

use super::entity_id::EntityId;
use super::{Graph, NodeIndex};
use stair_state::IncidentState;

fn format_address_id(address: IpAddr) -> String {
    EntityId::Address(address).to_string()
}

fn format_host_id(name: &str) -> String {
    EntityId::Host(name).to_string()
}

fn get_short_name(name: &str) -> String {
    name.split('.').next().unwrap_or(name).to_lowercase()
}

/// What the records together say of the names in each of them.
pub(super) struct HostNameIndex {
    /// Names that some record gives without a domain.
    bare: HashSet<String>,
    /// Names such as an agent's default, which several machines carry beside their own.
    shared: HashSet<String>,
}

impl HostNameIndex {
    pub fn from_machines<'a>(machines: impl Iterator<Item = &'a Machine>) -> Self {
        let mut bare = HashSet::default();
        let mut names_at: HashMap<IpAddr, HashSet<String>> = HashMap::default();
        for (name, address) in machines.filter_map(|machine| Some((machine.name.as_ref()?, machine.address))) {
            bare.extend((!name.contains('.')).then(|| name.to_lowercase()));
            if let Some(address) = address {
                names_at.entry(address).or_default().insert(get_short_name(name));
            }
        }
        let mut once = HashSet::default();
        let beside_another = names_at.into_values().filter(|names| names.len() > 1).flatten();
        Self { bare, shared: beside_another.filter(|name| !once.insert(name.clone())).collect() }
    }

    pub fn normalize_machine(&self, machine: &Machine) -> Machine {
        let name = machine.name.as_deref().and_then(|name| match get_short_name(name) {
            short if self.shared.contains(&short) && machine.address.is_some() => None,
            short if self.bare.contains(&short) => name.split('.').next(),
            _ => Some(name),
        });
        Machine { name: name.map(Into::into), address: machine.address }
    }
}

impl Graph {
    pub fn find_address(&self, address: IpAddr) -> Option<NodeIndex> {
        self.find_node(&format_address_id(address))
    }

    /// `web-1.example.com` is also the host that is known as plain `web-1`.
    pub fn find_host(&self, name: &str) -> Option<NodeIndex> {
        self.find_node(&format_host_id(name)).or_else(|| self.find_node(&format_host_id(name.split_once('.')?.0)))
    }

    pub fn get_or_add_address(&mut self, address: IpAddr) -> NodeIndex {
        self.find_address(address).unwrap_or_else(|| {
            let index =
                self.add_node(format_address_id(address), NodeClass::Address, &address.to_canonical().to_string());
            self[index].addresses.push(address.to_canonical());
            self[index].trusted = self.policy.is_trusted(address);
            index
        })
    }

    pub(super) fn add_inventory(&mut self, ledger: &IncidentState, config: &Config) {
        for (name, host) in &config.hosts {
            let index = self.add_node(format_host_id(name), NodeClass::Host, name);
            self[index].in_inventory = true;
            for address in &host.addresses {
                self.add_address_alias(index, *address);
            }
            for (service, address) in &host.services {
                self[index]
                    .service_ports
                    .extend(url::Url::parse(address).ok().and_then(|url| url.port_or_known_default()));
                self.get_or_add_artifact(NodeClass::Service, Some(index), service, service);
            }
        }
        for surveyed in &ledger.surveys {
            let index = self.get_or_add_host(&Machine { name: Some(surveyed.host.clone()), address: None });
            self.add_name_alias(index, &surveyed.survey.hostname);
            for address in &surveyed.survey.addresses {
                self.add_address_alias(index, *address);
            }
            if let Some(address) = surveyed.survey.access.address {
                let responder = self.get_or_add_address(address);
                self[responder].trusted = true;
            }
        }
    }

    /// A system that something happened to. Its record is trusted when it joins a name to an address.
    pub fn get_or_add_host(&mut self, machine: &Machine) -> NodeIndex {
        let name = machine.name.as_deref();
        let address = machine.address.filter(|address| name.is_none() || !address.is_loopback());
        let by_name = || self.find_host(name?);
        let index = match address.and_then(|address| self.find_address(address)).or_else(by_name) {
            Some(index) => index,
            None => match address {
                Some(address) => self.get_or_add_address(address),
                None => {
                    self.add_node(format_host_id(name.unwrap_or_default()), NodeClass::Host, name.unwrap_or_default())
                }
            },
        };
        self[index].class = NodeClass::Host;
        if let Some(name) = name {
            self.add_name_alias(index, name);
        }
        if let Some(address) = address {
            self.add_address_alias(index, address);
        }
        index
    }

    /// The other party. It chooses its own name, so that name never joins it to one of our hosts.
    pub fn get_or_add_remote(&mut self, machine: &Machine) -> NodeIndex {
        let name = machine.name.as_deref().unwrap_or_default();
        let Some(address) = machine.address else {
            return self
                .find_node(&format_host_id(name))
                .unwrap_or_else(|| self.add_node(format_host_id(name), NodeClass::Domain, name));
        };
        let index = self.get_or_add_address(address);
        let node = &mut self[index];
        if !name.is_empty() && !node.is_internal_asset() && node.aliases.is_empty() {
            node.aliases.push(name.to_owned());
        }
        index
    }

    fn add_name_alias(&mut self, index: NodeIndex, name: &str) {
        if !name.is_empty() && !self.ids.contains_key(&format_host_id(name)) {
            self.ids.insert(format_host_id(name), index);
            self[index].aliases.push(name.to_owned());
        }
    }

    fn add_address_alias(&mut self, index: NodeIndex, address: IpAddr) {
        if !address.is_loopback() && self.find_address(address).is_none() {
            self.ids.insert(format_address_id(address), index);
            self[index].addresses.push(address.to_canonical());
            self[index].aliases.push(address.to_canonical().to_string());
        }
    }
}
