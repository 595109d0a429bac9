//! The read-only inputs of planning.

use stair_analysis::graph::NodeIndex;
use stair_analysis::investigation::Findings;
use stair_config::Workspace;
use stair_harness::{Catalog, Manifest};
use stair_state::IncidentState;
use stair_types::goals::Goal;

/// An incident's state and findings, with the configuration and the capability catalog.
#[derive(Clone, Copy)]
pub struct IncidentContext<'a> {
    pub state: &'a IncidentState,
    pub findings: &'a Findings,
    pub workspace: &'a Workspace,
    pub catalog: &'a Catalog,
}

impl<'a> IncidentContext<'a> {
    pub fn list_reachable_hosts(&self) -> impl Iterator<Item = NodeIndex> {
        let inventory = self.workspace.config.hosts.keys().filter_map(|name| self.findings.graph.find_host(name));
        inventory.filter(|host| self.is_reachable(Some(*host)))
    }

    /// The capabilities that declare `goal`, in catalog order.
    pub(super) fn list_capabilities(self, goal: Goal) -> impl Iterator<Item = &'a Manifest> {
        self.catalog.iter().filter(move |manifest| goal.is_declared_in(&manifest.achieves))
    }

    /// Whether `host` has a configured transport and is not recorded as unreachable.
    pub fn is_reachable(&self, host: Option<NodeIndex>) -> bool {
        host.map(|host| &self.findings.graph[host]).is_some_and(|node| {
            let configured = self.workspace.config.hosts.get(&node.name).is_some_and(|host| host.via.is_some());
            node.in_inventory && configured && !self.state.unreachable.contains_key(&node.name)
        })
    }
}
