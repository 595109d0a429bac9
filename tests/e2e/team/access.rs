//! Tokens, roles, TLS, and the server's startup and shutdown.

use std::collections::HashSet;
use std::fs::Permissions;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command as Process;
use std::sync::mpsc;
use std::time::Duration;

use stair_api::*;
use stair_server::Role;

use super::support::*;
use crate::support::*;

#[test]
fn every_path_but_health_needs_a_token_and_a_source_can_only_send() {
    let server = TestServer::start("");
    let proposal = server.wait_for_proposal(server.post_alerts(build_brute_force_log())[0]).id;
    let hash = format!("/v1/evidence/{}", server.get_incident(proposal.incident).evidence[0].sha256);
    let reader = server.create_token("reader", Role::Responder);
    for path in [
        "/v1/incidents",
        "/v1/incidents/INC-1",
        "/v1/events",
        "/v1/events/stream",
        "/v1/cursor",
        "/v1/capabilities",
        &hash,
    ] {
        let statuses = ["", "stair_wrong", &server.source_token, &reader]
            .map(|token| server.send_get(path, token).status().as_u16());
        assert_eq!(statuses, [401, 401, 403, 200], "{path}");
    }
    for path in ["/v1/alerts", "/v1/requests", "/v1/evidence", "/v1/cancellations"] {
        assert_eq!(server.http.post(format!("{}{path}", server.url)).send().unwrap().status(), 401, "{path}");
    }
    let (source, _directory) = server.connect_remote_engine("sensor", Role::Source);
    let error = source.submit_request(Request::new(Actor::new_system(), Command::Approve { proposal })).unwrap_err();
    assert_eq!((error.kind, server.count_events(EventKind::Approved, proposal)), (ErrorKind::Forbidden, 0));

    assert_eq!(
        (server.send_get("/health", "").status().as_u16(), server.send_get("/metrics", "").status().as_u16()),
        (200, 401)
    );
    let metrics = server.send_get("/metrics", &server.source_token).text().unwrap();
    assert!(metrics.contains("stair_alert_records_total{outcome=\"read\"} 42"), "{metrics}");
    assert!(metrics.contains("stair_incidents{status=\"waiting\"} 1"), "{metrics}");
}

#[test]
fn the_record_names_the_token_and_only_a_lead_closes() {
    let server = TestServer::start("");
    let proposal = server.wait_for_proposal(server.post_alerts(build_brute_force_log())[0]).id;
    let (responder, _directory) = server.connect_remote_engine("responder-1", Role::Responder);
    responder.submit_request(Request::new(Actor::new_system(), Command::Approve { proposal })).unwrap();
    let view = server.get_incident(proposal.incident);
    let approval = view
        .timeline
        .iter()
        .rfind(|event| event.subject == Some(proposal.to_string()) && event.kind == EventKind::Approved);
    assert_eq!(approval.unwrap().by, Actor { name: "responder-1".into(), via: Channel::Api });

    let close = || {
        Request::new(Actor::new_system(), Command::FalseAlarm { incident: proposal.incident, reason: String::new() })
    };
    assert_eq!(responder.submit_request(close()).unwrap_err().kind, ErrorKind::Forbidden);
    let (lead, _directory) = server.connect_remote_engine("lead-1", Role::Lead);
    lead.submit_request(close()).unwrap();
    for command in [Command::Resume { incident: proposal.incident }, Command::Pause { incident: proposal.incident }] {
        assert_eq!(
            responder.submit_request(Request::new(Actor::new_system(), command)).unwrap_err().kind,
            ErrorKind::Forbidden
        );
    }
    assert_eq!(server.get_incident(proposal.incident).summary.status, Status::FalseAlarm);
}

#[test]
fn a_script_needs_to_send_only_an_id_and_a_command() {
    let server = TestServer::start("");
    let proposal = server.wait_for_proposal(server.post_alerts(build_brute_force_log())[0]).id;
    let token = server.create_token("tickets", Role::Responder);
    let body = serde_json::json!({ "id": "ticket-4711", "command": { "command": "approve", "proposal": proposal } });
    let response = server.http.post(format!("{}/v1/requests", server.url)).bearer_auth(&token).json(&body).send();
    assert_eq!((response.unwrap().status().as_u16(), server.count_events(EventKind::Approved, proposal)), (200, 1));
    assert!(server.send_get("/v1/requests", &token).text().unwrap().contains("takes no GET"));
}

#[test]
fn no_wording_lets_a_responder_answer_a_question() {
    let server = TestServer::start("");
    let question = server.open_question();
    let incident = question.incident;
    let (responder, _directory) = server.connect_remote_engine("responder-1", Role::Responder);
    let submit = |command| responder.submit_request(Request::new(Actor::new_system(), command));
    let arguments = [("addresses".into(), serde_json::json!([get_external_address(7)]))].into();
    let call = CapabilityCall { capability: "block_address".into(), host: None, arguments };
    submit(Command::Propose { incident, call }).unwrap();

    let (proposal, response) = (server.wait_for_proposal(incident).id, format!("{ATTACKER} is our office"));
    let statement = server.get_incident(incident).questions[0].choices[0].statement.clone();
    for command in [
        Command::State { incident, statement },
        Command::Feedback { incident, text: response.clone() },
        Command::Reject { proposal, reason: response },
    ] {
        assert!(submit(command).unwrap_err().message.contains(&format!("only the leads may answer {question}")));
    }
    submit(Command::Feedback { incident, text: "The moon is full.".into() }).unwrap();
    assert!(server.get_incident(incident).questions[0].open);
}

#[test]
fn a_world_writable_state_directory_is_refused() {
    let directory = TestWorkspace::new();
    directory.open_incident(&build_brute_force_log());
    std::fs::set_permissions(directory.path().join(".stair"), Permissions::from_mode(0o777)).unwrap();
    assert!(directory.run_failing(&["token", "list"]).contains("can be written by anyone"));
}

#[test]
fn a_token_is_stored_as_a_hash_and_revoked_at_once() {
    let server = TestServer::start("");
    let created = server.directory.run_json(&["token", "create", "laptop", "--role", "responder"]);
    let token = created["token"].as_str().unwrap();
    assert_eq!(server.send_get("/v1/incidents", token).status(), 200);
    let search = Process::new("grep").args(["-rq", token]).arg(server.directory.path()).status().unwrap();
    assert_eq!(search.code(), Some(1));
    assert!(server.directory.run_ok(&["token", "list"]).contains("laptop"));

    let stream = server.send_get("/v1/events/stream", token);
    server.directory.run_ok(&["token", "revoke", "laptop"]);
    assert_eq!(server.send_get("/v1/incidents", token).status(), 401);
    server.post_alerts(build_brute_force_log());
    assert!(!stream.text().unwrap().contains("data:"));
    assert!(server.directory.run_failing(&["token", "revoke", "laptop"]).contains("no token is named"));
}

#[test]
fn a_client_reaches_the_server_under_tls_only_if_it_trusts_the_certificate() {
    let certified_key = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let directory = TestWorkspace::with_config("[server.tls]\ncertificate = 'server.pem'\nkey = 'server.key'");
    directory.write_file("server.pem", certified_key.cert.pem());
    directory.write_file("server.key", certified_key.signing_key.serialize_pem());
    let server = TestServer::start_in(directory, Vec::new());
    assert!(server.url.starts_with("https://"));

    let client = TestWorkspace::with_config(&format!("[remote]\nurl = '{}'", server.url));
    assert!(client.run_failing(&["list"]).contains("stair token use"));
    let token = client.write_file("token.txt", server.create_token("laptop", Role::Responder) + "\n");
    let log_in =
        || client.build_command(&["token", "use"]).stdin(std::fs::File::open(&token).unwrap()).output().unwrap();
    assert!(decode_utf8(&log_in().stderr).contains("certificate"));
    client.write_file("ca.pem", certified_key.cert.pem());
    client.write_file("stair.toml", client.read_file("stair.toml") + "\nca_certificate = 'ca.pem'");
    assert!(decode_utf8(&log_in().stdout).contains("You are laptop"));
    assert_eq!(
        client.open_incident(&build_brute_force_log()),
        server.open_local_engine().list_incidents().unwrap()[0].id.to_string()
    );
}

#[test]
fn an_unsafe_or_incomplete_set_up_is_refused_at_the_start() {
    let error = |config: &str| TestWorkspace::with_config(config).run_failing(&["serve"]);
    assert!(error("[server]\nlisten = '0.0.0.0:0'").contains("only under TLS"));
    assert!(error("[server.tls]\ncertificate = 'a.pem'\nkey = 'a.key'").contains("a.pem"));
    assert!(error("[slack]\nchannel = 'C1'\napi_url = 'http://127.0.0.1:1'").contains("SLACK_BOT_TOKEN"));
    assert!(
        TestServer::start("")
            .directory
            .run_failing(&["serve", "--listen", "127.0.0.1:0"])
            .contains("another `stair serve`")
    );
}

#[test]
fn the_bot_connects_through_a_proxy() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://me:pw@{}", listener.local_addr().unwrap());
    let (tunnelled, destinations) = mpsc::channel();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(|line| line.ok());
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            assert!(head.iter().any(|line| line.ends_with("Basic bWU6cHc=")), "{head:?}");
            let port: u16 = head[0].split([' ', ':']).nth(2).unwrap().parse().unwrap();
            let slack = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let _ = tunnelled.send(port);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let copies = (slack.try_clone().unwrap(), client.try_clone().unwrap());
            for (mut from, mut to) in [copies, (client, slack)] {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    let variables = vec![("HTTPS_PROXY", proxy), ("NO_PROXY", "example.com".into())];
    let team =
        SlackFixture::start_with(TestWorkspace::with_config(""), Transport::SocketUnderTls, ROLE_SETTINGS, variables);
    assert!(team.run_slash_command(LEAD, "list").get_full_text().contains("0 open"));
    assert_eq!(destinations.try_iter().collect::<HashSet<_>>().len(), 2, "the Web API and the socket");
}

#[test]
fn a_signal_stops_the_server_cleanly_although_a_client_waits_for_events() {
    let mut server = TestServer::start("");
    let stream = server.send_get("/v1/events/stream", &server.create_token("reader", Role::Responder));
    let pid = server.get_process().id().to_string();
    assert!(Process::new("sh").args(["-c", "kill -TERM $0", &pid]).status().unwrap().success());
    let started = std::time::Instant::now();
    stream.text().unwrap();
    assert!(wait_until("the exit", || server.get_process().try_wait().unwrap()).success());
    assert!(started.elapsed() < Duration::from_secs(20));
}
