use serde_json::json;
use stair_sandbox::Service;

use crate::support::*;

const CREATE_SITE_SCRIPT: &str = r#"cd /var/www/html; mkdir up shop
    echo '<?php echo "ran ", json_encode($_REQUEST);' | tee item.php shop/index.php up/shell.php up/known.php >/dev/null
    echo picture >up/cat.jpg"#;

/// Each request is curl's arguments.
fn fetch_statuses(fixture: &TestHost, requests: &[&str]) -> Vec<(String, String)> {
    let script: String = requests
        .iter()
        .map(|request| format!("curl -gs --path-as-is -o /dev/null -w '%{{http_code}} ' localhost{request}\n"))
        .collect();
    requests
        .iter()
        .map(|request| request.to_string())
        .zip(fixture.run_shell(&script).split(' ').map(String::from))
        .collect()
}

/// Whether all of `refused` are, where `served` must be in any case.
fn is_denying(fixture: &TestHost, refused: &[&str], served: &[&str]) -> bool {
    assert_eq!(fetch_statuses(fixture, served).into_iter().find(|(_, status)| status != "200"), None);
    let (denied, answered): (Vec<_>, Vec<_>) =
        fetch_statuses(fixture, refused).into_iter().partition(|(_, status)| status == "403");
    assert!(denied.is_empty() || answered.is_empty(), "only some were refused; answered: {answered:?}");
    answered.is_empty()
}

fn check_web_capabilities(mut fixture: TestHost) {
    // The requests of this test are the attacker's, and say nothing of how the site is used.
    fixture.responder.profile.confirmed =
        ["127.0.0.1", "::1"].map(|address| stair_harness::ConfirmedTarget::Address(address.parse().unwrap())).into();
    fixture.run_shell(CREATE_SITE_SCRIPT);
    let shapes = json!([{"name": "id", "shape": "number"}, {"name": "user_name", "shape": "text"}, {"name": "f", "shape": "path"}]);
    let refused = [
        "'/item.php?id=1%20OR%201=1'",
        "'/item.php?id=1&id=1+or+1'",
        "'/item.php?%69d=x'",
        "'/item.php?+id=x'",
        "'/item.php?id[]=x'",
        "'/item.php?id[x]=1'",
        "'/item.php?id%00y=x'",
        "'/item.php?id=1;x'",
        "'/item.php?id=1%0a'",
        "'//up/../%69tem.php/more?a=b&id=x'",
        "'/item.php?user.name=a%27+or+%27b'",
        "'/item.php?user_name=a%27+or+1--+'",
        "'/item.php?f=a/%2e./b'",
        "'/item.php?f=/etc/passwd'",
        "/item.php -d id=x",
    ];
    let served = [
        "/item.php",
        "'/item.php?id=%342&grid=x&user_name=Zo%C3%AB+O%27Neil,+Jr.&f=a/b.txt'",
        "'/shop/?id=x'",
        "'/item.php?id='",
    ];
    fixture.assert_round_trip("restrict_endpoint", json!({"path": "/item.php", "parameters": shapes}), || {
        is_denying(&fixture, &refused, &served)
    });
    fixture.assert_round_trip("restrict_endpoint", json!({"path": "/shop/", "parameters": shapes}), || {
        is_denying(&fixture, &["'/shop/?id=x'", "'/shop/index.php?id=x'"], &["'/shop/?id=1'", "'/item.php?id=x'"])
    });

    let attacks = [
        "sql_injection",
        "command_injection",
        "shell_command",
        "path_traversal",
        "code_injection",
        "cross_site_scripting",
    ];
    let refused = [
        "'/item.php?q=1+UnIoN%0aall+s%65lect+1'",
        "'/item.php?q=a%27+or+1=1'",
        "'/item.php?q=a%3Btrue'",
        "'/item.php?q=whoami'",
        "'/item.php?q=..%2f..%2fa'",
        "'/item.php?q=%3C%3Fphp'",
        "'/item.php?q=%3Cscript%3E'",
    ];
    let served = ["'/item.php?q=salt+and+pepper&id=7&name=O%27Neil&sort=category'"];
    fixture.assert_round_trip("filter_requests", json!({"path": "/", "attacks": attacks}), || {
        is_denying(&fixture, &refused, &served)
    });
    fixture.assert_round_trip("deny_endpoint", json!({"paths": ["/up/shell.php"]}), || {
        is_denying(&fixture, &["/up/shell.php", "//up/./%73hell.php/x"], &["/up/known.php"])
    });
    fixture.assert_round_trip("deny_upload_execution", json!({"folders": ["/var/www/html/up"]}), || {
        is_denying(&fixture, &["/up/shell.php", "/up/shell.php/a.jpg", "/up/known.php"], &["/up/cat.jpg", "/item.php"])
    });
    let known = ["item.php", "shop/index.php", "up/known.php"].map(|file| format!("/var/www/html/{file}"));
    fixture.assert_round_trip("deny_upload_execution", json!({"folders": ["/var/www/html"], "except": known}), || {
        is_denying(
            &fixture,
            &["/up/shell.php", "/item.php/../up/shell.php"],
            &["/up/known.php", "/shop/", "/up/cat.jpg"],
        )
    });
}

#[test]
fn nginx_refuses_every_encoding_and_serves_the_rest() {
    check_web_capabilities(TestHost::new(&[Service::Nginx]));
}

#[test]
fn apache_refuses_every_encoding_and_serves_the_rest() {
    check_web_capabilities(TestHost::new(&[Service::Apache]));
}

#[test]
fn an_nginx_of_its_own_layout_is_found_and_rules_are_undone_in_any_order() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(r#"mkdir -p /opt/web/v2/up /opt/web/other/up; ln -s v2 /opt/web/current; cd /opt/web; echo a | tee v2/up/a.php other/up/a.php v2/b
        echo 'pid /run/own.pid; events {} http { access_log /opt/web/requests.txt;
            server { listen 8080; root /opt/web/current; } server { listen 8081; root /opt/web/other; } }' >main.cfg
        nginx -c /opt/web/main.cfg; curl -s localhost:8080/b"#);
    let report = fixture.assert_succeeds("survey_host", json!({})).report;
    let roots: Vec<_> = report.survey.unwrap().sites.into_iter().map(|site| (site.ports, site.root.unwrap())).collect();
    assert_eq!(roots, [(vec![8080], "/opt/web/v2".into()), (vec![8081], "/opt/web/other".into())]);
    assert!(report.logs.iter().any(|log| log.name == "/opt/web/requests.txt"));

    let before = fixture.run_shell("cat /opt/web/main.cfg; ls /opt/web");
    let uploads = fixture.assert_succeeds("deny_upload_execution", json!({"folders": ["/opt/web/v2/up"]}));
    let endpoint = fixture.assert_succeeds("deny_endpoint", json!({"paths": ["/b"]}));
    assert!(is_denying(&fixture, &[":8080/up/a.php", ":8080/b"], &[":8081/up/a.php"]));
    fixture.undo_change(&uploads);
    assert!(is_denying(&fixture, &[":8080/b"], &[":8080/up/a.php"]));
    fixture.undo_change(&endpoint);
    assert_eq!(fixture.run_shell("cat /opt/web/main.cfg; ls /opt/web"), before);
}

#[test]
fn a_rule_that_would_refuse_a_legitimate_request_is_not_applied() {
    let mut fixture = TestHost::new(&[Service::Nginx]);
    fixture.run_shell(CREATE_SITE_SCRIPT);
    fixture.responder.profile.legitimate_requests = vec!["/item.php?id=sale".into(), "/up/known.php".into()];
    let number = json!({"path": "/item.php", "parameters": [{"name": "id", "shape": "number"}]});
    fixture.assert_refused("restrict_endpoint", number, "/item.php?id=sale");
    fixture.assert_refused("deny_upload_execution", json!({"folders": ["/var/www/html/up"]}), "/up/known.php");
    fixture.assert_succeeds(
        "restrict_endpoint",
        json!({"path": "/item.php", "parameters": [{"name": "id", "shape": "word"}]}),
    );
}
