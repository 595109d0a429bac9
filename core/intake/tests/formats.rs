use jiff::tz::{TimeZone, offset};
use stair_intake::{Clock, Intake, find_technique};
use stair_types::facts::{Activity, Threat};

use crate::support::*;

#[test]
fn each_sample_is_read_as_its_format_with_its_parties_in_their_roles() {
    let mut all = String::new();
    for (format, sample) in list_samples() {
        let parsed = parse_input(sample);
        assert_eq!((parsed.formats.join(" "), parsed.records.unreadable), (format.replace("-xml", ""), 0));
        for id in parsed.behaviours.iter().filter_map(|behaviour| behaviour.what.technique.as_deref()) {
            assert!(find_technique(id).is_some(), "{id} has no name");
        }
        all += &format!("== {format}, {} read\n{}\n", parsed.records.read, format_behaviours(&parsed));
    }
    insta::assert_snapshot!(all);
}

#[test]
fn every_timestamp_format_is_converted_to_utc() {
    let raw_times = [
        "2026-03-02T08:14:07Z",
        "2026-03-02T09:14:07+01:00",
        "2026-03-02 03:14:07 -0500",
        "2026/03/02 08:14:07",
        "1772439247",
        "1772439247000",
        "1772439247000000000",
        "/Date(1772439247000)/",
        "3/2/2026 8:14:07 AM",
        "02.03.2026 08:14:07",
        "Mar 2, 2026 @ 08:14:07.000",
        "Mon, 02 Mar 2026 08:14:07 GMT",
        "Mon Mar  2 08:14:07 2026",
        "02/Mar/2026:10:14:07 +0200",
        "26/03/02-08:14:07",
        "03/02/26-08:14:07",
        "2-Mar-26 08:14:07",
        "March 2 2026 08:14:07",
        "46083.343136574",
        "Mon 2026-03-02 09:14:07 CET",
        "3/2/2026 3:14:07 AM EST",
        "Mon Mar  2 17:14:07 JST 2026",
    ];
    for time in raw_times {
        let behaviour = parse_single_behaviour(&format!(r#"{{"time": "{time}", "src_ip": "203.0.113.9"}}"#));
        assert_eq!(behaviour.get_first_time(), "2026-03-02T08:14:07Z".parse().ok(), "{time}");
    }
}

#[test]
fn missing_year_and_time_zone_default_from_the_clock() {
    let clock =
        Clock { now: "2027-01-01T12:00:00Z".parse().unwrap(), zone: TimeZone::fixed(offset(2)), is_zone_known: true };
    let times = [
        ("Dec 31 23:00:00", "2026-12-31T21:00:00Z"),
        ("Jan  1 13:00:00", "2027-01-01T11:00:00Z"),
        ("Feb 29 02:00:00", "2024-02-29T00:00:00Z"),
    ];
    for (raw_time, expected) in times {
        let line = format!("{raw_time} web-1 cron[1]: started");
        let parsed = Intake::new("absent".as_ref()).unwrap().read(&mut line.as_bytes(), &clock).unwrap();
        assert_eq!(parsed.behaviours[0].get_first_time(), expected.parse().ok());
    }
}

#[test]
fn ambiguous_date_uses_the_inferred_order_or_gets_a_warning() {
    let table = |dates: [&str; 2]| {
        parse_input(format!("time,src_ip\n{} 08:00,192.0.2.1\n{} 08:00,192.0.2.2\n", dates[0], dates[1]))
    };
    let settled = table(["28/02/2026", "02/03/2026"]);
    assert_eq!(
        (settled.behaviours[1].get_first_time(), settled.problems.len()),
        ("2026-03-02T08:00:00Z".parse().ok(), 0)
    );
    let guessed = table(["02/03/2026", "02/04/2026"]);
    assert_eq!(
        (guessed.behaviours[0].get_first_time(), guessed.records.unreadable),
        ("2026-02-03T08:00:00Z".parse().ok(), 0)
    );
    assert!(
        matches!(&guessed.problems[..], [(2, warning)] if warning.contains("month 2, day 3")),
        "{:?}",
        guessed.problems
    );
}

#[test]
fn roles_follow_the_threat_and_not_the_packet() {
    let alerts = [
        ("MALWARE Implant checkin", "192.0.2.10:49822 -> 198.51.100.7:443", "198.51.100.7", "192.0.2.10"),
        ("MALWARE Implant CnC reply", "198.51.100.7:443 -> 10.0.0.11:49822", "198.51.100.7", "10.0.0.11"),
        ("EXPLOIT Heap overflow", "10.0.0.10:445 -> 10.0.0.66:50000", "10.0.0.66", "10.0.0.10"),
        ("ET SCAN from a low port", "203.0.113.9:53 -> 192.0.2.10:50000", "203.0.113.9", "192.0.2.10"),
        ("EXPLOIT Heap overflow", "10.0.0.11:50000 -> 198.51.100.7:445", "-", "10.0.0.11"),
        ("MALWARE Lookup of a known domain", "10.0.0.11:50000 -> 10.0.0.53:53", "-", "10.0.0.11"),
        ("EXPLOIT Heap overflow", "0.0.0.0:68 -> 255.255.255.255:67", "-", "-"),
    ];
    for (title, traffic, remote, host) in alerts {
        let observation = parse_single_behaviour(&format!(
            "03/02-08:14:07.1 [**] [1:1:1] {title} [**] [Priority: 1] {{TCP}} {traffic}"
        ))
        .what;
        assert_eq!(
            (format_machine(&observation.remote).as_str(), format_machine(&observation.host).as_str()),
            (remote, host),
            "{title} {traffic}"
        );
    }
}

#[test]
fn snort_lines_without_addresses_or_a_message_are_read() {
    let arp = parse_single_behaviour(
        r#"03/02-08:14:07.1 [**] [112:1:1] "(arp_spoof) request" [**] [Priority: 3] {ARP}  -> "#,
    );
    assert_eq!((arp.what.remote, arp.what.host), (None, None));
    let bare = parse_single_behaviour(
        "03/02/2026-08:14:07.1  [**] [1:6:1] (null) [**] [Classification: (null)] [Priority: 3] {TCP} 10.0.0.1:999 -> 10.0.0.2:80",
    );
    assert!(matches!(bare.what.activity, Activity::Alert { title, .. } if title == "Rule 1:6:1"));
}

#[test]
fn a_bare_list_of_addresses_is_a_list_of_indicators() {
    let parsed = parse_input("203.0.113.9\n198.51.100[.]7\n");
    let remotes: Vec<_> = parsed.behaviours.iter().map(|behaviour| format_machine(&behaviour.what.remote)).collect();
    assert_eq!(remotes, ["203.0.113.9", "198.51.100.7"]);
    assert!(parsed.behaviours.iter().all(|behaviour| matches!(behaviour.what.activity, Activity::Alert { .. })));
}

#[test]
fn free_text_without_threat_keywords_raises_no_alert() {
    let behaviour = parse_single_behaviour("We moved the newsletter to 198.51.100.20 last week.");
    assert!(matches!(behaviour.what.activity, Activity::Routine { .. }));
}

#[test]
fn a_link_to_a_reference_is_no_indicator() {
    let parsed =
        parse_input("Host web-1 is beaconing to 198.51.100.7. See https://vendor.example/malware for the analysis.");
    let [alert, link] = &parsed.behaviours[..] else { panic!("{parsed:#?}") };
    assert!(matches!(alert.what.activity, Activity::Alert { threat: Threat::Beacon, .. }));
    assert!(matches!(link.what.activity, Activity::Routine { .. }));
}

#[test]
fn iis_logs_and_falcos_text_are_read() {
    let iis = "#Software: IIS\n#Fields: date time cs-method cs-uri-stem cs-uri-query c-ip sc-status\n\
               2026-03-02 08:14:07 GET /a.aspx id=1'+or+1=1-- 203.0.113.9 200\n";
    let request = parse_single_behaviour(iis);
    assert_eq!(
        (request.get_first_time(), request.what.technique.as_deref()),
        ("2026-03-02T08:14:07Z".parse().ok(), Some("T1190"))
    );
    let falco =
        parse_single_behaviour("08:14:07.120456000: Critical Reverse shell detected (user=www-data command=sh -i)");
    assert!(matches!(falco.what.activity, Activity::Alert { threat: Threat::Beacon, .. }));
    assert_eq!(falco.what.account.as_deref(), Some("www-data"));
}

#[test]
fn parallel_and_sequential_json_decoding_agree() {
    let dated = |date: &str| read_sample("suricata-eve").replace("2026-03-02T", date);
    let json =
        list_samples().into_iter().map(|(_, text)| text).filter(|text| text.lines().all(|line| line.ends_with('}')));
    let edge_cases = [dated("13/03/2026 "), dated("02/03/2026 "), "{\"broken\": x}\n".into()];
    let mixture = json.chain(edge_cases).collect::<String>() + &read_sample("suricata-eve").repeat(30);
    // A record after a comma does not start its line, so it is left to the reader.
    let after_commas: String = mixture.lines().map(|line| format!(",{line}\n")).collect();
    let [parallel, sequential] = [mixture, after_commas].map(|text| parse_input(text.repeat(40)));
    assert!(parallel.records.read > 4000 && parallel.formats.len() > 5, "{:?}", parallel.formats);
    assert_eq!(parallel, sequential);
}

#[test]
fn diagnostic_lines_of_a_tool_are_ignored() {
    let alert = read_sample("falco");
    let with_banner =
        parse_input(format!("Mon Mar  2 08:00:01 2026: Falco version: 0.40.0\nLoading rules from:\n{alert}"));
    assert_eq!(with_banner.records, parse_input(alert).records);
}

#[test]
fn windows_events_are_read_from_their_message_alone() {
    let message = "An account failed to log on.\r\n\r\nSubject:\r\n\tAccount Name:\t\t-\r\n\r\n\
                   Account For Which Logon Failed:\r\n\tAccount Name:\t\tsvc-backup\r\n\r\n\
                   Network Information:\r\n\tSource Network Address:\t203.0.113.9\r\n";
    let event_viewer = format!(
        "Keywords,Date and Time,Source,Event ID,Task Category\r\nAudit Failure,3/2/2026 8:14:07 AM,Security,4625,Logon,\"{message}\"\r\n"
    );
    let powershell = serde_json::json!({
        "Id": 4625, "ProviderName": "Security", "LogName": "Security", "TimeCreated": "/Date(1772439247000)/", "Message": message
    });
    for export in [event_viewer, format!("{powershell:#}")] {
        let behaviour = parse_single_behaviour(&export);
        assert!(matches!(behaviour.what.activity, Activity::LoginFailed { .. }));
        assert_eq!(behaviour.get_first_time(), "2026-03-02T08:14:07Z".parse().ok());
        assert_eq!(
            (format_machine(&behaviour.what.remote), behaviour.what.account),
            ("203.0.113.9".into(), Some("svc-backup".into()))
        );
    }
}

#[test]
fn wazuhs_text_alerts_are_read() {
    let behaviour = parse_single_behaviour(
        "** Alert 1772439247.100: - syslog,sshd,authentication_failed,\n\
         2026 Mar 02 08:14:07 (web-1) 10.0.0.10->/var/log/auth.log\n\
         Rule: 5760 (level 5) -> 'sshd: authentication failed.'\n\
         Src IP: 203.0.113.9\nSrc Port: 4000\nUser: deploy\n\
         Mar  2 08:14:07 web-1 sshd[7]: Failed password for deploy from 203.0.113.9 port 4000 ssh2\n\n",
    );
    assert!(matches!(behaviour.what.activity, Activity::LoginFailed { .. }));
    assert_eq!(
        (format_machine(&behaviour.what.host).as_str(), behaviour.get_first_time()),
        ("web-1=10.0.0.10", "2026-03-02T08:14:07Z".parse().ok())
    );
}

#[test]
fn every_record_of_a_list_under_data_is_read() {
    let records: Vec<_> = read_sample("suricata-eve").lines().map(String::from).collect();
    assert_eq!(parse_input(format!("{{\"data\":[{}]}}", records.join(","))).records.read, records.len() as u64);
}

#[test]
fn unmapped_table_raises_no_alert() {
    let parsed = parse_input("when,caller,outcome\nmonday,198.51.100.7,success\n");
    assert!(
        parsed.behaviours.iter().all(|it| matches!(it.what.activity, stair_types::facts::Activity::Routine { .. }))
    );
}

#[test]
fn forwarded_client_may_precede_the_proxy() {
    let observation =
        parse_single_behaviour(r#"203.0.113.9 10.0.0.2 - - [02/Mar/2026:10:00:00 +0000] "GET / HTTP/1.1" 200 5"#).what;
    assert_eq!(
        (format_machine(&observation.remote), observation.relays),
        ("203.0.113.9".into(), vec!["10.0.0.2".parse().unwrap()])
    );
}

#[test]
fn windows_events_are_distinguished_by_channel_and_member_names_are_normalized() {
    let event = |rest: &str| parse_single_behaviour(&format!(r#"{{"Computer":"dc-1",{rest}}}"#)).what;
    let severity = |channel: &str| event(&format!(r#""EventID":1102,"Channel":"{channel}""#)).severity;
    assert!(severity("Security") > severity("Microsoft-Windows-TerminalServices-RDPClient/Operational"));
    let added = event(r#""EventID":4728,"TargetUserName":"Admins","MemberName":"CN=ops,OU=Staff,DC=example""#);
    assert_eq!(added.account.as_deref(), Some("ops"));
}

#[test]
fn a_twelve_hour_clock_follows_the_order_of_earlier_dates_and_gmt_may_have_an_offset() {
    let last = |times: &[&str]| {
        let rows: String = times.iter().map(|time| format!("{time},Port scan,198.51.100.7\n")).collect();
        parse_input(format!("Timestamp,Alert,Source IP\n{rows}")).behaviours[0]
            .sightings
            .last()
            .unwrap()
            .time
            .unwrap()
            .to_string()
    };
    assert_eq!(last(&["31/01/2026 3:04:05 PM", "1/02/2026 3:04:05 pm"]), "2026-02-01T15:04:05Z");
    assert_eq!(last(&["1/02/2026 3:04:05 PM"]), "2026-01-02T15:04:05Z");
    assert_eq!(last(&["Mar 02 2026 10:00:00 GMT+02:00"]), "2026-03-02T08:00:00Z");
    assert_eq!(last(&["Mar 02 2026 10:00:00 GMT-08:00"]), "2026-03-02T18:00:00Z");
}

#[test]
fn parallel_and_sequential_table_decoding_agree() {
    let rows = |header: &str, row: &dyn Fn(usize) -> String| {
        let notes = ["plain", "\"a row:\r\n2026-03-02 08:00:00,Web shell,192.0.2.1,10.0.0.9,inside\r\n\"", "last\r\n"];
        let note = |number: usize| notes[number % notes.len()];
        let rows: String = (0..6000).map(|number| format!("|{},{}\r\n", row(number), note(number))).collect();
        format!("{header},Description\r\n{rows}")
    };
    let time = |number: usize| format!("2026-03-02 08:{:02}:{:02}", number / 60 % 60, number % 60);
    let tables = [
        rows("Timestamp,Alert,Source IP,Destination IP", &|n| {
            format!("{},Port scan,203.0.113.{},10.0.0.5", time(n), n % 9)
        }),
        rows("Timestamp,Alert,Destination IP,Source IP", &|n| {
            format!("{},Web shell,10.0.0.6,203.0.113.{}", time(n), n % 7)
        }),
        // The same date is read month first, then day first, then month first again.
        rows("Timestamp,Alert,Source IP,Host", &|n| {
            let date = [(2000, "13/3"), (4000, "3/13")].into_iter().find(|(at, _)| *at == n).map_or("2/3", |it| it.1);
            format!("{date}/2026 08:14:07,Port scan,203.0.113.{},web-1", n / 100)
        }),
    ];
    for text in [tables[0].clone(), tables[2].clone(), tables.join("A title between two exports\r\n")] {
        // An indented row is left to the reader.
        let [parallel, sequential] = ["", " "].map(|indent| parse_input(text.replace('|', indent)));
        assert!(parallel.records.read >= 6000);
        assert_eq!(parallel, sequential);
    }
}

#[test]
fn time_zone_abbreviation_is_distinguished_from_a_host_name() {
    let message = "sshd[7]: Failed password for root from 203.0.113.9 port 22 ssh2";
    let lines = [("Mon 2026-03-02 09:14:07 CET web-1", "web-1"), ("Mar  2 08:14:07 CET", "CET")];
    let ambiguous = ("Mon 2026-03-02 08:14:07 IST web-1", "web-1");
    for (start, host) in lines.into_iter().chain([ambiguous]) {
        let behaviour = parse_single_behaviour(&format!("{start} {message}"));
        assert_eq!(
            (behaviour.get_first_time(), format_machine(&behaviour.what.host)),
            ("2026-03-02T08:14:07Z".parse().ok(), host.into())
        );
    }
}

#[test]
fn a_windows_event_keeps_its_parties_through_each_converter() {
    let data = r##"{"Data":[{"@Name":"Status"},{"@Name":"TargetUserName","#text":"backup"},{"@Name":"IpAddress","#text":"203.0.113.9"}]}"##;
    let payload = format!("{{\"EventData\":{data}}}").replace('"', "\"\"");
    let exports = [
        format!(r#"{{"Event":{{"System":{{"EventID":4625,"Computer":"dc-1"}},"EventData":{data}}}}}"#),
        format!("EventId,Computer,UserName,Payload\n4625,dc-1,-\\-,\"{payload}\""),
        "RuleTitle,Level,Computer,EventID,Details\nLogon Failure,low,dc-1,4625,Type: 3 ¦ TgtUser: backup ¦ SrcIP: 203.0.113.9".into(),
        r#"{"RuleTitle":"Logon Failure","Level":"low","Computer":"dc-1","EventID":4625,"Details":{"TgtUser":"backup","SrcIP":"203.0.113.9"}}"#.into(),
    ];
    for export in exports {
        let observation = parse_single_behaviour(&export).what;
        assert!(matches!(observation.activity, Activity::LoginFailed { .. }), "{export}");
        let parties = (format_machine(&observation.remote), format_machine(&observation.host), observation.account);
        assert_eq!(parties, ("203.0.113.9".into(), "dc-1".into(), Some("backup".into())), "{export}");
    }
}

#[test]
fn sigma_match_converts_a_windows_event_to_an_alert() {
    let exports = [
        "RuleTitle,Level,Computer,EventID,Details\nMimikatz Execution,crit,dc-1,1,Cmdline: m.exe ¦ User: CORP\\backup",
        "detections,Event ID,Computer,Event Data\nMimikatz Execution,1,dc-1,\"CommandLine: m.exe\nUser: CORP\\backup\"",
        r#"{"name":"Mimikatz Execution","level":"high","document":{"data":{"Event":{"System":{"EventID":1},"EventData":{"User":"backup"}}}}}"#,
    ];
    for export in exports {
        let observation = parse_single_behaviour(export).what;
        assert!(matches!(observation.activity, Activity::Alert { threat: Threat::StolenCredentials, .. }), "{export}");
        assert_eq!(observation.account.as_deref(), Some("backup"));
    }
}

#[test]
fn log_in_an_unknown_format_gets_a_warning() {
    let unknown = parse_input("h2 app/front 203.0.113.9:2817 10.0.0.1:80 0.001 200 34\n");
    assert!(unknown.problems[0].1.contains("only its indicators were read"));
    for supported in ["203.0.113.9\n198.51.100.7\n", "The office now goes out through 203.0.113.9 instead."] {
        assert_eq!(parse_input(supported).problems, []);
    }
}

#[test]
fn a_failed_login_is_found_in_each_tools_export() {
    let message = "Failed password for backup from 203.0.113.9 port 4000 ssh2";
    let event = r"03/02/2026 08:14:07 AM\nEventCode=4625\nComputerName=dc-1\nMessage=Failed.\n\nAccount For Which Logon Failed:\n\tAccount Name:\tbackup\n\nNetwork Information:\n\tSource Network Address:\t203.0.113.9";
    let exports = [
        format!(r#"{{"result": {{"_raw": "{event}"}}}}"#),
        format!(r#"{{"ecs.version": "8.0", "log": {{"syslog": {{"appname": "sshd"}}}}, "message": "{message}"}}"#),
        format!(r#"{{"pri": "38", "host": "web-1", "ident": "sshd", "message": "{message}"}}"#),
        "EventID,Computer,TargetUserName,IpAddress\n4625.0,dc-1,backup,203.0.113.9".into(),
        r#"{"EventID": 4625.0, "TargetUserName": "backup", "IpAddress": "203.0.113.9"}"#.into(),
        format!("timestamp,source,message\n2026-03-02T08:14:07Z,web-1,web-1 sshd[7]: {message}"),
        "Date (UTC),User,Username,IP address,Status,Sign-in error code\n2026-03-02T08:14:07Z,Backup Job,backup@corp.example,203.0.113.9,Failure,50126".into(),
    ];
    for export in exports {
        let observation = parse_single_behaviour(&export).what;
        assert!(matches!(observation.activity, Activity::LoginFailed { .. }), "{export}");
        assert_eq!(
            (format_machine(&observation.remote), observation.account),
            ("203.0.113.9".into(), Some("backup".into())),
            "{export}"
        );
    }
}

#[test]
fn sentinels_table_of_cef_reads_like_cef() {
    let table = "DeviceVendor,Activity,LogSeverity,DeviceAction,SourceIP,DestinationIP\nAcme,SQL Injection,9,drop,203.0.113.9,10.0.0.10";
    let line = "CEF:0|Acme|Wall|1|77|SQL Injection|9|act=drop src=203.0.113.9 dst=10.0.0.10";
    assert_eq!(format_behaviours(&parse_input(table)), format_behaviours(&parse_input(line)));
}

#[test]
fn a_ban_in_fail2bans_log_names_its_source_and_no_host() {
    let observation =
        parse_single_behaviour("2026-03-02 08:14:07,123 fail2ban.actions        [812]: NOTICE  [sshd] Ban 203.0.113.9")
            .what;
    assert!(matches!(observation.activity, Activity::Alert { threat: Threat::PasswordGuessing, blocked: true, .. }));
    assert_eq!((format_machine(&observation.remote), observation.host), ("203.0.113.9".into(), None));
}
