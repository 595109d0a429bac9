//! The evidence bundle, `stair verify` and `stair backup`.

use std::process::Command;

use stair_server::Role;

use crate::support::*;
use crate::team::support::{TestServer, build_alert, get_external_address, get_internal_address};

#[track_caller]
fn run_shell(directory: &TestWorkspace, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(directory.path()).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    decode_utf8(&output.stdout)
}

#[test]
fn a_bundle_verifies_anywhere_with_stair_and_with_stock_tools() {
    let (directory, other_directory) = (create_responded_workspace(&build_brute_force_log()), TestWorkspace::new());
    let bundle = other_directory.path().join("bundle.tar.gz");
    directory.run_ok(&["export", "INC-1", "bundle", "-o", bundle.to_str().unwrap()]);
    assert_eq!(other_directory.run_json(&["verify", "bundle.tar.gz"]), directory.run_json(&["verify"]));
    let evidence =
        run_shell(&other_directory, "tar xzf bundle.tar.gz; cd INC-1; sha256sum --quiet -c SHA256SUMS; cat evidence/*");
    assert_eq!(evidence, build_brute_force_log());
}

#[test]
fn verify_names_each_modification_of_a_bundle() {
    let directory = create_responded_workspace(&build_brute_force_log());
    directory.run_ok(&["export", "INC-1", "bundle"]);
    let fresh_sums = "sha256sum events.jsonl incident.json report.* evidence/* >../sums; cp ../sums SHA256SUMS";
    for (tampering, expected) in [
        (format!("sed -i '4,$s/{RESPONDER}/mallory/' events.jsonl; {fresh_sums}"), "entry 4 of INC-1 was altered"),
        (format!("sed -i 3d events.jsonl; {fresh_sums}"), "entry 3 of INC-1"),
        ("sed -i '2s/^/x/' events.jsonl".into(), "entry 2 of INC-1"),
        ("sed -i '$d' events.jsonl".into(), "events.jsonl was altered"),
        (format!("sed -i 1d evidence/*; {fresh_sums}"), "(alerts.log) was altered"),
        ("rm evidence/*".into(), "(alerts.log) is missing"),
        ("echo >>report.md".into(), "report.md was altered"),
        ("echo >notes".into(), "notes was added"),
    ] {
        let unpack = "rm -rf INC-1; tar xzf INC-1.tar.gz; chmod -R u+w INC-1";
        run_shell(&directory, &format!("{unpack}; (cd INC-1; {tampering}); tar czf altered.tar.gz INC-1"));
        let error = directory.run_failing(&["verify", "altered.tar.gz"]);
        assert!(error.contains(expected), "{tampering}: {error}");
    }
    run_shell(&directory, "head -c 2000 INC-1.tar.gz >cut.tar.gz");
    assert!(directory.run_failing(&["verify", "cut.tar.gz"]).contains("damaged"));
}

#[test]
fn verify_names_each_modification_of_the_database() {
    let directory = create_responded_workspace(&build_brute_force_log());
    let head = directory.run_json(&["verify"])[0]["head"].as_str().unwrap().to_owned();
    let check = |sql: &str, args: &[&str]| {
        run_shell(
            &directory,
            &format!("rm -rf copy; mkdir copy; cp -R .stair copy; sqlite3 copy/.stair/stair.db \"{sql}\""),
        );
        directory.run_failing(&[&["-C", "copy", "verify"], args].concat())
    };
    let cut = "DELETE FROM events WHERE cursor = (SELECT max(cursor) FROM events)";
    for (sql, expected) in [
        ("UPDATE events SET actor = 'mallory' WHERE cursor >= 4", "entry 4 of INC-1 was altered"),
        ("UPDATE events SET record = replace(record, '.66', '.67') WHERE cursor = 2", "entry 2 of INC-1 was altered"),
        ("DELETE FROM events WHERE cursor = 3", "entry 3 of INC-1"),
        (cut, "newest were removed"),
        ("UPDATE evidence SET data = substr(data, 1, 60)", "alerts.log"),
    ] {
        let error = check(sql, &[]);
        assert!(error.contains(expected), "{sql}: {error}");
    }
    let concealed_truncation = format!("{cut}; UPDATE sqlite_sequence SET seq = seq - 1 WHERE name = 'events'");
    assert!(check(&concealed_truncation, &["--head", &head]).contains("rewritten or cut short"));
    directory.run_ok(&["close", "INC-1"]);
    directory.run_ok(&["verify", "--head", &head]);
}

#[test]
fn a_backup_is_a_workspace_with_the_configuration_and_typed_notes() {
    let directory = create_responded_workspace(&build_brute_force_log());
    directory.write_file("stair.toml", "description = 'A shop'\n");
    directory
        .write_file("incidents/INC-1.md", directory.read_file("incidents/INC-1.md") + "\nRang the hosting company.\n");
    directory.run_ok(&["backup", "saved"]);
    assert_eq!(directory.run_json(&["-C", "saved", "show", "INC-1"]), directory.run_json(&["show", "INC-1"]));
    assert!(directory.read_file("saved/incidents/INC-1.md").contains("Rang the hosting company."));
    assert_eq!(directory.read_file("saved/stair.toml"), directory.read_file("stair.toml"));
    assert!(directory.run_failing(&["backup", "saved"]).contains("not empty"));
}

#[test]
fn backups_during_ingestion_are_consistent_and_include_the_tokens() {
    let server = TestServer::start("");
    let (directory, post) = (&server.directory, |serial| {
        drop(server.post_alerts(build_alert(get_external_address(1), get_internal_address(1), "04T02:00", serial)))
    });
    post(0);
    let backups = std::thread::scope(|scope| {
        let writer = scope.spawn(|| (1..60).for_each(post));
        let mut backups = Vec::new();
        while backups.len() < 3 || !writer.is_finished() {
            backups.push(format!("backup-{}", backups.len()));
            directory.run_ok(&["backup", backups.last().unwrap()]);
        }
        backups
    });
    let events = |path: &str| directory.run_json(&["-C", path, "verify"])[0]["events"].as_u64().unwrap();
    let counts: Vec<_> = backups.iter().map(|backup| events(backup)).chain([events(".")]).collect();
    assert!(counts.is_sorted() && counts.first() < counts.last(), "{counts:?}");
    assert_eq!(directory.run_json(&["-C", &backups[0], "token", "list"]), directory.run_json(&["token", "list"]));
    assert!(
        server.create_client_workspace("lead", Role::Lead).run_failing(&["backup", "copy"]).contains("team server")
    );
}
