use stair_api::*;

use crate::support::*;

fn build_alert(time: &str, title: &str, severity: &str, account: &str) -> EvidenceSource {
    let header = "Timestamp,Alert,Severity,Source IP,Host,User";
    EvidenceSource::from_bytes(
        "alerts.csv",
        format!("{header}\n{time},{title},{severity},203.0.113.9,web-1,{account}\n"),
    )
}

#[test]
fn brute_force_is_a_compromise_only_if_the_alert_reports_a_success() {
    for (title, compromising_sources) in [
        ("Multiple unsuccessful login attempts", false),
        ("Brute force without success", false),
        ("Successful brute force", true),
    ] {
        let fixture = TestEngine::with_source("", build_alert("2026-03-02 10:00:00", title, "High", "deploy"));
        assert_eq!(fixture.get_disposition("deploy") == Disposition::Confirmed, compromising_sources, "{title}");
        assert_eq!(fixture.get_disposition("203.0.113.9"), Disposition::Confirmed, "{title}");
    }
}

#[test]
fn a_suspicious_login_does_not_make_an_attacker_of_all_before_it() {
    let login = |day| {
        format!(
            "2026-03-{day:02}T10:00:00Z web-1 sshd[{day}]: Accepted password for ops from 203.0.113.9 port 4000 ssh2\n"
        )
    };
    for (days, standing) in [(1..=20, Disposition::Observed), (20..=20, Disposition::Confirmed)] {
        let fixture =
            TestEngine::with_source("", EvidenceSource::from_bytes("auth.log", days.map(login).collect::<String>()));
        let alert = build_alert("2026-03-20 10:00:00", "Suspicious login", "Low", "ops");
        fixture.add_source(alert);
        assert_eq!(fixture.get_disposition("ops"), standing);
    }
}

#[test]
fn that_an_address_is_shared_does_not_clear_what_a_sensor_saw_from_it() {
    let fixture = TestEngine::with_source("", build_alert("2026-03-02 10:00:00", "Web shell uploaded", "Critical", ""));
    fixture.submit_feedback("203.0.113.9 is shared");
    assert_eq!(fixture.get_disposition("web-1"), Disposition::Confirmed);
    assert!(list_blocked_addresses(&fixture.get_proposal().steps).is_empty());
}
