//! The post-mortem in a real browser, and STIX through the OASIS validator.

use std::process::Command;

use serde_json::Value;

use crate::support::*;

fn build_many_attackers_log() -> String {
    let log = build_brute_force_log();
    (0..300)
        .map(|n| {
            log.replace(ATTACKER, &format!("198.18.{}.{}", n / 200, n % 200 + 1))
                .replace("deploy", &format!("user{}", n % 40))
        })
        .collect()
}

/// The page's policy is taken out, so that only its escaping stands between the log's text and the browser.
fn inspect_report(directory: &TestWorkspace) -> Value {
    directory.run_ok(&["report", "INC-1", "-o", "report.html"]);
    let page = directory.read_file("report.html").replace("Content-Security-Policy", "none")
        + include_str!("inspect_page.html");
    let mut browser = Command::new(std::env::var_os("CHROMIUM").unwrap_or("chromium".into()));
    browser.args(["--headless", "--disable-gpu", "--no-first-run", "--window-size=1280,900", "--dump-dom"]);
    browser.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
    browser.args(["--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=profile"]);
    browser.args(is_root().then_some("--no-sandbox")).arg(directory.write_file("inspected.html", page));
    let output = browser
        .current_dir(directory.path())
        .env("HOME", directory.path())
        .output()
        .expect("`make setup` installs Chromium");
    let dom = decode_utf8(&output.stdout);
    let encoded = dom.split(['<', '>']).find(|part| part.starts_with("%7B")).unwrap_or_else(|| panic!("{output:?}"));
    serde_json::from_str(&percent_encoding::percent_decode_str(encoded).decode_utf8_lossy()).unwrap()
}

#[test]
fn in_a_browser_small_large_and_hostile_reports_are_legible_and_inert() {
    for log in [build_brute_force_log(), build_many_attackers_log(), build_injection_log()] {
        let page = inspect_report(&create_responded_workspace(&log));
        assert!(page["title"].as_str().unwrap().starts_with("INC-1: "), "{page}");
        for counter in ["foreign", "outsideLinks", "brokenLinks", "spilling"] {
            assert_eq!(page[counter], 0, "{counter} in {page}");
        }
        assert_eq!(page["scrollsSideways"], false);
        assert!(page["citations"].as_u64() > Some(0) && (2..45).contains(&page["cards"].as_u64().unwrap()), "{page}");
        assert!(page["graphScale"].as_f64() > Some(0.85), "{page}");
    }
}

#[test]
fn the_report_gives_each_hash_in_full_and_the_page_quotes_the_cited_lines() {
    let directory = create_responded_workspace(&build_brute_force_log());
    let sum = decode_utf8(&Command::new("sha256sum").arg(directory.path().join("alerts.log")).output().unwrap().stdout);
    assert!(directory.run_ok(&["report", "INC-1"]).contains(&sum[..64]));
    let login = build_brute_force_log().lines().last().unwrap().to_owned();
    let page = directory.run_ok(&["report", "INC-1", "--html"]);
    let quoted = page.split_once("id=\"e1-42\"").unwrap().1.split_once("</tr>").unwrap().0;
    assert!(quoted.contains(&login), "{quoted}");
    assert!(!directory.run_ok(&["report", "INC-1", "--html", "--no-excerpts"]).contains(&login));
}

#[test]
fn a_password_in_a_cited_line_is_masked() {
    let command = "COMMAND=/usr/bin/mysqldump -u shop -pS3cretPw shop";
    let sudo = format!("2025-03-04T02:45:07+00:00 web-1 sudo:   deploy : TTY=pts/0 ; PWD=/ ; USER=root ; {command}\n");
    let page = create_responded_workspace(&(build_brute_force_log() + &sudo)).run_ok(&["report", "INC-1", "--html"]);
    assert!(page.contains("COMMAND=/usr/bin/mysqldump") && !page.contains("S3cretPw"));
}

#[test]
fn the_oasis_validator_accepts_the_stix_strictly() {
    let directory = create_responded_workspace(&build_injection_log());
    let indicators = directory.run_ok(&["export", "INC-1", "stix"]);
    assert!(indicators.contains(ATTACKER) && !indicators.contains(ADMINISTRATOR));
    let validate = |bundle: &str| {
        let mut command = build_validator_command("stix2_validator");
        // Check 302 wants a hash beside every URL, which the pages of ATT&CK do not have.
        command
            .args(["--version", "2.1", "--strict", "--disable", "302", "--enforce-refs"])
            .arg(directory.write_file("stix.json", bundle));
        command.output().expect("`make setup` installs the validator")
    };
    let output = validate(&indicators);
    assert!(output.status.success(), "{}", decode_utf8(&output.stdout));
    assert!(!validate(&indicators.replace("ipv4-addr:value =", "ipv4-addr:value is")).status.success());
}
