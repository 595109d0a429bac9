//! Adds the events from logs and alerts, with their nodes and edges.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use itertools::Itertools;
use jiff::SignedDuration;
use stair_config::Config;
use stair_types::facts::{Activity, Machine, MentionedEntity, Observation, Platform, Threat};
use stair_types::redaction::redact_text;
use stair_types::{EdgeKind, NodeClass};

use super::entity_alignment::HostNameIndex;
use super::times::{apply_host_zone, find_unsampled_interval, has_occurrence};
use super::{EventGroup, Graph, Link, NodeIndex};
use stair_state::{CitedSighting, EventAggregate, IncidentState};

/// How long after a log line an alert may repeat it.
const COPY_TOLERANCE: SignedDuration = SignedDuration::from_mins(1);
/// The same, where the two name different hosts.
const OTHER_HOST_COPY_TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

impl Graph {
    pub(super) fn add_events(&mut self, ledger: &IncidentState, config: &Config) {
        let reported = ledger.aggregates.keys().filter(|(_, origin)| origin.is_none());
        let machines: IndexSet<_> = reported.filter_map(|(what, _)| what.host.as_ref()).collect();
        let naming = HostNameIndex::from_machines(machines.iter().copied());
        // Records that give both a name and an address go first, so that those giving either find one node.
        for machine in machines.into_iter().filter(|machine| machine.name.is_some() && machine.address.is_some()) {
            self.get_or_add_host(&naming.normalize_machine(machine));
        }
        let relays = self.list_trusted_relays(ledger, config);
        let (fetched, reported): (Vec<_>, Vec<_>) = ledger.aggregates.iter().partition(|((_, host), _)| host.is_some());

        let surveys = ledger.surveys.iter();
        let time_zones: HashMap<_, _> =
            surveys.map(|surveyed| (self.find_host(&surveyed.host), surveyed.survey.get_time_zone())).collect();
        let get_zone = |host: Option<NodeIndex>| time_zones.get(&Some(host?));

        // An alert is usually a copy of a line in the host's own log, which has the right host and time zone.
        let mut originals: HashMap<_, Vec<usize>> = HashMap::default();
        let identity = |what: &'_ Arc<Observation>| (what.remote.clone(), what.account.clone(), what.activity.clone());
        for ((what, origin), merged) in fetched {
            let host = self.get_or_add_host(&Machine { name: origin.clone(), address: None });
            originals.entry(identity(what)).or_default().push(self.events.len());
            self.add_event(what, Some(host), &apply_host_zone(what, merged, get_zone(Some(host))), true, &relays);
        }
        let only_host = config.hosts.keys().exactly_one().ok().and_then(|name| self.find_host(name));
        for ((what, _), merged) in reported {
            let host = self.resolve_reported_host(what, &naming, !config.hosts.is_empty());
            let copies = if originals.is_empty() { None } else { originals.get(&identity(what)) };
            let same_host =
                |index: &&usize| host.is_none_or(|host| !self[host].in_inventory) || self.events[**index].host == host;
            let copies = copies.into_iter().flatten().filter(same_host).copied().collect_vec();
            let Some(&first_copy) = copies.first() else {
                let on_a_host = !matches!(what.platform, Platform::Cloud | Platform::Identity);
                let host = host.or(only_host.filter(|_| on_a_host));
                self.add_event(what, host, &apply_host_zone(what, merged, get_zone(host)), false, &relays);
                continue;
            };
            // What the fetched logs lack was rotated away, erased or logged later, and is an event of its own.
            let is_fetched = |sighted: &CitedSighting| {
                copies.iter().map(|index| &self.events[*index]).any(|copy| {
                    let is_other_host = host != copy.host && what.host.as_ref().is_some_and(|it| it.name.is_some());
                    let tolerance = if is_other_host { OTHER_HOST_COPY_TOLERANCE } else { COPY_TOLERANCE };
                    has_occurrence(copy, sighted, get_zone(copy.host).unwrap_or(&jiff::tz::TimeZone::UTC), tolerance)
                })
            };
            let unmatched = merged.sightings.iter().filter(|sighted| !is_fetched(sighted)).cloned().collect_vec();
            let fetched_count = self.events[first_copy].count;
            if unmatched.is_empty() {
                self.events[first_copy].count = fetched_count.max(merged.count);
                continue;
            }
            let host = host.or(self.events[first_copy].host);
            let mut remainder = merged.clone();
            remainder.count = merged.count.saturating_sub(fetched_count).max(unmatched.len() as u64);
            let is_sampled = remainder.count > unmatched.len() as u64;
            remainder.sightings = Arc::new(unmatched);
            let index = self.events.len();
            self.add_event(what, host, &apply_host_zone(what, &remainder, get_zone(host)), false, &relays);
            self.events[index].unsampled_interval =
                find_unsampled_interval(&apply_host_zone(what, merged, get_zone(host))).filter(|_| is_sampled);
        }
    }

    fn resolve_reported_host(
        &mut self,
        what: &Observation,
        naming: &HostNameIndex,
        has_inventory: bool,
    ) -> Option<NodeIndex> {
        let threat = if let Activity::Alert { threat, .. } = what.activity { Some(threat) } else { None };
        let is_noise = threat == Some(Threat::Noise) || matches!(what.activity, Activity::Routine { .. });
        let on_a_machine = matches!(threat, Some(Threat::Exploit | Threat::DenialOfService))
            || threat.is_some() && matches!(what.platform, Platform::Linux | Platform::Windows);
        match &what.host {
            // Being one end of a connection does not make an address ours, and loopback is any machine's.
            Some(Machine { name: None, address: Some(address) }) if is_noise || address.is_loopback() => {
                let node = self.get_or_add_address(*address);
                if address.is_loopback() {
                    (!has_inventory).then(|| self.get_or_add_unnamed_host())
                } else {
                    Some(node)
                }
            }
            Some(machine) => Some(self.get_or_add_host(&naming.normalize_machine(machine))),
            None => (on_a_machine && !has_inventory).then(|| self.get_or_add_unnamed_host()),
        }
    }

    fn get_or_add_unnamed_host(&mut self) -> NodeIndex {
        self.get_or_add_host(&Machine { name: Some(self.get_host_name(None).into()), address: None })
    }

    fn add_event(
        &mut self,
        what: &Arc<Observation>,
        host: Option<NodeIndex>,
        merged: &EventAggregate,
        fetched: bool,
        relays: &HashSet<IpAddr>,
    ) {
        let peer = what.relays.last().copied();
        let is_request = matches!(what.activity, Activity::Request { .. });
        let is_lateral = matches!(what.activity, Activity::Alert { threat: Threat::LateralMovement, .. });
        let believed = peer.filter(|peer| !is_request || relays.contains(peer));
        let relay = believed.map(|address| self.get_or_add_address(address));
        let remote = match (peer, believed) {
            (Some(forger), None) => Some(self.get_or_add_address(forger)),
            _ => what.remote.as_ref().map(|machine| self.get_or_add_remote(machine)),
        };
        let account =
            what.account.as_deref().filter(|name| !name.is_empty()).map(|name| self.get_or_add_account(host, name));
        let mentions: Vec<_> =
            what.mentions.iter().filter_map(|mention| self.resolve_mention(mention, host, account)).collect();
        if let Activity::Elevated { to, .. } = &what.activity {
            self.get_or_add_account(host, to);
        }
        if let Some(relay) = relay {
            self[relay].relay = true;
        }
        let windows_peer = remote.filter(|_| what.platform == Platform::Windows && is_lateral);
        for node in [host, account, windows_peer].into_iter().flatten() {
            if self[node].platform == Platform::Unknown {
                self[node].platform = what.platform;
            }
        }
        for node in [remote, host, relay, account].into_iter().flatten().chain(mentions.iter().copied()) {
            let node = &mut self[node];
            // Each level of severity counts four times the one below.
            node.priority += merged.count << (2 * what.severity as u32);
            node.trusted |= node.addresses.iter().any(IpAddr::is_loopback);
            if node.evidence.len() < 3 {
                node.evidence.extend(merged.sightings.first().map(|sighted| sighted.evidence_ref.clone()));
            }
        }
        let event = EventGroup {
            observation: what.clone(),
            remote,
            host,
            relay,
            account,
            mentions,
            count: merged.count,
            sightings: merged.sightings.clone(),
            unsampled_interval: find_unsampled_interval(merged),
            has_unknown_zone: merged.assumed_offset_seconds.is_some(),
            samples: merged.samples.clone(),
            is_from_host_log: fetched,
            first_seen_cursor: merged.first_seen_cursor,
            last_seen_cursor: merged.last_seen_cursor,
            hostile: false,
            superseded: false,
        };
        let ends = match (remote, account, host, event.mentions.first()) {
            (Some(remote), Some(account), ..) => Some((remote, account)),
            (Some(from), _, Some(host), _) | (_, Some(from), Some(host), _) => Some((from, host)),
            (_, _, Some(host), Some(&object)) => Some((host, object)),
            (Some(remote), _, None, _) => Some((remote, self.get_or_add_unnamed_host())),
            _ => None,
        };
        if let Some((from, to)) = ends {
            let technique = what.technique.clone();
            let link = Link {
                kind: EdgeKind::Activity,
                label: event.format_label(),
                technique,
                event_index: Some(self.events.len()),
            };
            self.inner.add_edge(from, to, link);
        }
        self.events.push(event);
    }

    fn resolve_mention(
        &mut self,
        mention: &MentionedEntity,
        host: Option<NodeIndex>,
        account: Option<NodeIndex>,
    ) -> Option<NodeIndex> {
        if let (MentionedEntity::Account(address), Some(account)) = (mention, account)
            && address.split_once('@').is_some_and(|(name, _)| name == self[account].name)
        {
            if !self[account].aliases.contains(address) {
                self[account].aliases.push(address.clone());
            }
            return None;
        }
        Some(match mention {
            MentionedEntity::Address(address) => self.get_or_add_address(*address),
            MentionedEntity::Host(name) => self.get_or_add_host(&Machine { name: Some(name.clone()), address: None }),
            MentionedEntity::Domain(name) => {
                self.get_or_add_remote(&Machine { name: Some(name.clone()), address: None })
            }
            MentionedEntity::Account(name) => self.get_or_add_account(host, name),
            MentionedEntity::File(path) => self.get_or_add_artifact(NodeClass::File, host, path, path),
            MentionedEntity::Process(command) => self.get_or_add_artifact(
                NodeClass::Process,
                host,
                &super::derive_process_key(command),
                &redact_text(command),
            ),
            MentionedEntity::Hash(hash) => self.get_or_add_artifact(NodeClass::Hash, None, hash, hash),
            MentionedEntity::CloudResource(name) => {
                self.get_or_add_artifact(NodeClass::CloudResource, None, name, name)
            }
        })
    }
}
