//! The server on a full disk, and with planning that keeps failing.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use stair_api::{IncidentId, Status};

use super::{build_compromise_log, execute_sql};
use crate::support::*;
use crate::team::support::TestServer;

#[test]
fn a_full_disk_gives_error_statuses_until_space_is_freed() {
    const SCRIPT: &str = r#"
        mkdir small; mount -t tmpfs -o size=8m tmpfs small; cp -a stair.toml .stair small; cd small
        exec "$0" serve --json --listen 127.0.0.1:0 2>serve.log"#;
    let workspace = TestWorkspace::with_config("");
    let token =
        workspace.run_json(&["token", "create", "lead", "--role", "lead"])["token"].as_str().unwrap().to_owned();
    let mut command = Command::new("unshare");
    command.args(["--mount", "--propagation", "private", "sh", "-ec", SCRIPT, STAIR]).current_dir(workspace.path());
    let mut process = ChildGuard(command.stdout(Stdio::piped()).spawn().unwrap());
    let mut output = serde_json::Deserializer::from_reader(process.0.stdout.as_mut().unwrap()).into_iter::<Value>();
    let url = output.next().unwrap().unwrap()["url"].as_str().unwrap().to_owned();
    let filler = PathBuf::from(format!("/proc/{}/cwd/filler", process.0.id()));

    stair_server::tls::install_crypto_provider();
    let http = reqwest::blocking::Client::builder().no_proxy().timeout(None).build().unwrap();
    let get = |path: &str| http.get(format!("{url}{path}")).bearer_auth(&token).send().unwrap();
    let post_alerts = |number| {
        let request = http.post(format!("{url}/v1/alerts")).bearer_auth(&token).body(build_compromise_log(number));
        request.send().unwrap().status().as_u16()
    };
    assert_eq!((post_alerts(1), get("/health").status().as_u16()), (200, 200));

    fs::write(&filler, vec![0; 8 << 20]).unwrap_err();
    assert_eq!(get("/health").status(), 503);
    assert_eq!([2, 3, 4].map(post_alerts), [503; 3]);

    fs::remove_file(&filler).unwrap();
    assert_eq!((get("/health").status().as_u16(), post_alerts(2)), (200, 200));
    wait_until("a proposal for both incidents", || {
        let incidents: Vec<Value> = get("/v1/incidents").json().unwrap();
        (incidents.len() == 2 && incidents.iter().all(|incident| incident["status"] == "waiting")).then_some(())
    });
}

fn start_server_with_failing_proposals() -> TestServer {
    let workspace = TestWorkspace::with_config("");
    workspace.open_incident(&build_brute_force_log());
    let trigger = "CREATE TRIGGER fail BEFORE INSERT ON events WHEN new.kind = 'proposed'";
    execute_sql(&workspace, &format!("{trigger} BEGIN SELECT raise(ABORT, 'injected'); END"));
    TestServer::start_in(workspace, Vec::new())
}

#[test]
fn a_failed_planning_pass_is_reported_and_retried() {
    let server = start_server_with_failing_proposals();
    wait_until("the report of the failure", || server.read_log().contains("will be retried").then_some(()));
    execute_sql(&server.directory, "DROP TRIGGER fail");
    server.wait_for_proposal(IncidentId(1));
}

#[test]
fn planning_that_keeps_failing_is_halted_until_a_person_acts() {
    let server = start_server_with_failing_proposals();
    let (status, message) = server.wait_for_incident("the halt", IncidentId(1), |view| {
        let event = view.timeline.last().filter(|event| event.text.contains("Automatic planning is halted"))?;
        Some((view.summary.status, event.text.clone()))
    });
    assert!(status == Status::Waiting && message.contains("5 failures") && message.contains("injected"), "{message}");
    assert_eq!(server.read_log().matches("will be retried").count(), 4);

    execute_sql(&server.directory, "DROP TRIGGER fail");
    server.directory.run_ok(&["feedback", "INC-1", "The database is repaired."]);
    server.wait_for_proposal(IncidentId(1));
}
