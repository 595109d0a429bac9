//! Applies the evidence and feedback that arrived after closure to the stored findings.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use stair_api::Disposition;
use stair_types::schema::StoredFindings;

/// A three-way merge. `baseline` and `current` are both derived with the running rules and configuration, from the
/// events up to closure and from all events. Only the later events can make them differ, so each item that differs is
/// taken from `current`, and every other item from `stored`.
pub fn merge_findings(stored: &StoredFindings, baseline: &StoredFindings, current: &StoredFindings) -> StoredFindings {
    let versions = [stored, baseline, current];
    let mut nodes = merge_list(versions.map(|it| &it.nodes[..]), |node| &node.id);
    let mut edges = merge_list(versions.map(|it| &it.edges[..]), |edge| (&edge.from, &edge.to, edge.kind, &edge.label));

    // An edge can be taken from one version while only that version has its nodes.
    let mut missing_ids: HashSet<_> = edges.iter().flat_map(|edge| [&edge.from, &edge.to]).collect();
    for node in &nodes {
        missing_ids.remove(&node.id);
    }
    nodes.extend(current.nodes.iter().chain(&stored.nodes).filter(|node| missing_ids.remove(&node.id)).cloned());
    nodes.sort_by_key(|node| Reverse(node.state.max(Disposition::Observed)));
    edges.sort_by_key(|edge| edge.kind);
    StoredFindings {
        title: merge_value(versions.map(|it| &it.title)),
        severity: merge_value(versions.map(|it| &it.severity)),
        headlines: merge_list(versions.map(|it| &it.headlines[..]), |line| line),
        techniques: merge_list(versions.map(|it| &it.techniques[..]), |technique| &technique.id),
        follow_ups: merge_list(versions.map(|it| &it.follow_ups[..]), |line| line),
        coverage_gaps: merge_list(versions.map(|it| &it.coverage_gaps[..]), |gap| &gap.id),
        open_stages: merge_value(versions.map(|it| &it.open_stages)),
        containing_files: merge_list(versions.map(|it| &it.containing_files[..]), |pair| pair),
        former_node_ids: stored.former_node_ids.iter().chain(&current.former_node_ids).unique().cloned().collect(),
        nodes,
        edges,
    }
}

fn merge_value<T: Clone + PartialEq>([stored, baseline, current]: [&T; 3]) -> T {
    if baseline == current { stored.clone() } else { current.clone() }
}

/// In the order of `current`, followed by the items that only `stored` has.
fn merge_list<'a, T: Clone + PartialEq, K: Hash + Eq>(versions: [&'a [T]; 3], get_key: impl Fn(&'a T) -> K) -> Vec<T> {
    let [stored, baseline, current] = versions;
    if baseline == current {
        return stored.to_vec();
    }
    let [stored_by_key, baseline_by_key, current_by_key] =
        versions.map(|items| items.iter().map(|item| (get_key(item), item)).collect::<HashMap<_, _>>());
    let merged = current.iter().filter_map(|item| {
        let key = get_key(item);
        if baseline_by_key.get(&key) == Some(&item) { stored_by_key.get(&key).copied() } else { Some(item) }
    });
    let only_stored = stored.iter().filter(|item| {
        let key = get_key(item);
        !baseline_by_key.contains_key(&key) && !current_by_key.contains_key(&key)
    });
    merged.chain(only_stored).cloned().collect()
}
