//! `POST /v1/alerts`: correlation, and the durability of accepted alerts.

use std::sync::atomic::{AtomicU32, Ordering};

use stair_api::*;
use stair_server::Role;

use super::support::*;
use crate::support::*;

const NOON: &str = "04T12:00";

#[test]
fn related_alerts_are_correlated_and_others_open_new_incidents() {
    let mut server = TestServer::start(&format!(
        "[policy]\ntrusted = ['{}']\n[hosts.web-1]\naddresses = ['{}']",
        get_external_address(9),
        get_internal_address(7)
    ));
    let first = server.post_alerts(build_alert(get_external_address(1), get_internal_address(1), NOON, 1));
    server.restart();
    assert_eq!(
        server.post_alerts(build_alert(get_external_address(1), get_internal_address(2), "04T12:30", 2)),
        first,
        "the same source"
    );
    assert_eq!(
        server.post_alerts(build_alert(get_external_address(2), get_internal_address(2), "04T11:00", 3)),
        first,
        "the same target"
    );
    assert_ne!(
        server.post_alerts(build_alert(get_external_address(3), get_internal_address(3), NOON, 4)),
        first,
        "nothing shared"
    );
    assert_ne!(
        server.post_alerts(build_alert(get_external_address(1), get_internal_address(1), "09T12:00", 5)),
        first,
        "days later"
    );
    assert_ne!(
        server.post_alerts(build_alert(get_external_address(9), get_internal_address(4), NOON, 6)),
        server.post_alerts(build_alert(get_external_address(9), get_internal_address(5), NOON, 7)),
        "our own scanner"
    );

    let manual_id: IncidentId = server.directory.open_incident(&build_brute_force_log()).parse().unwrap();
    assert_eq!(
        server.post_alerts(build_alert(get_external_address(7), get_internal_address(7), "04T03:00", 8)),
        [manual_id],
        "one host by name and by address"
    );
}

#[test]
fn one_delivery_is_split_among_incidents_and_counted_once() {
    let server = TestServer::start("");
    let known = server.post_alerts(build_alert(get_external_address(1), get_internal_address(1), NOON, 0));
    let mixed = [(1, 9), (2, 2), (3, 3), (3, 4), (4, 4)]
        .map(|(from, to)| build_alert(get_external_address(from), get_internal_address(to), NOON, to))
        .concat()
        + "{broken\n";
    let incident_ids = server.post_alerts(mixed.clone());
    assert_eq!(incident_ids, [known[0], IncidentId(2), IncidentId(3)]);
    assert_eq!(server.post_alerts(mixed), incident_ids, "a sender's retry");
    assert_eq!(incident_ids.iter().map(|id| server.get_incident(*id).records.read).collect::<Vec<_>>(), [2, 1, 3]);
    assert_eq!(incident_ids.iter().map(|id| server.get_incident(*id).records.unreadable).sum::<u64>(), 1);
    assert!(
        server.get_incident(incident_ids[1]).nodes.iter().all(|node| node.name != get_external_address(3).to_string())
    );
}

#[test]
fn a_log_with_many_benign_clients_is_one_incident() {
    let server = TestServer::start("");
    let request = |client, path| {
        format!(
            "{} - - [04/Mar/2025:12:00:00 +0000] \"GET {path} HTTP/1.1\" 200 5 \"-\" \"curl\"\n",
            get_external_address(client)
        )
    };
    let log: String =
        (0..50).map(|client| request(client, "/")).chain([request(99, "/?id=1'%20UNION%20SELECT%201--")]).collect();
    assert_eq!(server.post_alerts(log).len(), 1);
}

#[test]
fn a_related_alert_reopens_a_closed_incident_and_a_retry_does_not() {
    let server = TestServer::start("");
    let id = server.post_alerts(build_brute_force_log())[0];
    server.wait_for_proposal(id);
    server
        .open_local_engine()
        .submit_request(Request::new(stair_config::get_local_actor(Channel::Cli), Command::Close { incident: id }))
        .unwrap();
    assert_eq!(server.post_alerts(build_brute_force_log()), [id]);
    assert_eq!(server.get_incident(id).summary.status, Status::Closed);
    assert_eq!(
        server.post_alerts(build_alert(ATTACKER.parse().unwrap(), get_internal_address(1), "04T03:00", 1)),
        [id]
    );
    server.wait_for_proposal(id);
}

#[test]
fn a_false_alarm_that_ended_long_ago_reopens_only_for_something_new() {
    let mut server = TestServer::start("");
    let id = server.post_alerts(build_alert(get_external_address(1), get_internal_address(1), NOON, 1))[0];
    let false_alarm = Command::FalseAlarm { incident: id, reason: String::new() };
    server
        .open_local_engine()
        .submit_request(Request::new(stair_config::get_local_actor(Channel::Cli), false_alarm))
        .unwrap();
    server.post_alerts(build_alert(get_external_address(1), get_internal_address(1), NOON, 2));
    server.kill();
    let mut age = std::process::Command::new("sqlite3");
    age.arg(server.directory.path().join(".stair/stair.db")).arg("UPDATE events SET at = '2025-03-04T12:00:00Z'");
    assert!(age.status().unwrap().success());
    server.restart();

    let (engine, _directory) = server.connect_remote_engine("reader", Role::Responder);
    let listed = || engine.list_incidents().unwrap()[0].status;
    assert_eq!([listed(), listed()], [Status::FalseAlarm; 2]);
    assert_eq!(server.post_alerts(build_alert(get_external_address(2), get_internal_address(1), NOON, 3)), [id]);
    assert!(!listed().is_terminal());
    assert_eq!(engine.get_incident(id).unwrap().records.read, 3);
}

#[test]
fn an_unreadable_body_is_refused_with_the_cause() {
    let server = TestServer::start("");
    for body in [Vec::new(), b"Dear team,\nlunch is at noon.\n".to_vec(), vec![0xfe; 100]] {
        let response = server.try_post_alerts(body).unwrap();
        assert_eq!(response.status(), 400);
        assert!(response.json::<Error>().unwrap().message.contains("alerts from sensor"));
    }
    assert_eq!(server.open_local_engine().list_incidents().unwrap(), []);
}

#[test]
fn a_storm_is_one_incident_and_under_overload_or_a_kill_all_that_was_accepted_is_stored() {
    const SENDER_COUNT: u32 = 12;
    const ALERTS_PER_SENDER: u32 = 2000;
    let mut server = TestServer::start("[server]\nmax_waiting_deliveries = 4");
    let (accepted, refused, pid) = (AtomicU32::new(0), AtomicU32::new(0), server.get_process().id().to_string());
    std::thread::scope(|scope| {
        for sender in 0..SENDER_COUNT {
            let (server, accepted, refused) = (&server, &accepted, &refused);
            scope.spawn(move || {
                for serial in sender * ALERTS_PER_SENDER..(sender + 1) * ALERTS_PER_SENDER {
                    let Ok(response) = server.try_post_alerts(build_alert(
                        get_external_address(serial % 50),
                        get_internal_address(1),
                        NOON,
                        serial,
                    )) else {
                        return;
                    };
                    let retry = response.headers().contains_key("retry-after");
                    assert!(matches!((response.status().as_u16(), retry), (200, false) | (429, true)), "{response:?}");
                    if retry { refused } else { accepted }.fetch_add(1, Ordering::Relaxed);
                    std::thread::sleep(std::time::Duration::from_millis(if retry { 20 } else { 0 }));
                }
            });
        }
        wait_until("a storm", || {
            (accepted.load(Ordering::Relaxed) > 200 && refused.load(Ordering::Relaxed) > 0).then_some(())
        });
        assert!(std::process::Command::new("sh").args(["-c", "kill -KILL $0", &pid]).status().unwrap().success());
    });
    assert_eq!(server.open_local_engine().list_incidents().unwrap().len(), 1);
    let (stored, accepted) = (server.get_incident(IncidentId(1)).records.read, u64::from(accepted.into_inner()));
    assert!((accepted..=accepted + u64::from(SENDER_COUNT)).contains(&stored), "{accepted} accepted, {stored} stored");
}
