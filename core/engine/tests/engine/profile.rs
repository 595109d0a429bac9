//! What the engine tells the guards about an incident.

use serde_json::{Value, json};
use stair_api::*;

use crate::support::*;

const CONFIG: &str = "[hosts.web-1]\naddresses = ['10.0.0.10']";

fn propose(fixture: &TestEngine, capability: &str, arguments: Value) -> Result<Outcome> {
    let arguments = serde_json::from_value(arguments).unwrap();
    let call = CapabilityCall { capability: capability.into(), host: Some("web-1".into()), arguments };
    fixture.submit_as("first", Command::Propose { incident: fixture.id, call })
}

#[test]
fn a_compromised_account_can_be_locked_but_not_removed() {
    let fixture = TestEngine::with_config(CONFIG, AuthLog::new_compromise());
    let error = propose(&fixture, "remove_account", json!({"accounts": ["deploy"]})).unwrap_err();
    assert!(error.message.contains("lock it instead"), "{error}");
    propose(&fixture, "lock_account", json!({"accounts": ["deploy"]})).unwrap();
}

#[test]
fn every_legitimate_client_is_protected_from_a_block() {
    let addresses: Vec<String> = (1..=250).map(|index| format!("198.51.100.{index}")).collect();
    let log = addresses.iter().fold(AuthLog::new_compromise(), |log, address| log.with_login("ops", address));
    let fixture = TestEngine::with_config(CONFIG, log);
    for address in addresses.iter().step_by(3) {
        let error = propose(&fixture, "block_address", json!({"addresses": [address]})).unwrap_err();
        assert!(error.message.contains("a legitimate client"), "{error}");
    }
}

#[test]
fn every_legitimate_request_is_protected_from_a_web_rule() {
    let paths: Vec<String> = ('a'..='p').flat_map(|a| ('a'..='p').map(move |b| format!("/page-{a}x{b}.php"))).collect();
    let format_request = |path: &String| {
        format!("198.51.100.7 - - [02/Mar/2026:10:00:00 +0000] \"GET {path} HTTP/1.1\" 200 5 \"-\" \"Mozilla/5.0\"\n")
    };
    let fixture = TestEngine::with_config(CONFIG, AuthLog::new_compromise());
    fixture.add_source(EvidenceSource::from_bytes("access.log", paths.iter().map(format_request).collect::<String>()));
    for path in paths.iter().step_by(5) {
        let error = propose(&fixture, "deny_endpoint", json!({"paths": [path]})).unwrap_err();
        assert!(error.message.contains("the legitimate request"), "{error}");
    }
}
