use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use itertools::Itertools;
use serde_json::{Map, Value, json};
use stair_api::*;

use super::{IDENTITY, build_identifier, format_millisecond_timestamp};

const INCIDENT: &str = "__incident__:value";
/// The types of the two agents.
const STAIR: &str = "security-category";
const RESPONDERS: &str = "group";

/// The response as a CACAO 2.0 playbook: the succeeded and the pending manual steps, in order.
pub fn build_cacao_playbook(incident: &Incident) -> Result<Value> {
    let IncidentSummary { id, title, opened, updated, .. } = &incident.summary;
    let counts = |action: &&Action| action.status == ActionStatus::Succeeded || action.is_pending_manual_step();
    let actions = incident.actions.iter().filter(counts).collect_vec();
    if actions.is_empty() {
        return Err(ErrorKind::Invalid
            .error(format!("{id} has no succeeded or pending manual action, and a playbook needs a step")));
    }
    let mut steps = vec![(build_identifier("start", incident, ""), json!({ "type": "start", "name": "Start" }))];
    for action in &actions {
        let key = |part: usize| build_identifier("action", incident, &format!("{} {part}", action.id));
        steps.extend((0..).map(key).zip(build_steps(incident, action)?));
    }
    steps.push((build_identifier("end", incident, ""), json!({ "type": "end", "name": "End" })));

    let (types, activities): (BTreeSet<_>, BTreeSet<_>) =
        actions.iter().map(|action| classify_stage(action.stage)).unzip();
    let mut playbook = json!({
        "type": "playbook",
        "spec_version": "cacao-2.0",
        "id": build_identifier("playbook", incident, ""),
        "name": format!("Response to {id}: {title}"),
        "description": "Each command proposes a step to Stair, where it passes the guards and needs its approval again.",
        "playbook_types": types,
        "playbook_activities": activities,
        "created_by": IDENTITY,
        "created": format_millisecond_timestamp(*opened),
        "modified": format_millisecond_timestamp(*updated),
        "workflow_start": steps[0].0,
        "workflow": link_steps(steps),
        "playbook_variables": {
            "__incident__": { "type": "string", "description": "The incident to work in", "value": id, "external": true },
        },
        "agent_definitions": {
            build_identifier(STAIR, incident, ""): {
                "type": STAIR, "name": "Stair", "description": "A shell in Stair's workspace", "category": ["orchestrator"],
            },
            build_identifier(RESPONDERS, incident, ""): {
                "type": RESPONDERS, "name": "Responders", "description": "The people who may approve in Stair",
            },
        },
    });
    let hosts = actions.iter().filter_map(|action| get_replay_host(action)).unique();
    let targets: Map<_, _> =
        hosts.map(|host| (build_identifier("linux", incident, host), build_linux_target(incident, host))).collect();
    if !targets.is_empty() {
        playbook["target_definitions"] = targets.into();
    }
    Ok(playbook)
}

/// A step that fails ends the playbook, since the next may destroy what it was to preserve.
fn link_steps(mut steps: Vec<(String, Value)>) -> Map<String, Value> {
    for index in 1..steps.len() {
        let link = if index == 1 { "on_completion" } else { "on_success" };
        steps[index - 1].1[link] = steps[index].0.clone().into();
    }
    steps.into_iter().collect()
}

/// A new proposal replaces the pending one, so each is followed by an approval step.
fn build_steps(incident: &Incident, action: &Action) -> Result<Vec<Value>> {
    let Step { title, reason, command, manual, call, .. } = &action.step;
    let step = |agent: &str, name: &str, kind: &str, command: &str| {
        json!({
            "type": "action", "name": name, "description": reason, "agent": build_identifier(agent, incident, ""),
            "commands": [{ "type": kind, "command": command, "playbook_activity": classify_stage(action.stage).1 }],
        })
    };
    let Some(host) = get_replay_host(action) else {
        return Ok(vec![step(RESPONDERS, title, "manual", if *manual { command } else { title })]);
    };
    let mut proposing = step(STAIR, title, "bash", &format_propose_command(call, host)?);
    proposing["commands"][0]["description"] = command.as_str().into();
    proposing["targets"] = json!([build_identifier("linux", incident, host)]);
    let approving = format!("Approve the proposal that `stair show {INCIDENT}` shows, and wait for its result.");
    Ok(vec![proposing, step(RESPONDERS, &format!("Approve: {title}"), "manual", &approving)])
}

/// The host on which `action` can be replayed. One that reverts others uses ids that a replay would not have.
fn get_replay_host(action: &Action) -> Option<&str> {
    let Step { call, manual, .. } = &action.step;
    call.host.as_deref().filter(|_| !manual && !call.is_containment_lift())
}

/// A playbook type, and an activity of that type.
fn classify_stage(stage: Stage) -> (&'static str, &'static str) {
    match stage {
        Stage::Assessment | Stage::Preservation => ("investigation", "identify-indicators"),
        Stage::Containment | Stage::Eviction | Stage::Hardening => ("mitigation", "eliminate-risk"),
        Stage::Restoration => ("remediation", "restore-capabilities"),
    }
}

/// A step displays only a summary of its commands, so a replay goes through Stair's guards and approvals.
fn format_propose_command(call: &CapabilityCall, host: &str) -> Result<String> {
    // Equivalent JSON, in which no attacker-controlled name can be parsed as a playbook variable.
    let argument =
        |(name, value): (&String, &Value)| format!("{name}:={}", value.to_string().replace("__", r"_\u005f"));
    let words = [call.capability.clone(), "--host".into(), host.into()];
    let words = words.into_iter().chain(call.arguments.iter().map(argument)).collect_vec();
    let quoted = shlex::try_join(words.iter().map(String::as_str)).map_err(|error| ErrorKind::Invalid.error(error))?;
    Ok(format!("stair propose {INCIDENT} {quoted}"))
}

/// An inventory name need not resolve in DNS, so `host` is used as the address only if none is known.
fn build_linux_target(incident: &Incident, host: &str) -> Value {
    let node = incident.nodes.iter().find(|node| node.class == NodeClass::Host && node.name == host);
    let names = node.into_iter().flat_map(|node| &node.aliases).map(String::as_str).chain([host]);
    let mut address = BTreeMap::<_, BTreeSet<String>>::new();
    for known in names.filter_map(|name| name.parse::<IpAddr>().ok()) {
        address.entry(if known.is_ipv4() { "ipv4" } else { "ipv6" }).or_default().insert(known.to_string());
    }
    if address.is_empty() {
        address.insert("dname", [host.to_owned()].into());
    }
    json!({ "type": "linux", "name": host, "description": "A host of Stair's inventory", "address": address })
}
