//! The incident graph: one node for each real object, and one edge for each repeated behaviour.

mod builder;
mod entity_alignment;
mod entity_id;
mod event_group;
mod process_key;
mod proxies;
mod times;

use std::net::IpAddr;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use petgraph::graph::DiGraph;
pub use petgraph::graph::NodeIndex;
use stair_config::{Config, Policy};
use stair_types::facts::Platform;
use stair_types::{AnalystAssertion, Disposition, EdgeKind, EvidenceRef, NodeClass, Rationale};

use self::entity_id::EntityId;
pub use self::event_group::EventGroup;
pub use self::process_key::derive_process_key;
use stair_state::IncidentState;

const MAX_RATIONALES: usize = 4;

#[derive(Debug, Clone)]
pub struct Node {
    pub id: String,
    pub class: NodeClass,
    pub name: String,
    pub aliases: Vec<String>,
    /// The machine that an artifact is on.
    pub host: Option<NodeIndex>,
    pub addresses: Vec<IpAddr>,
    pub in_inventory: bool,
    /// The ports of the services that must stay up on a host.
    pub service_ports: Vec<u16>,
    pub trusted: bool,
    /// A proxy that forwards other clients' requests.
    pub relay: bool,
    pub platform: Platform,
    pub disposition: Disposition,
    /// The probability that it is the attacker's, or compromised.
    pub probability: f64,
    pub rationales: Vec<Rationale>,
    /// An analyst's assertion of whether it is hostile, which no evidence overrides.
    pub asserted_hostile: Option<bool>,
    pub must_stay_up: bool,
    /// Orders nodes of the same standing for people.
    pub priority: u64,
    pub evidence: Vec<EvidenceRef>,
}

impl Node {
    /// What people call it: a host by its name and an account by its whole address, where a record gives those.
    pub fn get_label(&self) -> &str {
        let is_bare =
            self.class == NodeClass::Account || self.is_internal_asset() && self.name.parse::<IpAddr>().is_ok();
        self.aliases.iter().find(|alias| is_bare && alias.parse::<IpAddr>().is_err()).unwrap_or(&self.name)
    }

    pub fn is_confirmed(&self) -> bool {
        self.disposition == Disposition::Confirmed
    }

    /// An analyst asserted that it is not the attacker's.
    pub fn is_asserted_benign(&self) -> bool {
        self.asserted_hostile == Some(false)
    }

    /// Policy trusts it, or an analyst cleared it.
    pub fn is_allowlisted(&self) -> bool {
        self.trusted || self.is_asserted_benign()
    }

    /// A system that we run: it can be compromised, but it is never simply "the attacker".
    pub fn is_internal_asset(&self) -> bool {
        self.class == NodeClass::Host
    }

    /// An address that is in question, and that Stair may block.
    pub fn is_blockable(&self) -> bool {
        self.disposition >= Disposition::Suspected
            && self.class == NodeClass::Address
            && !self.is_exempt_from_blocking()
    }

    /// Whether cutting it off would hurt our own people or clients.
    pub fn is_exempt_from_blocking(&self) -> bool {
        self.in_inventory || self.relay || self.must_stay_up || self.is_allowlisted()
    }
}

#[derive(Debug, Clone)]
pub struct Link {
    pub kind: EdgeKind,
    pub label: String,
    pub technique: Option<String>,
    /// An index into [`Graph::event_groups`], for a link that logs show.
    pub event_index: Option<usize>,
}

#[derive(Debug, Clone, Default)]
pub struct Graph {
    pub inner: DiGraph<Node, Link>,
    pub events: Vec<EventGroup>,
    /// Every id that a node has had, since alignment can join two.
    ids: HashMap<String, NodeIndex>,
    /// Analysts' assertions, by node id, for nodes that the investigation is yet to add.
    pending_assertions: HashMap<String, (bool, Rationale)>,
    pending_must_stay_up: HashSet<String>,
    /// Every id that was ever called hostile, in order.
    asserted_hostile_ids: Vec<String>,
    /// For addresses that the investigation adds after the graph is built.
    policy: Policy,
}

impl std::ops::Index<NodeIndex> for Graph {
    type Output = Node;

    fn index(&self, index: NodeIndex) -> &Node {
        &self.inner[index]
    }
}

impl std::ops::IndexMut<NodeIndex> for Graph {
    fn index_mut(&mut self, index: NodeIndex) -> &mut Node {
        &mut self.inner[index]
    }
}

impl Graph {
    pub fn build(ledger: &IncidentState, config: &Config) -> Self {
        let mut graph = Self::default();
        graph.add_inventory(ledger, config);
        graph.add_events(ledger, config);
        graph.reassign_proxied_requests(ledger);
        if config.hosts.is_empty() {
            graph.infer_proxies();
        }
        for (statement, cursor) in &ledger.assertions {
            graph.apply_assertion(statement, *cursor);
        }
        for node in graph.inner.node_weights_mut() {
            node.trusted |= node.addresses.iter().any(|address| config.policy.is_trusted(*address));
        }
        graph.policy = config.policy.clone();
        graph
    }

    pub fn find_node(&self, id: &str) -> Option<NodeIndex> {
        self.ids.get(id).copied()
    }

    pub fn iter_nodes(&self) -> impl Iterator<Item = (NodeIndex, &Node)> {
        self.inner.node_indices().map(|index| (index, &self.inner[index]))
    }

    /// The name of a host, or a placeholder where the logs name none.
    pub fn get_host_name(&self, host: Option<NodeIndex>) -> &str {
        host.map_or("the server", |host| &self[host].name)
    }

    pub fn get_source_name(&self, party: Option<NodeIndex>) -> &str {
        party.map_or("An unknown source", |party| &self[party].name)
    }

    /// An analyst's verdict on the entity `id`, even if it has no node yet: `true` for hostile.
    pub(crate) fn get_assertion(&self, id: &str) -> Option<bool> {
        let get_pending = || self.pending_assertions.get(id).map(|(hostile, _)| *hostile);
        self.find_node(id).map_or_else(get_pending, |index| self[index].asserted_hostile)
    }

    /// Whether an analyst declared the entity `id` hostile, even if it has no node yet.
    pub fn is_asserted_hostile(&self, id: &str) -> bool {
        self.get_assertion(id) == Some(true)
    }

    /// The paths on `host` that an analyst declared hostile, with or without a node.
    pub fn list_asserted_files(&self, host: NodeIndex) -> Vec<String> {
        let asserted = self.asserted_hostile_ids.iter().filter(|id| self.is_asserted_hostile(id));
        let paths = asserted.filter_map(|id| EntityId::parse_key(id, NodeClass::File, &self[host].name));
        paths.unique().map(Into::into).collect()
    }

    /// The node for an account, file or other object. `key` tells it from others of its class on the host.
    pub fn get_or_add_artifact(
        &mut self,
        class: NodeClass,
        host: Option<NodeIndex>,
        key: &str,
        name: &str,
    ) -> NodeIndex {
        let id = self.format_artifact_id(class, host, key);
        self.find_node(&id).unwrap_or_else(|| {
            let index = self.add_node(id, class, name);
            self[index].host = host;
            index
        })
    }

    pub fn find_artifact(&self, class: NodeClass, host: Option<NodeIndex>, key: &str) -> Option<NodeIndex> {
        self.find_node(&self.format_artifact_id(class, host, key))
    }

    pub fn format_artifact_id(&self, class: NodeClass, host: Option<NodeIndex>, key: &str) -> String {
        EntityId::Artifact { class, host: host.map_or("", |host| &self[host].name), key }.to_string()
    }

    pub fn get_or_add_account(&mut self, host: Option<NodeIndex>, name: &str) -> NodeIndex {
        self.get_or_add_artifact(NodeClass::Account, host, name, name)
    }

    /// Raises a node's standing, and returns whether that changed it.
    pub fn escalate_disposition(
        &mut self,
        index: NodeIndex,
        standing: Disposition,
        belief: f64,
        rationale: Rationale,
    ) -> bool {
        let node = &mut self[index];
        if node.is_asserted_benign() || standing < node.disposition {
            return false;
        }
        let raised = standing > node.disposition;
        if raised {
            node.rationales.clear();
        }
        (node.disposition, node.probability) = (standing, node.probability.max(belief));
        if node.rationales.len() < MAX_RATIONALES && node.rationales.iter().all(|known| known.text != rationale.text) {
            node.rationales.push(rationale);
        }
        raised
    }

    pub fn confirm_node(&mut self, index: NodeIndex, rationale: Rationale) -> bool {
        self.escalate_disposition(index, Disposition::Confirmed, 1.0, rationale)
    }

    pub fn suspect_node(&mut self, index: NodeIndex, belief: f64, rationale: Rationale) -> bool {
        self.escalate_disposition(index, Disposition::Suspected, belief, rationale)
    }

    /// Adds an attack edge that the investigation inferred, unless the two are already joined.
    pub fn add_attack_edge(&mut self, from: NodeIndex, to: NodeIndex, label: &str, technique: Option<&str>) {
        if from != to && !self.inner.contains_edge(from, to) {
            let link = Link {
                kind: EdgeKind::Attack,
                label: label.into(),
                technique: technique.map(Into::into),
                event_index: None,
            };
            self.inner.add_edge(from, to, link);
        }
    }

    fn add_node(&mut self, id: String, class: NodeClass, name: &str) -> NodeIndex {
        let index = self.inner.add_node(Node {
            id: id.clone(),
            class,
            name: name.to_owned(),
            aliases: Vec::new(),
            host: None,
            addresses: Vec::new(),
            in_inventory: false,
            service_ports: Vec::new(),
            trusted: false,
            relay: false,
            platform: Platform::Unknown,
            disposition: Disposition::Observed,
            probability: 0.0,
            rationales: Vec::new(),
            asserted_hostile: None,
            must_stay_up: self.pending_must_stay_up.contains(&id),
            priority: 0,
            evidence: Vec::new(),
        });
        if let Some((hostile, rationale)) = self.pending_assertions.remove(&id) {
            self.set_verdict(index, hostile, rationale);
        }
        self.ids.insert(id, index);
        index
    }

    /// An artifact's id names its host, which later evidence may have given another name.
    fn resolve_current_id(&self, id: &str) -> String {
        let renamed = || {
            let EntityId::Artifact { class, host, key } = EntityId::parse(id)? else { return None };
            Some(self.format_artifact_id(class, Some(self.find_host(host)?), key))
        };
        renamed().unwrap_or_else(|| id.to_owned())
    }

    /// Whether anything but failed logins and probes from the address `id` became known after `cursor`.
    fn has_acted_since(&self, id: &str, cursor: u64) -> bool {
        let address = self.find_node(id);
        let mut later = self
            .events
            .iter()
            .filter(|event| address.is_some() && event.remote == address && event.last_seen_cursor > cursor);
        later.any(|event| !event.is_failed_login() && !event.is_probe())
    }

    fn apply_assertion(&mut self, statement: &AnalystAssertion, cursor: u64) {
        let (id, hostile) = match statement {
            AnalystAssertion::Hostile { node } => (node, Some(true)),
            AnalystAssertion::Benign { node } => (node, Some(false)),
            AnalystAssertion::Shared { node } if !self.has_acted_since(node, cursor) => (node, Some(false)),
            AnalystAssertion::Shared { node } | AnalystAssertion::MustStayUp { node } => (node, None),
            AnalystAssertion::Forbid { .. } | AnalystAssertion::Allow { .. } => return,
        };
        let id = &self.resolve_current_id(id);
        self.asserted_hostile_ids.extend((hostile == Some(true)).then(|| id.clone()));
        let index = self.find_node(id).or_else(|| match EntityId::parse(id)? {
            EntityId::Address(address) => Some(self.get_or_add_address(address)),
            _ => None,
        });
        let rationale = |hostile| {
            let word = if hostile { "hostile" } else { "legitimate" };
            Rationale::new(format!("A responder stated that it is {word}"), Vec::new())
        };
        match (index, hostile) {
            (Some(index), Some(hostile)) => self.set_verdict(index, hostile, rationale(hostile)),
            (Some(index), None) => self[index].must_stay_up = true,
            (None, Some(hostile)) => drop(self.pending_assertions.insert(id.clone(), (hostile, rationale(hostile)))),
            (None, None) => drop(self.pending_must_stay_up.insert(id.clone())),
        }
    }

    fn set_verdict(&mut self, index: NodeIndex, hostile: bool, rationale: Rationale) {
        let node = &mut self[index];
        node.asserted_hostile = Some(hostile);
        (node.disposition, node.probability) =
            if hostile { (Disposition::Confirmed, 1.0) } else { (Disposition::Cleared, 0.0) };
        node.rationales = vec![rationale];
    }
}
