//! Slack's own Python SDK checks the fake, and the blocks that the bot sends.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use stair_fake_slack::limits::{check_message, check_view};
use stair_fake_slack::*;

use super::support::*;
use crate::support::*;

fn spawn_sdk(check: &str, input: &Value, directory: &TestWorkspace) -> ChildGuard {
    let python = Path::new(STAIR).ancestors().nth(2).unwrap().join("slack-sdk/bin/python");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/bot/fake/check_with_sdk.py");
    let input = directory.write_file("input.json", input.to_string());
    let child = Command::new(&python).args([script, check]).arg(input).env_clear().stdout(Stdio::piped()).spawn();
    ChildGuard(child.unwrap_or_else(|error| panic!("{}: {error}; `make setup` installs it", python.display())))
}

/// For each message or view, `None` or the SDK's validation error.
fn validate_with_sdk(shown: &[Value]) -> Vec<Option<String>> {
    let directory = TestWorkspace::new();
    let mut sdk = spawn_sdk("blocks", &shown.into(), &directory);
    serde_json::from_reader(sdk.0.stdout.take().unwrap()).unwrap()
}

/// Validates every message and view that the bot has sent with the SDK.
pub fn assert_sdk_accepts(team: &SlackFixture) {
    let shown = team.slack.list_accepted_payloads();
    assert!(!shown.is_empty());
    assert_eq!(validate_with_sdk(&shown), vec![None; shown.len()]);
}

#[test]
fn the_sdk_can_use_the_fake_as_it_would_use_slack() {
    let (slack, directory) = (FakeSlack::start(), TestWorkspace::new());
    slack.set_group("S0ONCALL", &[APPROVER]);
    slack.inject_fault("chat.update", Fault::RateLimit(1));
    let (now, body) =
        (get_unix_seconds(), payloads::encode_http_body(&slack.build_command_payload(LEAD, "status é & more")).1);
    let input = json!({
        "api_url": slack.get_api_url(), "bot_token": BOT_TOKEN, "app_token": APP_TOKEN, "channel": CHANNEL,
        "secret": SIGNING_SECRET, "timestamp": now.to_string(), "body": body, "signature": payloads::compute_signature(SIGNING_SECRET, now, &body),
    });
    let mut sdk = spawn_sdk("client", &input, &directory);
    assert_eq!(BufReader::new(sdk.0.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "listening");

    let card = slack.list_messages().remove(0);
    let acknowledge = |payload| slack.deliver_over_socket(&payload).expect("the SDK acknowledges it");
    wait_until("the socket", || (slack.count_open_sockets() == 1).then_some(()));
    acknowledge(slack.build_click_payload(APPROVER, &card, "Approve"));
    acknowledge(slack.build_mention_payload(LEAD, &card, "hello"));
    assert_eq!(acknowledge(slack.build_command_payload(LEAD, "list")), json!({ "text": "list" }));
    assert!(sdk.0.wait().unwrap().success());
    assert_eq!((slack.take_violations(), slack.list_views().len(), slack.count_pending_faults()), (Vec::new(), 1, 0));
}

#[test]
fn the_fake_and_the_sdk_enforce_the_same_limits() {
    fn build_plain_text(length: usize) -> Value {
        json!({ "type": "plain_text", "text": "a".repeat(length) })
    }
    fn build_message(block: Value) -> Value {
        json!({ "text": "a", "blocks": [block] })
    }
    fn build_button(field: &str, value: Value) -> Value {
        let mut button = json!({ "type": "button", "text": build_plain_text(1) });
        button[field] = value;
        build_message(json!({ "type": "actions", "elements": [button] }))
    }
    fn build_dialog(field: &str, length: usize) -> Value {
        let mut dialog = json!({ "title": build_plain_text(1), "text": build_plain_text(1), "confirm": build_plain_text(1), "deny": build_plain_text(1) });
        dialog[field] = build_plain_text(length);
        build_button("confirm", dialog)
    }
    fn build_modal(field: &str, value: Value) -> Value {
        let mut modal = json!({ "type": "modal", "title": build_plain_text(1), "blocks": [{ "type": "divider" }] });
        modal[field] = value;
        modal
    }
    type PayloadBuilder = fn(usize) -> Value;
    let limits: [(usize, PayloadBuilder); 16] = [
        (3000, |size| build_message(json!({ "type": "section", "text": build_plain_text(size) }))),
        (150, |size| build_message(json!({ "type": "header", "text": build_plain_text(size) }))),
        (255, |size| build_message(json!({ "type": "divider", "block_id": "a".repeat(size) }))),
        (10, |size| build_message(json!({ "type": "context", "elements": vec![build_plain_text(1); size] }))),
        (25, |size| {
            build_message(
                json!({ "type": "actions", "elements": vec![json!({ "type": "button", "text": build_plain_text(1) }); size] }),
            )
        }),
        (75, |size| build_button("text", build_plain_text(size))),
        (2000, |size| build_button("value", "a".repeat(size).into())),
        (255, |size| build_button("action_id", "a".repeat(size).into())),
        (100, |size| build_dialog("title", size)),
        (300, |size| build_dialog("text", size)),
        (30, |size| build_dialog("confirm", size)),
        (24, |size| build_modal("title", build_plain_text(size))),
        (24, |size| build_modal("submit", build_plain_text(size))),
        (3000, |size| build_modal("private_metadata", "a".repeat(size).into())),
        (255, |size| build_modal("callback_id", "a".repeat(size).into())),
        (100, |size| build_modal("blocks", vec![json!({ "type": "divider" }); size].into())),
    ];
    let cases: Vec<_> = limits.iter().flat_map(|(limit, of_size)| [of_size(*limit), of_size(limit + 1)]).collect();
    for (position, (case, sdk_error)) in cases.iter().zip(validate_with_sdk(&cases)).enumerate() {
        let fake = if case["type"] == "modal" { check_view(case) } else { check_message(case) };
        let within = position % 2 == 0;
        assert_eq!(
            (fake.is_ok(), sdk_error.is_none()),
            (within, within),
            "limit {}: {fake:?}, {sdk_error:?}",
            position / 2
        );
    }
}
