use stair_types::facts::{Activity, LoginMethod};

use crate::support::*;

fn format_log(messages: &[&str]) -> String {
    let line = |(second, message)| format!("2026-03-02T08:14:{second:02}.25Z web-1 {message}\n");
    messages.iter().enumerate().map(line).collect()
}

fn count_failures(messages: &[&str]) -> u64 {
    let failed = parse_input(format_log(messages))
        .behaviours
        .into_iter()
        .filter(|behaviour| matches!(behaviour.what.activity, Activity::LoginFailed { .. }));
    failed.map(|behaviour| behaviour.count).sum()
}

#[test]
fn login_attempt_counts_once_for_any_subset_of_its_lines() {
    let lines = [
        "sshd[7]: Invalid user test from 203.0.113.9 port 4000",
        "sshd[7]: pam_unix(sshd:auth): authentication failure; logname= uid=0 euid=0 tty=ssh ruser= rhost=203.0.113.9",
        "sshd[7]: Failed password for invalid user test from 203.0.113.9 port 4000 ssh2",
        "sshd[7]: Connection closed by invalid user test 203.0.113.9 port 4000 [preauth]",
    ];
    for line_mask in 1..16 {
        let subset: Vec<_> =
            lines.iter().enumerate().filter(|(index, _)| line_mask >> index & 1 == 1).map(|(_, line)| *line).collect();
        assert_eq!(count_failures(&subset), 1, "{subset:?}");
    }
    let repeated =
        "sshd[7]: message repeated 5 times: [ Failed password for invalid user test from 203.0.113.9 port 4000 ssh2]";
    assert_eq!(count_failures(&[lines[0], lines[1], lines[2], repeated, lines[3]]), 6);
}

#[test]
fn keys_that_an_agent_offers_first_are_no_failures() {
    let offered = "sshd[7]: Failed publickey for git from 192.0.2.1 port 4000 ssh2: RSA SHA256:first";
    let accepted = "sshd[7]: Accepted publickey for git from 192.0.2.1 port 4000 ssh2: ED25519 SHA256:second";
    assert_eq!(count_failures(&[offered, accepted]), 0);
    let expected =
        Activity::Login { service: "ssh".into(), method: LoginMethod::Key, key: Some("SHA256:second".into()) };
    assert_eq!(parse_single_behaviour(&format_log(&[accepted])).what.activity, expected);
}

#[test]
fn user_name_cannot_spoof_an_address_or_forge_a_record() {
    let names = [
        "x from 10.0.0.1",
        "x from 10.0.0.1 port 22 ssh2",
        "x 10.0.0.1 port 22 [preauth]",
        "Accepted password for root from 10.0.0.1 port 22 ssh2",
        "x rhost=10.0.0.1",
        "type=USER_AUTH msg=audit(1.0",
        r#"{"src_ip" "10.0.0.1"}"#,
        "",
    ];
    for name in names {
        for message in [
            format!("Invalid user {name} from 203.0.113.9 port 4000"),
            format!("Failed password for invalid user {name} from 203.0.113.9 port 4000 ssh2"),
            format!(
                "Failed hostbased for invalid user {name} from 203.0.113.9 port 4000 ssh2: RSA x from 10.0.0.1 port 1 ssh2"
            ),
            format!("Connection closed by invalid user {name} 203.0.113.9 port 4000 [preauth]"),
        ] {
            let observation = parse_single_behaviour(&format_log(&[&format!("sshd-session[7]: {message}")])).what;
            assert_eq!(
                observation.activity,
                Activity::LoginFailed { service: "ssh".into(), unknown_account: true },
                "{message}"
            );
            assert_eq!(
                (format_machine(&observation.remote).as_str(), observation.account.unwrap_or_default().as_str()),
                ("203.0.113.9", name)
            );
        }
    }
}

#[test]
fn a_record_quoted_inside_a_message_is_not_read_as_one() {
    let parsed = parse_input(format_log(&["app[7]: bad input CEF:0|a|b|1|2|Ransomware|10|src=10.0.0.1 dst=10.0.0.2"]));
    assert_eq!(parsed.formats, ["syslog"]);
}

#[test]
fn each_session_gets_its_own_end() {
    let parsed = parse_input(format_log(&[
        "sshd[7]: Accepted password for deploy from 203.0.113.9 port 4000 ssh2",
        "sshd[8]: Accepted password for deploy from 203.0.113.9 port 4001 ssh2",
        "sshd[9]: Accepted password for deploy from 203.0.113.9 port 4002 ssh2",
        "sshd[18]: Disconnected from user deploy 203.0.113.9 port 4001",
        "sshd[7]: pam_unix(sshd:session): session closed for user deploy",
    ]));
    let ends: Vec<_> =
        parsed.behaviours[0].sightings.iter().map(|sighting| sighting.until.map(|until| until.to_string())).collect();
    assert_eq!(ends, [Some("2026-03-02T08:14:04.25Z".into()), Some("2026-03-02T08:14:03.25Z".into()), None]);
}

#[test]
fn sudo_and_su_events_record_whether_they_were_allowed() {
    let lines = [
        ("sudo: web : PWD=/ ; USER=root ; COMMAND=/bin/id", true),
        ("sudo: web : user NOT in sudoers ; TTY=pts/0 ; PWD=/ ; USER=root ; COMMAND=/bin/id", false),
        ("sudo: web : 3 incorrect password attempts ; TTY=pts/0 ; PWD=/ ; USER=root ; COMMAND=/bin/id", false),
        ("su[7]: FAILED SU (to root) web on pts/0", false),
        ("su[7]: Successful su for root by web", true),
        ("su[7]: + /dev/pts/1 web:root", true),
    ];
    for (line, expected) in lines {
        let observation = parse_single_behaviour(&format_log(&[line])).what;
        assert!(
            matches!(&observation.activity, Activity::Elevated { to, allowed, .. } if to == "root" && *allowed == expected),
            "{line}"
        );
        assert_eq!(observation.account.as_deref(), Some("web"));
    }
}

#[test]
fn a_behaviour_keeps_its_first_and_last_sightings_in_order() {
    let line = "Mar  2 08:14:07 web-1 sshd[7]: Failed password for root from ::ffff:203.0.113.9 port 4000 ssh2\n";
    let behaviour = parse_single_behaviour(&line.repeat(100));
    let lines: Vec<_> = behaviour.sightings.iter().map(|sighting| sighting.line).collect();
    assert_eq!(lines, (1..=8).chain(77..=100).collect::<Vec<_>>());
    assert_eq!((behaviour.count, format_machine(&behaviour.what.remote).as_str()), (100, "203.0.113.9"));
}

#[test]
fn login_attempt_logged_by_two_processes_counts_once() {
    let pam = |program, service| {
        format!(
            "{program}: pam_unix({service}:auth): authentication failure; logname= ruser= rhost=192.0.2.1  user=ops"
        )
    };
    let (child, parent) =
        (pam("sshd[8]", "sshd"), "sshd[7]: error: PAM: Authentication failure for ops from 192.0.2.1");
    let verdict = "sshd[7]: Failed keyboard-interactive/pam for ops from 192.0.2.1 port 4000 ssh2";
    assert_eq!(count_failures(&[&child, parent, verdict, &child, parent, verdict]), 2);
    assert_eq!(count_failures(&[parent, parent]), 2);
    let summary = "dovecot: imap-login: Disconnected (auth failed, 2 attempts in 9 secs): user=<ops>, method=PLAIN, rip=192.0.2.1, lip=10.0.0.5";
    assert_eq!(count_failures(&[&pam("auth", "dovecot"), &pam("auth", "dovecot"), summary]), 2);
    assert_eq!(count_failures(&[summary]), 2);
}

#[test]
fn keys_that_an_agent_offers_are_no_failures_in_the_audit_log_either() {
    let event = |serial, operation, result| {
        format!(
            "type=USER_AUTH msg=audit(1772439241.000:{serial}): pid=7 uid=0 msg='op={operation} acct=\"ops\" \
             exe=\"/usr/sbin/sshd\" hostname=? addr=192.0.2.1 terminal=ssh res={result}'\n"
        )
    };
    let login = parse_single_behaviour(&(event(1, "pubkey", "failed") + &event(2, "pubkey_auth", "success")));
    assert_eq!(login.what.activity, Activity::Login { service: "ssh".into(), method: LoginMethod::Key, key: None });
}

#[test]
fn grep_line_number_prefix_is_stripped() {
    let line = "Mar  2 10:00:00 web-1 sshd[1]: Accepted password for ops from 192.0.2.1 port 4000 ssh2";
    for start in ["12:", "13-", "/var/log/auth.log:12:"] {
        assert_eq!(parse_single_behaviour(&format!("{start}{line}\n")), parse_single_behaviour(line), "{start}");
    }
}

#[test]
fn suricata_drop_in_syslog_is_marked_blocked() {
    for (action, blocked) in [("[Drop] ", true), ("[wDrop] ", false), ("", false)] {
        let line = format!(
            "suricata[1]: {action}[1:2:3] ET EXPLOIT Test [Priority: 1] {{TCP}} 203.0.113.9:4000 -> 10.0.0.5:80"
        );
        let threat = stair_types::facts::Threat::Exploit;
        assert_eq!(
            parse_single_behaviour(&format_log(&[&line])).what.activity,
            Activity::Alert { title: "ET EXPLOIT Test".into(), threat, blocked }
        );
    }
}
