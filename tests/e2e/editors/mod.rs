//! `stair lsp` over stdio, with a scripted client and with real editors.

mod capabilities;
pub mod client;
mod connection;
mod decisions;
mod editing;
mod language_features;
mod terminal;

use serde_json::Value;

use crate::support::*;

/// INC-1 with no host to reach, so that its proposals are manual steps.
fn open_incident() -> TestWorkspace {
    let workspace = TestWorkspace::new();
    workspace.open_incident(&build_brute_force_log());
    workspace
}

/// INC-1 planned up to its first proposal. Also returns the proposal id.
fn plan_incident() -> (TestWorkspace, String) {
    let workspace = open_incident();
    let proposal = workspace.run_json(&["plan", "INC-1"])["proposal"]["id"].as_str().unwrap().to_owned();
    (workspace, proposal)
}

fn list_incident_items(workspace: &TestWorkspace, list: &str) -> Vec<Value> {
    workspace.run_json(&["show", "INC-1"])[list].as_array().unwrap().clone()
}
