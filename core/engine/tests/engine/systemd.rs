//! A whole response on a host that runs systemd and keeps no log but the journal.

use stair_api::*;
use stair_sandbox::{InitSystem, Sandbox, Service};

use crate::support::*;

const ATTACKER: &str = "203.0.113.9";
const PERSISTENCE_SCRIPT: &str = r"mkdir -p .config/systemd/user .cache; cp /usr/bin/sleep .cache/agent
    printf '[Service]\nRestart=always\nExecStart=/home/deploy/.cache/agent 600\n[Install]\nWantedBy=default.target\n' \
        >.config/systemd/user/sync.service
    systemctl --user --quiet enable --now sync";

#[test]
fn a_login_known_only_to_the_journal_leads_to_a_users_unit_which_is_removed() {
    let sandbox = Sandbox::start().unwrap();
    let web = sandbox.boot_host(InitSystem::Systemd, "web-1", &["10.0.0.10"], &[Service::Ssh]).unwrap();
    web.run_script("useradd -m -s /bin/sh deploy; echo deploy:hunter2 | chpasswd; loginctl enable-linger deploy")
        .unwrap();
    let attacker = sandbox.create_host("attacker", &[ATTACKER], &[]).unwrap();
    attacker.run_script("for guess in $(seq 8); do sshpass -p $guess ssh deploy@10.0.0.10 true || :; done").unwrap();
    let alert = EvidenceSource::from_bytes(
        "ssh.log",
        web.run_script("journalctl --sync; journalctl -t sshd -o short-iso").unwrap(),
    );
    attacker.write_file("/tmp/foothold", PERSISTENCE_SCRIPT).unwrap();
    attacker.run_script("sshpass -p hunter2 ssh deploy@10.0.0.10 \"$(cat /tmp/foothold)\"").unwrap();
    web.wait_for_script("pgrep -x agent").unwrap();

    let fixture = TestEngine::with_source(&stair_sandbox::build_config(&[&web]).to_string(), alert);
    // Neither partial survey covers the unit, and neither may pass for a survey that no longer found it.
    fixture.get_proposal();
    for (capability, arguments) in [("inspect_file", vec![("path", "/etc/passwd")]), ("list_accounts", vec![])] {
        let arguments = arguments.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let call = CapabilityCall { capability: capability.into(), host: Some("web-1".into()), arguments };
        fixture.submit(Command::Propose { incident: IncidentId(1), call });
        fixture.advance_response();
    }
    fixture.complete_response();
    let incident = fixture.get_view();
    let story = incident.timeline.iter().map(|event| format!("\n{}", event.text)).collect::<String>();
    assert_eq!(incident.summary.status, Status::Recovered, "{story}");
    assert!(incident.actions.iter().all(|action| action.status != ActionStatus::Failed), "{story}");
    assert_eq!(
        web.run_script("pgrep -x agent || :; find /home/deploy -name agent -o -name sync.service").unwrap(),
        "",
        "{story}"
    );
    assert!(web.is_script_successful("systemctl is-active ssh user@1000").unwrap(), "{story}");
}
