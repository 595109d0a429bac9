//! Without an inventory or survey, a source probes far more than background noise.
//!
//! It is malicious if a host that it reached was compromised soon after. Otherwise it may be an internal scanner.
//!
//! ATT&CK: T1595.

use indexmap::IndexMap;
use itertools::Itertools;
use jiff::SignedDuration;
use stair_types::facts::Activity;
use stair_types::format::{format_count, format_list};
use stair_types::{Disposition, NodeClass, Rationale};

use crate::data::parameters;
use crate::facts::Facts;
use crate::findings::Findings;
use crate::graph::{EventGroup, NodeIndex};
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "persistent-scanner",
    tactic: "reconnaissance",
    technique: Some("T1595"),
    summary: "Without an inventory or survey, a source probes far more than background noise",
    phase: Phase::LogOnly(evaluate),
    order: 3,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    min_probes: u64,
    min_probe_kinds: usize,
    min_hosts: usize,
    max_suspected_scanners: usize,
    reconnaissance_window: SignedDuration,
});

fn evaluate(findings: &Findings, &Facts { hosts, .. }: &Facts) -> Vec<Signal> {
    if !hosts.is_empty() || findings.graph.iter_nodes().any(|(_, node)| node.in_inventory) {
        return Vec::new();
    }
    let mut signals = Vec::new();
    let graph = &findings.graph;
    let mut probes: IndexMap<NodeIndex, Vec<&EventGroup>> = IndexMap::new();
    for event in graph.events.iter().filter(|event| event.is_probe()) {
        let is_external = |source: &NodeIndex| {
            graph[*source].class == NodeClass::Address && !graph[*source].is_exempt_from_blocking()
        };
        if let Some(source) = event.remote.filter(is_external) {
            probes.entry(source).or_default().push(event);
        }
    }
    let mut scanners: IndexMap<NodeIndex, Rationale> = probes
        .iter()
        .filter_map(|(source, events)| Some((*source, detect_repeated_scanning(findings, *source, events)?)))
        .collect();
    scanners.sort_by_cached_key(|source, _| std::cmp::Reverse(probes[source].len()));

    let attacks = graph.events.iter().filter(|event| event.hostile && !event.is_failed_login());
    let compromised = attacks
        .filter_map(|event| Some((event.host.filter(|host| graph[*host].is_confirmed())?, event.get_first_time()?)));
    let compromise_times = compromised.into_grouping_map().min();
    // Either may have opened the connection.
    let contacts =
        graph.events.iter().flat_map(|event| [(event.remote, event.host, event), (event.host, event.remote, event)]);
    let precursors = contacts.filter_map(|(source, host, event)| {
        let ((source, rationale), compromised) = (scanners.get_key_value(&source?)?, *compromise_times.get(&host?)?);
        event.iter_times().find(|time| {
            *time <= compromised && compromised.duration_since(*time) <= PARAMETERS.reconnaissance_window
        })?;
        let text = format!(
            "{}, and was in touch with {} shortly before that was taken",
            rationale.text,
            graph[host?].get_label()
        );
        Some((*source, Rationale { text, ..rationale.clone() }))
    });
    let precursors = precursors.unique_by(|(source, _)| *source).collect_vec();
    let attacked = |event: &EventGroup| {
        event.hostile
            || event.is_suspicious() && matches!(event.observation.activity, Activity::Request { status: 200..300, .. })
    };
    let is_quiet = !graph.events.iter().any(attacked)
        && graph.iter_nodes().all(|(_, node)| node.disposition < Disposition::Suspected);
    for (source, rationale) in precursors {
        signals.push(Signal::attribute_attack(source, rationale));
    }
    for (source, rationale) in scanners.into_iter().take(if is_quiet { PARAMETERS.max_suspected_scanners } else { 0 }) {
        signals.push(Signal::suspect(source, rationale));
    }

    signals
}

fn detect_repeated_scanning(findings: &Findings, source: NodeIndex, probes: &[&EventGroup]) -> Option<Rationale> {
    let graph = &findings.graph;
    let count: u64 = probes.iter().map(|event| event.count).sum();
    let is_alert = |event: &&&EventGroup| matches!(event.observation.activity, Activity::Alert { .. });
    let kinds = probes.iter().filter(is_alert).map(|event| &event.observation.activity).unique().count();
    let hosts = probes.iter().filter_map(|event| event.host).unique().collect_vec();
    // A broken link is asked for again and again, and a scanner asks for many things.
    let varied = probes.len() as u64 >= PARAMETERS.min_probes;
    (varied || kinds >= PARAMETERS.min_probe_kinds || hosts.len() >= PARAMETERS.min_hosts).then(|| {
        let targets = if hosts.is_empty() {
            "the server".into()
        } else {
            format_list(hosts.iter().map(|host| graph[*host].get_label()))
        };
        probes[0].build_rationale(format!("{} probed {targets} {}", graph[source].name, format_count(count, "time")))
    })
}
