use std::collections::HashSet;
use std::net::IpAddr;

use serde_json::{Value, json};
use stair_api::*;

use super::{AttackEdgeIndex, IDENTITY, build_identifier, find_preserved_copy, format_millisecond_timestamp};
use crate::postmortem::get_technique_url;

const IDENTITY_CREATED: &str = "2025-01-01T00:00:00.000Z";

/// A STIX 2.1 bundle. Recipients block its indicators, so it has only confirmed ones, and no host or account.
pub fn build_stix_bundle(incident: &Incident) -> Value {
    let IncidentSummary { id, opened, updated, .. } = &incident.summary;
    let object = |kind: &str, key: &str, mut fields: Value| {
        fields["type"] = kind.into();
        fields["spec_version"] = "2.1".into();
        fields["id"] = build_identifier(kind, incident, key).into();
        fields["created_by_ref"] = IDENTITY.into();
        fields["created"] = format_millisecond_timestamp(*opened).into();
        fields["modified"] = format_millisecond_timestamp(*updated).into();
        fields
    };
    let mut objects = vec![json!({
        "type": "identity", "spec_version": "2.1", "id": IDENTITY, "created": IDENTITY_CREATED, "modified": IDENTITY_CREATED,
        "name": "Stair", "identity_class": "system",
    })];
    let mut techniques = Vec::new();
    for Technique { id, name, .. } in &incident.techniques {
        let Some(url) = get_technique_url(id) else { continue };
        let reference = json!({ "source_name": "mitre-attack", "external_id": id, "url": url });
        objects.push(object("attack-pattern", id, json!({ "name": name, "external_references": [reference] })));
        techniques.push(id.as_str());
    }
    let activity = AttackEdgeIndex::from_incident(incident);
    let hostile = list_malicious_nodes(incident, &activity);
    for node in &hostile {
        let Some(pattern) = build_pattern(incident, &hostile, node) else { continue };
        let indicator = json!({
            "name": node.name,
            "description": format!("Confirmed as hostile in {id}"),
            "indicator_types": ["malicious-activity"],
            "pattern": pattern,
            "pattern_type": "stix",
            "valid_from": format_millisecond_timestamp(activity.get_first_seen(node).unwrap_or(*opened)),
        });
        objects.push(object("indicator", &node.id, indicator));
        for technique in activity.list_techniques(node).into_iter().filter(|technique| techniques.contains(technique)) {
            let relationship = json!({
                "relationship_type": "indicates",
                "source_ref": build_identifier("indicator", incident, &node.id),
                "target_ref": build_identifier("attack-pattern", incident, technique),
            });
            objects.push(object("relationship", &format!("{technique} {}", node.id), relationship));
        }
    }
    let report = json!({
        "name": format!("Indicators from {id}"),
        "report_types": ["threat-report"],
        "published": format_millisecond_timestamp(*updated),
        "object_refs": objects.iter().map(|object| &object["id"]).collect::<Vec<_>>(),
    });
    objects.push(object("report", "", report));
    json!({ "type": "bundle", "id": build_identifier("bundle", incident, &updated.to_string()), "objects": objects })
}

fn list_malicious_nodes<'a>(incident: &'a Incident, activity: &AttackEdgeIndex) -> Vec<&'a Node> {
    if incident.summary.status == Status::FalseAlarm {
        return Vec::new();
    }
    let hosts: HashSet<_> = incident.nodes.iter().filter(|it| it.class == NodeClass::Host).map(|it| &it.id).collect();
    // A file whose edges all lead to hosts is a system file, such as a setuid `find` abused for privilege escalation.
    let is_host_file = |node: &Node| {
        let mut edges = activity.iter_edges(node).peekable();
        node.class == NodeClass::File && edges.peek().is_some() && edges.all(|edge| hosts.contains(&edge.to))
    };
    incident.list_findings().filter(|node| node.state == Disposition::Confirmed && !is_host_file(node)).collect()
}

/// An attacker also runs `-bash` and `sleep 60`, which are not indicators.
fn contains_malicious_indicator(hostile: &[&Node], command: &str) -> bool {
    let is_indicator = |node: &Node| matches!(node.class, NodeClass::Address | NodeClass::Domain | NodeClass::File);
    hostile.iter().any(|node| is_indicator(node) && command.contains(&node.name))
}

fn build_pattern(incident: &Incident, hostile: &[&Node], node: &Node) -> Option<String> {
    let equals = |path: &str, value: &str| format!("{path} = '{}'", value.replace('\\', r"\\").replace('\'', r"\'"));
    let name = node.name.as_str();
    let comparison = match node.class {
        NodeClass::Address if name.split('/').next()?.parse::<IpAddr>().ok()?.is_ipv4() => {
            equals("ipv4-addr:value", name)
        }
        NodeClass::Address => equals("ipv6-addr:value", name),
        NodeClass::Domain => equals("domain-name:value", name),
        NodeClass::Process if contains_malicious_indicator(hostile, name) => equals("process:command_line", name),
        NodeClass::Hash if name.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            let algorithms = [(32, "MD5"), (40, "'SHA-1'"), (64, "'SHA-256'"), (128, "'SHA-512'")];
            equals(&format!("file:hashes.{}", algorithms.iter().find(|(length, _)| *length == name.len())?.1), name)
        }
        NodeClass::File => {
            match (find_preserved_copy(incident, node).filter(|copy| copy.bytes > 0), name.rsplit_once(['/', '\\'])) {
                (Some(copy), _) => equals("file:hashes.'SHA-256'", &copy.sha256),
                (None, Some((directory, file))) => {
                    let directory = if directory.is_empty() { "/" } else { directory };
                    format!("{} AND {}", equals("file:name", file), equals("file:parent_directory_ref.path", directory))
                }
                (None, None) => equals("file:name", name),
            }
        }
        _ => return None,
    };
    Some(format!("[{comparison}]"))
}
