//! A small view for tests of pure functions. Tests of the server drive the real binary instead.

use serde_json::{Value, json};
use stair_api::Incident;

const TIMESTAMP: &str = "2025-03-04T02:41:07.250Z";

/// An incident with a waiting proposal, with `log` in every field that can hold untrusted text.
pub fn build_incident(log: &str) -> Incident {
    let node = |kind: &str, class: &str, name: &str, host: Option<&str>| {
        json!({"id": format!("{name}@{host:?}"), "kind": kind, "class": class, "name": name, "aliases": [], "host": host,
            "state": "confirmed", "reasons": [log], "must_stay_up": false, "evidence": [{"sha256": "ab", "line": 3}]})
    };
    let nodes = [
        node("machine", "address", "203.0.113.9", None),
        node("artifact", "account", log, Some("web-1")),
        node("artifact", "account", "root", Some("web-1")),
        node("artifact", "account", "root", Some("db-1")),
        node("artifact", "file", "/tmp/a b.sh", Some("web-1")),
    ];
    let by = json!({"name": log, "via": "cli"});
    let step = json!({"capability": "block_address", "host": "web-1", "arguments": {"addresses": ["203.0.113.9"]},
        "title": log, "command": log, "undo": log, "impact": "low", "manual": false, "targets": [], "reason": log});
    let proposal: Value = json!({"id": "INC-1-P1", "title": log, "capability": "block_address", "steps": [step],
        "impact": "low", "grounds": [{"text": log, "evidence": [{"sha256": "ab", "line": 3}]}], "stage": "containment",
        "focus": log, "candidates": [], "consistency": 1.0, "threshold": 0.9, "calibrated": false, "reasoner": "built-in",
        "experience": [log], "status": "waiting", "approvals_needed": 1, "decisions": [], "created": TIMESTAMP, "expires": TIMESTAMP});
    let incident = json!({"id": "INC-1", "title": log, "status": "waiting", "stage": "containment", "severity": "high",
        "opened": TIMESTAMP, "updated": TIMESTAMP, "revision": 1, "headlines": [log], "notices": [log],
        "stages": [{"stage": "containment", "progress": "active"}], "nodes": nodes,
        "edges": [{"from": nodes[0]["id"], "to": nodes[1]["id"], "kind": "attack", "label": log, "count": 2, "evidence": []}],
        "techniques": [{"id": "T1110", "name": "Brute Force", "tactic": "Credential Access"}],
        "proposals": [proposal], "questions": [], "actions": [], "notes": [],
        "evidence": [{"sha256": "ab", "name": log, "kind": "input", "bytes": 9, "collected": TIMESTAMP, "by": by}],
        "timeline": [{"cursor": 1, "incident": "INC-1", "at": TIMESTAMP, "by": by, "kind": "opened", "text": log}],
        "follow_ups": [log], "records": {"read": 1, "unreadable": 0},
        "model_usage": {"calls": 0, "input_tokens": 0, "output_tokens": 0}});
    serde_json::from_value(incident).unwrap()
}
