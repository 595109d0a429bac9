//! The title, the severity and the few lines that a responder needs.

use std::cmp::Reverse;

use itertools::Itertools;
use stair_api::format::{format_count, format_label, format_list, truncate_chars};
use stair_api::{Disposition, NodeClass, Severity};
use stair_types::facts::{Activity, Threat};

use stair_analysis::graph::{EventGroup, Graph, Node, NodeIndex};
use stair_analysis::investigation::Findings;
use stair_planning::objectives::IncidentContext;

const MAX_LINES_PER_KIND: usize = 3;
const MINOR_ALERT_LABEL: &str = "minor alert";
const MAX_LINE_CHARS: usize = 220;

/// How a title names each threat, most severe first.
const THREAT_TITLES: [(Threat, &str); 13] = [
    (Threat::Ransomware, "Ransomware on"),
    (Threat::Exfiltration, "Data theft from"),
    (Threat::WebShell, "Web shell on"),
    (Threat::LateralMovement, "Lateral movement through"),
    (Threat::StolenCredentials, "Stolen credentials:"),
    (Threat::Beacon, "Command and control from"),
    (Threat::Malware, "Malware on"),
    (Threat::PrivilegeEscalation, "Privilege escalation on"),
    (Threat::Persistence, "Persistence on"),
    (Threat::Execution, "Code execution on"),
    (Threat::DenialOfService, "Denial of service against"),
    (Threat::Exploit, "Exploit attempts against"),
    (Threat::PasswordGuessing, "Brute force against"),
];

pub struct Headlines {
    pub title: String,
    pub severity: Severity,
    pub lines: Vec<String>,
}

pub fn build_headlines(case: IncidentContext) -> Headlines {
    let findings = case.findings;
    let (title, severity) = derive_title(case);
    let reported = [
        describe_initial_access,
        describe_artifacts,
        describe_compromised_assets,
        describe_attackers,
        describe_unattributed_alerts,
    ]
    .map(|lines| lines(findings))
    .concat();
    let doubts = describe_suspected_nodes(findings, &reported);
    let lines = [reported, doubts, describe_suppressed_events(findings)];
    Headlines {
        title,
        severity,
        lines: lines.concat().iter().map(|line| truncate_chars(line, MAX_LINE_CHARS)).unique().collect(),
    }
}

/// Highest priority first.
fn rank_nodes(graph: &Graph, nodes: impl IntoIterator<Item = NodeIndex>) -> impl Iterator<Item = &Node> {
    nodes.into_iter().unique().map(|node| &graph[node]).sorted_by_key(|node| Reverse(node.priority))
}

fn format_names(graph: &Graph, nodes: impl IntoIterator<Item = NodeIndex>) -> String {
    let names = format_list(rank_nodes(graph, nodes).map(|node| truncate_chars(node.get_label(), 40)).unique());
    if names.is_empty() { graph.get_host_name(None).into() } else { names }
}

fn derive_title(case: IncidentContext) -> (String, Severity) {
    let (findings, graph) = (case.findings, &case.findings.graph);
    let hosts = || format_names(graph, findings.list_compromised_hosts());
    let hostile = || graph.events.iter().filter(|event_group| event_group.hostile);
    let worst = hostile().max_by_key(|event_group| (event_group.observation.severity, event_group.count));
    let find_confirmed_threat = |(threat, prefix): &(Threat, &str)| {
        let nodes =
            findings.threats.iter().filter(|(node, threats)| threats.contains(threat) && graph[**node].is_confirmed());
        let nodes = nodes.map(|(node, _)| *node).collect_vec();
        let severity = if *threat == Threat::Ransomware {
            Severity::Critical
        } else {
            worst?.observation.severity.max(Severity::High)
        };
        (!nodes.is_empty()).then(|| (format!("{prefix} {}", format_names(graph, nodes)), severity))
    };
    let attempted = |(threat, prefix): &(Threat, &str)| {
        let event_groups = hostile()
            .filter(|event_group| {
                event_group.get_threat() == Some(*threat)
                    && (event_group.remote.is_some() || event_group.mentions.is_empty())
            })
            .collect_vec();
        let severity =
            event_groups.iter().map(|event_group| event_group.observation.severity).max()?.max(Severity::Medium);
        Some((
            format!("{prefix} {}", format_names(graph, event_groups.iter().filter_map(|event_group| event_group.host))),
            severity,
        ))
    };
    let (severe_titles, attempts) = (&THREAT_TITLES[..2], &THREAT_TITLES[THREAT_TITLES.len() - 3..]);
    let web_shell =
        || findings.upload_directories.first().map(|_| (format!("Web shell on {}", hosts()), Severity::Critical));
    let endpoint = || {
        let endpoint = findings.endpoints.first()?;
        Some((
            format!("Attack on {} at {}", truncate_chars(&endpoint.path, 60), format_names(graph, endpoint.host)),
            Severity::High,
        ))
    };
    let break_in = findings.sessions.iter().find(|session| session.hostile).map(|login| {
        let entered = |host| format_names(graph, findings.list_compromised_hosts().chain([host]));
        let host_suffix = login.host.map(|host| format!(" on {}", entered(host))).unwrap_or_default();
        (
            format!("Break-in as {}{host_suffix}", truncate_chars(graph[login.account].get_label(), 40)),
            Severity::Critical,
        )
    });
    let intrusion =
        || findings.list_compromised_hosts().next().map(|_| (format!("Intrusion on {}", hosts()), Severity::High));
    let possible = |(threat, prefix): &(Threat, &str)| {
        let nodes = findings
            .threats
            .iter()
            .filter(|(_, threats)| threats.contains(threat))
            .map(|(node, _)| *node)
            .collect_vec();
        let title = || format!("Possible {} {}", prefix.to_lowercase(), format_names(graph, nodes.iter().copied()));
        worst.filter(|_| !nodes.is_empty()).map(|event_group| (title(), event_group.observation.severity))
    };
    let alerted =
        || worst.map(|event_group| (truncate_chars(&event_group.format_label(), 80), event_group.observation.severity));
    let scanned = || {
        let scanners = filter_by_disposition(graph, Disposition::Suspected).collect_vec();
        (!scanners.is_empty())
            .then(|| (format!("Suspicious activity from {}", format_names(graph, scanners)), Severity::Low))
    };
    // An earlier step of the intrusion may give the title, but must not lower the severity.
    let min_severity = break_in.as_ref().map_or(Severity::Info, |(_, severity)| *severity);
    (severe_titles.iter().find_map(find_confirmed_threat))
        .or_else(web_shell)
        .or_else(endpoint)
        .map(|(title, severity)| (title, severity.max(min_severity)))
        .or(break_in)
        .or_else(|| THREAT_TITLES[..THREAT_TITLES.len() - attempts.len()].iter().find_map(find_confirmed_threat))
        .or_else(intrusion)
        .or_else(|| attempts.iter().find_map(attempted))
        .or_else(|| THREAT_TITLES[..THREAT_TITLES.len() - attempts.len()].iter().find_map(possible))
        .or_else(alerted)
        .or_else(scanned)
        .unwrap_or_else(|| {
            (format!("Nothing hostile in {}", format_count(case.state.record_counts.read, "record")), Severity::Info)
        })
}

fn filter_by_disposition(graph: &Graph, standing: Disposition) -> impl Iterator<Item = NodeIndex> {
    graph.iter_nodes().filter(move |(_, node)| node.disposition == standing).map(|(index, _)| index)
}

fn get_first_reason(node: &Node) -> Option<String> {
    node.rationales.first().map(|ground| ground.text.clone())
}

fn describe_initial_access(findings: &Findings) -> Vec<String> {
    let logins = findings.sessions.iter().filter(|session| session.hostile).map(|session| session.account).unique();
    let entry_nodes = logins.chain(findings.endpoints.iter().map(|endpoint| endpoint.node));
    entry_nodes.filter_map(|node| get_first_reason(&findings.graph[node])).take(MAX_LINES_PER_KIND).collect()
}

fn describe_artifacts(findings: &Findings) -> Vec<String> {
    let graph = &findings.graph;
    let classes = findings.list_confirmed_artifacts().map(|(node, _)| graph[node].class).counts();
    let kinds = classes.into_iter().sorted().map(|(class, count)| format_count(count, &format_label(class))).join(", ");
    let hosts = findings.list_confirmed_artifacts().map(|(_, trace)| trace.host);
    (!kinds.is_empty())
        .then(|| format!("Persistence and artifacts on {}: {kinds}", format_names(graph, hosts)))
        .into_iter()
        .collect()
}

/// Systems and accounts that alerts show to be compromised. A single one gets several reasons.
fn describe_compromised_assets(findings: &Findings) -> Vec<String> {
    let graph = &findings.graph;
    let taken = findings.threats.keys().copied().filter(|node| graph[*node].is_confirmed()).collect_vec();
    let reasons_per_node = if taken.len() == 1 { MAX_LINES_PER_KIND } else { 1 };
    let grounds =
        rank_nodes(graph, taken.iter().copied()).flat_map(|node| node.rationales.iter().take(reasons_per_node));
    let mut lines = grounds.map(|ground| ground.text.clone()).unique().take(MAX_LINES_PER_KIND).collect_vec();
    if taken.len() > MAX_LINES_PER_KIND {
        lines.push(format!("{} are compromised: {}", format_count(taken.len(), "system"), format_names(graph, taken)));
    }
    lines
}

/// One line for each kind of attack, however many addresses took part.
fn describe_attackers(findings: &Findings) -> Vec<String> {
    let graph = &findings.graph;
    let compromising_sources: foldhash::HashSet<_> =
        findings.sessions.iter().filter(|session| session.hostile).map(|session| session.source).collect();
    let event_kind = |event_group: &EventGroup| match event_group.get_threat() {
        Some(Threat::PasswordGuessing) => Some((3, "guessed passwords")),
        Some(Threat::DenialOfService) => Some((2, "sent floods")),
        Some(Threat::Exploit) => Some((1, "sent exploits")),
        Some(Threat::Scan | Threat::Noise) => None,
        Some(_)
            if event_group
                .remote
                .zip(event_group.host)
                .is_some_and(|(called, host)| findings.callbacks.contains(&(host, called))) =>
        {
            Some((2, "were called by our machines"))
        }
        Some(_) => Some((4, "set off other alerts")),
        None => event_group.is_suspicious().then_some((1, "sent exploits")),
    };
    let event_groups = graph.events.iter().filter(|event_group| {
        event_group.hostile
            && findings.is_attacker(event_group.remote)
            && !compromising_sources.contains(&event_group.remote)
    });
    let mut kinds = event_groups
        .filter_map(|event_group| Some((event_kind(event_group)?, event_group)))
        .into_group_map()
        .into_iter()
        .collect_vec();
    kinds.sort_by_key(|(kind, _)| *kind);
    let mut reported = compromising_sources.clone();
    let mut lines = Vec::new();
    for ((_, verb_phrase), event_groups) in kinds {
        let sources = event_groups
            .iter()
            .filter(|event_group| reported.insert(event_group.remote))
            .filter_map(|event_group| event_group.remote)
            .collect_vec();
        if sources.len() < MAX_LINES_PER_KIND {
            lines.extend(rank_nodes(graph, sources).filter_map(get_first_reason));
        } else {
            let named: foldhash::HashSet<_> = sources.iter().map(|source| Some(*source)).collect();
            let times = format_count(
                event_groups
                    .iter()
                    .filter(|event_group| named.contains(&event_group.remote))
                    .map(|event_group| event_group.count)
                    .sum::<u64>(),
                "time",
            );
            lines.push(format!(
                "{} {verb_phrase} {times}, most of all {}",
                format_count(sources.len(), "address"),
                format_names(graph, sources)
            ));
        }
    }
    let unreported = filter_by_disposition(graph, Disposition::Confirmed)
        .filter(|node| graph[*node].class == NodeClass::Address && !reported.contains(&Some(*node)));
    lines.extend(rank_nodes(graph, unreported).filter_map(get_first_reason).take(MAX_LINES_PER_KIND - 1));
    lines
}

/// Alerts that count, but name no attacker and leave no system in question.
fn describe_unattributed_alerts(findings: &Findings) -> Vec<String> {
    let graph = &findings.graph;
    let is_reported = |event_group: &EventGroup| {
        let parties =
            event_group.remote.iter().chain(&event_group.host).chain(&event_group.account).chain(&event_group.mentions);
        parties.copied().any(|node| graph[node].disposition >= Disposition::Suspected)
    };
    let alerts = graph.events.iter().filter(|event_group| {
        event_group.hostile
            && matches!(event_group.observation.activity, Activity::Alert { .. })
            && !is_reported(event_group)
    });
    let line = |event_group: &EventGroup| {
        event_group.host.map(|host| format!("{}: ", graph[host].get_label())).unwrap_or_default()
            + &event_group.format_label()
    };
    alerts
        .sorted_by_key(|event_group| Reverse(event_group.observation.severity))
        .map(line)
        .unique()
        .take(MAX_LINES_PER_KIND - 1)
        .collect()
}

/// Prefers a reason that is not in `reported`.
fn describe_suspected_nodes(findings: &Findings, reported: &[String]) -> Vec<String> {
    let graph = &findings.graph;
    let suspected_nodes = filter_by_disposition(graph, Disposition::Suspected).collect_vec();
    let find_unreported_reason =
        |node: &Node| node.rationales.iter().map(|ground| ground.text.clone()).find(|text| !reported.contains(text));
    let first = rank_nodes(graph, suspected_nodes.iter().copied())
        .find_map(|node| find_unreported_reason(node).or_else(|| get_first_reason(node)));
    let line = |ground: String| match suspected_nodes[..] {
        [only] if ground.contains(graph[only].get_label()) => format!("In doubt: {ground}"),
        _ => format!("In doubt ({}): {ground}", format_names(graph, suspected_nodes.iter().copied())),
    };
    first.map(line).into_iter().collect()
}

/// Counts suppressed events, so that no findings is not mistaken for unread input.
fn describe_suppressed_events(findings: &Findings) -> Vec<String> {
    let graph = &findings.graph;
    let is_named = |event_group: &EventGroup| {
        event_group.remote.is_some_and(|source| graph[source].disposition >= Disposition::Suspected)
    };
    let quiet = graph
        .events
        .iter()
        .filter(|event_group| !event_group.hostile && !event_group.is_from_host_log && !is_named(event_group));
    let kind = |event_group: &EventGroup| match event_group.observation.activity {
        _ if event_group.is_probe() => "probe",
        Activity::LoginFailed { .. } => "stray failed login",
        Activity::Alert { threat: Threat::Misconfiguration, .. } => "configuration finding",
        Activity::Alert { .. } => MINOR_ALERT_LABEL,
        _ => "routine event",
    };
    let minor = quiet
        .clone()
        .filter(|event_group| kind(event_group) == MINOR_ALERT_LABEL)
        .max_by_key(|event_group| (event_group.observation.severity, event_group.count));
    let example = minor
        .map(|event_group| format!(" (such as {})", truncate_chars(&event_group.format_label(), 70)))
        .unwrap_or_default();
    let counts = quiet.map(|event_group| (kind(event_group), event_group.count)).into_grouping_map().sum();
    let counts = counts.into_iter().sorted_by_key(|(kind, count)| (Reverse(*count), *kind));
    let counts = counts
        .map(|(kind, count)| format_count(count, kind) + if kind == MINOR_ALERT_LABEL { &example } else { "" })
        .join(", ");
    (!counts.is_empty()).then(|| format!("Set aside: {counts}")).into_iter().collect()
}
