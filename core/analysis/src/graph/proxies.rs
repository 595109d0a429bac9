//! Which parties only forward requests, and for whom.

use std::net::IpAddr;

use foldhash::{HashMap, HashSet};
use stair_config::Config;
use stair_types::facts::{Activity, Machine};

use super::{EventGroup, Graph, NodeIndex};
use stair_state::IncidentState;

fn get_request_path(event: &EventGroup) -> Option<&str> {
    match &event.observation.activity {
        Activity::Request { path, .. } => Some(path),
        _ => None,
    }
}

/// How many benign clients an unknown address must forward for before its forwarding header is trusted.
const MIN_RELAY_CLIENTS: usize = 2;
/// A client with at least this many ordinary requests, and this share of all requests, stands for many clients.
const MIN_PROXY_REQUESTS: u64 = 50;
const MIN_PROXY_SHARE: f64 = 0.9;

impl Graph {
    /// Anyone can send a forwarding header. It is trusted from our own systems, and from an address that sends it
    /// with every request, for several clients that attack nothing.
    pub(super) fn list_trusted_relays(&self, ledger: &IncidentState, config: &Config) -> HashSet<IpAddr> {
        let requests = ledger.aggregates.keys().filter_map(|(what, _)| match &what.activity {
            Activity::Request { parameters, .. } => {
                Some((what, parameters.iter().any(|parameter| parameter.attack.is_some())))
            }
            _ => None,
        });
        let mut clients: HashMap<IpAddr, HashMap<Option<&Machine>, bool>> = HashMap::default();
        let mut direct_attackers = HashSet::default();
        for (what, attack) in requests {
            match what.relays.last() {
                Some(relay) => *clients.entry(*relay).or_default().entry(what.remote.as_ref()).or_default() |= attack,
                None if attack => direct_attackers.extend(what.remote.as_ref().and_then(|remote| remote.address)),
                None => {}
            }
        }
        let believed = clients.into_iter().filter(|(relay, clients)| {
            let ours = self.find_address(*relay).is_some_and(|node| self[node].in_inventory);
            let benign_count = clients.values().filter(|attacked| !**attacked).count();
            let behaves = benign_count >= MIN_RELAY_CLIENTS && !direct_attackers.contains(relay);
            ours || relay.is_loopback() || config.policy.is_trusted(*relay) || behaves
        });
        believed.map(|(relay, _)| relay).collect()
    }

    /// With no inventory to say so, an internal address that sends nearly all of a site's ordinary requests is its proxy.
    pub(super) fn infer_proxies(&mut self) {
        let mut requests: HashMap<Option<NodeIndex>, HashMap<NodeIndex, (u64, u64)>> = HashMap::default();
        for event in &self.events {
            if let (Activity::Request { status, .. }, Some(client)) = (&event.observation.activity, event.remote) {
                let (all, ordinary) = requests.entry(event.host).or_default().entry(client).or_default();
                *all += event.count;
                *ordinary += if *status < 400 && !event.is_suspicious() { event.count } else { 0 };
            }
        }
        for clients in requests.into_values() {
            let total: u64 = clients.values().map(|(all, _)| all).sum();
            for (client, (all, ordinary)) in clients {
                let stands_for_many =
                    ordinary >= MIN_PROXY_REQUESTS.max(all / 2) && all as f64 >= MIN_PROXY_SHARE * total as f64;
                let is_internal =
                    self[client].addresses.iter().any(|address| stair_types::facts::is_internal(*address));
                self[client].relay |= stands_for_many && is_internal;
            }
        }
    }

    /// Behind one of our own proxies, the proxy's log knows the client and the backend's knows where the request ran.
    /// So each request in the proxy's log moves to the backend that served it, and the backend's copy is set aside.
    pub(super) fn reassign_proxied_requests(&mut self, ledger: &IncidentState) {
        let forwarding = ledger
            .surveys
            .iter()
            .filter(|surveyed| surveyed.survey.sites.iter().any(|site| !site.upstreams.is_empty()));
        let proxies: HashSet<NodeIndex> = forwarding.filter_map(|surveyed| self.find_host(&surveyed.host)).collect();
        let logging: HashSet<_> = self
            .events
            .iter()
            .filter(|event| event.is_from_host_log && get_request_path(event).is_some())
            .filter_map(|event| event.host)
            .collect();
        let mut backends: HashMap<(NodeIndex, String), NodeIndex> = HashMap::default();
        for event in &mut self.events {
            let proxy = [event.relay, event.remote]
                .into_iter()
                .flatten()
                .find(|peer| proxies.contains(peer) && Some(*peer) != event.host);
            let (Some(proxy), Some(backend), Some(path)) = (proxy, event.host, get_request_path(event)) else {
                continue;
            };
            self.inner[proxy].relay = true;
            if logging.contains(&proxy) {
                backends.insert((proxy, path.to_owned()), backend);
                event.superseded = true;
            }
        }
        for event in self.events.iter_mut().filter(|event| !event.superseded) {
            let backend = event
                .host
                .zip(get_request_path(event))
                .and_then(|(proxy, path)| backends.get(&(proxy, path.to_owned())));
            if let Some(backend) = backend {
                (event.relay, event.host) = (event.host, Some(*backend));
            }
        }
    }
}
