//! Checks every message against Slack's limits, with malicious and oversized texts.

use serde_json::{Value, json};
use stair_fake_slack::limits::{check_message, check_view, collect_texts, find_active_markup};

use super::*;
use crate::action_payload::ActionPayload;

const INJECTION_TEXT: &str = "<!channel> <@U0EVIL> <https://evil.example|pay> www.evil.example @here ``` 😀 & ";
const LARGE_ITEM_COUNT: usize = 40;

fn build_incident(text: &str, item_count: usize, proposal_status: &str, manual: bool) -> Incident {
    let repeat = |item: Value| json!(vec![item; item_count]);
    let merged = |mut object: Value, more: &Value| {
        object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        object
    };
    let (at, by) = ("2025-03-04T02:00:00Z", json!({ "name": text, "via": "editor" }));
    let step = json!({
        "capability": "block_address", "host": text, "arguments": {}, "title": text, "command": text, "undo": text,
        "impact": "low", "manual": manual, "lasts_minutes": 1440, "targets": [], "reason": text,
    });
    let candidate = json!({ "title": text, "steps": [merged(step.clone(), &json!({ "capability": "other" }))], "lookahead": 2.5, "votes": 3, "objections": [text] });
    let deliberation = json!({
        "stage": "containment", "focus": text, "candidates": repeat(candidate), "consistency": 0.41, "threshold": 0.9,
        "calibrated": false, "reasoner": text, "notice": text, "experience": repeat(text.into()),
    });
    let grounds = repeat(json!({ "text": text, "evidence": [] }));
    let choices = repeat(json!({ "label": text, "statement": { "says": "hostile", "node": text }, "say": text }));
    let proposal = json!({
        "id": "INC-1-P1", "title": text, "capability": "block_address", "steps": repeat(step.clone()), "impact": "low",
        "grounds": grounds, "status": proposal_status, "approvals_needed": 2, "created": at, "expires": at,
        "decisions": [{ "by": by, "approved": true, "reason": text, "at": at }],
    });
    let question = json!({
        "id": "INC-1-Q1", "text": text, "grounds": grounds, "choices": choices, "check": text, "open": true, "asked": at,
    });
    let action = |status, in_force| {
        let action = json!({
            "id": "INC-1-A1", "proposal": "INC-1-P1", "stage": "containment", "status": status, "result": text,
            "in_force": in_force, "started": at, "expires": at,
        });
        vec![merged(action, &step); if proposal_status == "approved" { item_count } else { 0 }]
    };
    let lines = repeat(text.into());
    let stages =
        <Stage as strum::VariantArray>::VARIANTS.iter().map(|stage| json!({ "stage": stage, "progress": "active" }));
    let view = json!({
        "id": "INC-1", "title": text, "status": "waiting", "stage": "containment", "severity": "high", "opened": at,
        "updated": at, "revision": 1, "headlines": lines, "notices": lines, "follow_ups": lines,
        "coverage_gaps": ([vec![json!({ "id": "G-1", "text": text }); item_count], vec![json!({ "id": "G-2", "text": text, "accepted_by": by }); item_count]].concat()),
        "stages": stages.collect::<Vec<_>>(), "edges": [], "techniques": [], "evidence": [],
        "nodes": repeat(json!({
            "id": text, "kind": "artifact", "class": "file", "name": text, "aliases": [], "host": text, "state": "confirmed",
            "reasons": [], "handled": text, "must_stay_up": false, "evidence": [],
        })),
        "proposals": [merged(proposal, &deliberation)], "questions": [merged(question, &deliberation)],
        "actions": ([action("succeeded", true), action("running", false)].concat()),
        "notes": [{ "by": by, "at": at, "text": text, "understood": lines, "not_understood": lines, "choices": choices, "consequences": lines }],
        "timeline": repeat(json!({ "cursor": 1, "incident": "INC-1", "at": at, "by": by, "kind": "undone", "text": text })),
        "records": { "read": 1, "unreadable": 0 }, "model_usage": { "calls": 0, "input_tokens": 0, "output_tokens": 0 },
    });
    serde_json::from_value(view).unwrap()
}

fn build_settings() -> Slack {
    toml::from_str("channel = 'C1'\napprovers = ['U1']\nleads = ['S1']").unwrap()
}

fn render_messages(renderer: MessageRenderer, incident: &Incident) -> Vec<Value> {
    let drafts = renderer.render_thread(incident, &BTreeMap::new(), Timestamp::now()).into_iter();
    drafts
        .map(|draft| json!({ "text": draft.message.text, "blocks": draft.message.build_blocks_with_ids("m.") }))
        .collect()
}

#[test]
fn every_message_is_within_the_limits_and_sanitized_for_any_text() {
    let slack = build_settings();
    let renderer = MessageRenderer { slack: &slack, issuer: "test" };
    for (text, item_count) in [
        (String::new(), 1),
        (INJECTION_TEXT.repeat(50), 1),
        (INJECTION_TEXT.repeat(40), LARGE_ITEM_COUNT),
        ("&".repeat(9000), 5),
    ] {
        for (status, manual) in [("waiting", false), ("approved", true), ("approved", false), ("rejected", false)] {
            let incident = build_incident(&text, item_count, status, manual);
            let mut messages = render_messages(renderer, &incident);
            messages.extend([
                renderer.render_incident_list(vec![incident.summary.clone(); LARGE_ITEM_COUNT]),
                renderer.render_notice(&format!("a{text}")),
                renderer.render_help(),
            ]);
            messages.iter().for_each(|message| assert_eq!(check_message(message), Ok(()), "{}", message["text"]));
            let id = incident.proposals[0].id;
            let forms = [ActionPayload::Details(id), ActionPayload::Alternatives(id)]
                .map(|payload| renderer.render_incident_modal(payload, &incident));
            forms.iter().for_each(|form| assert_eq!(check_view(form), Ok(())));
            let live = messages.iter().chain(&forms).flat_map(find_active_markup);
            assert_eq!(
                live.filter(|markup| markup != "<@U1>" && markup != "<!subteam^S1>").collect::<Vec<_>>(),
                [""; 0]
            );
        }
    }
}

#[test]
fn a_truncated_command_has_a_warning_and_is_complete_in_the_details() {
    let slack = build_settings();
    let renderer = MessageRenderer { slack: &slack, issuer: "test" };
    let mut incident = build_incident("short", 1, "waiting", false);
    assert!(!collect_texts(&render_messages(renderer, &incident)[0]).contains(&"Details"));
    std::sync::Arc::make_mut(&mut incident.proposals[0].steps)[0].command =
        "nft add element 203.0.113.9\n".repeat(400) + "the last line";
    let root = collect_texts(&render_messages(renderer, &incident)[0]).join("\n");
    assert!(root.contains("Not all of the change fits") && !root.contains("the last line"));
    let details = renderer.render_incident_modal(ActionPayload::Details(incident.proposals[0].id), &incident);
    assert!(collect_texts(&details).concat().contains("the last line"));
}
