//! Damaged, lost, read-only and full storage, and reused request ids.

mod damaged_records;
mod database_file;
mod requests;
mod server_failures;

use std::process::Command;

use serde_json::Value;

use crate::support::*;
use crate::team::support::TestServer;

fn execute_sql(workspace: &TestWorkspace, sql: &str) {
    let mut command = Command::new("sqlite3");
    command.args(["-cmd", ".timeout 60000", ".stair/stair.db", sql]).current_dir(workspace.path());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{sql}: {output:?}");
}

/// Logs with different numbers share no host, account or address.
fn build_compromise_log(number: u32) -> String {
    let log = build_brute_force_log().replace("web-1", &format!("web-{number}"));
    log.replace("deploy", &format!("deploy{number}")).replace(ATTACKER, &format!("203.0.113.{number}"))
}

/// The status and the body of the response to `POST /v1/requests`.
fn post_request(server: &TestServer, token: &str, request: &Value) -> (u16, Value) {
    let post = server.http.post(format!("{}/v1/requests", server.url)).bearer_auth(token);
    let response = post.json(request).send().unwrap();
    (response.status().as_u16(), response.json().unwrap())
}
