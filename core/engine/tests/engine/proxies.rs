//! An attack that arrives through a real reverse proxy.

use serde_json::json;
use stair_api::*;
use stair_sandbox::{Host, Sandbox, Service};

use crate::support::*;

const PROXY: &str = "192.0.2.80";
const ATTACKER: &str = "203.0.113.9";
const PROXY_SITE: &str = "server { listen 80; location / {
    proxy_pass http://10.0.0.10; proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; } }";
const LOG_FORMAT: &str = r#"log_format relayed '$remote_addr - $remote_user [$time_local] "$request" $status '
    '$body_bytes_sent "$http_referer" "$http_user_agent" "$http_x_forwarded_for"';"#;

fn is_served(client: &Host, query: &str) -> bool {
    client.is_script_successful(&format!("curl -fs --connect-timeout 2 'http://{PROXY}/item.php?id={query}'")).unwrap()
}

/// Approves until an address is blocked, and returns the steps that did it.
fn list_containment_steps(fixture: &TestEngine) -> Vec<Step> {
    loop {
        let proposal = fixture.get_proposal();
        fixture.submit(Command::Approve { proposal: proposal.id });
        if !list_blocked_addresses(&proposal.steps).is_empty() {
            return proposal.steps.to_vec();
        }
    }
}

#[test]
fn the_client_behind_a_proxy_is_blocked_and_the_proxy_never_is() {
    let sandbox = Sandbox::start().unwrap();
    let web = sandbox.create_host("web-1", &["10.0.0.10"], &[Service::Ssh]).unwrap();
    web.write_file("/var/www/html/item.php", "<?= 'item';").unwrap();
    web.write_file("/etc/nginx/conf.d/log.conf", LOG_FORMAT).unwrap();
    web.run_script(
        "sed -i 's|server_name _;|& access_log /var/log/nginx/access.log relayed;|' /etc/nginx/sites-available/*",
    )
    .unwrap();
    web.start_service(Service::Nginx).unwrap();
    let proxy = sandbox.create_host("proxy", &[PROXY], &[Service::Ssh]).unwrap();
    proxy.write_file("/etc/nginx/sites-available/default", PROXY_SITE).unwrap();
    proxy.start_service(Service::Nginx).unwrap();
    let [attacker, customers @ ..] = [ATTACKER, "198.51.100.7", "198.51.100.8"]
        .map(|address| sandbox.create_host("client", &[address], &[]).unwrap());
    assert!(customers.iter().all(|customer| is_served(customer, "1")));
    for column in 1..6 {
        assert!(is_served(&attacker, &format!("1%27%20UNION%20SELECT%20{column},password%20FROM%20users--")));
    }

    // First as somebody else's relay, which only its behaviour gives away, and then as a host of the inventory.
    for inventory in [&[&web][..], &[&web, &proxy]] {
        let log = EvidenceSource::from_bytes("access.log", web.read_file("/var/log/nginx/access.log").unwrap());
        let fixture = TestEngine::with_source(&stair_sandbox::build_config(inventory).to_string(), log);
        assert!(list_blocked_addresses(&list_containment_steps(&fixture)).iter().all(|address| address == ATTACKER));
        assert!(customers.iter().all(|customer| is_served(customer, "2")));
        for addresses in [PROXY, "192.0.2.0/24"] {
            let arguments = serde_json::from_value(json!({"addresses": [addresses]})).unwrap();
            let call = CapabilityCall { capability: "block_address".into(), host: Some("web-1".into()), arguments };
            let refusal = fixture.submit_as("first", Command::Propose { incident: fixture.id, call }).unwrap_err();
            assert!(refusal.message.contains("a relay"), "{refusal}");
        }
    }
    assert!(!is_served(&attacker, "3"));
}
