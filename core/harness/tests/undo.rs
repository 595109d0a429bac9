//! What undo restores beside a file's content, and files that must not be lost.

use serde_json::json;
use stair_harness::Executor;

use crate::support::*;

#[test]
fn undo_restores_immutable_and_append_only_flags() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(
        r"mkdir /srv/site; printf 'one\ntwo\n' >/srv/site/page; echo good >/srv/copy; chmod 666 /srv/site/page",
    );
    let get_flags = || fixture.run_shell("lsattr -d /srv/site /srv/site/page");
    for set_flags in ["chattr +i page", "chattr +a page", "chattr +i .", "chattr +ia page; chattr +a ."] {
        fixture.run_shell(&format!("cd /srv/site; chattr -ia . page; {set_flags}"));
        let (flags_before, state_before) = (get_flags(), fixture.capture_state());
        for (capability, arguments) in [
            ("quarantine_file", json!({"paths": ["/srv/site/page"]})),
            ("remove_injected_code", build_entry_arguments("/srv/site/page", "two")),
            ("restore_file", json!({"paths": ["/srv/site/page"], "from": "/srv/copy"})),
            ("fix_permissions", json!({"paths": ["/srv/site/page"], "remove": "world_write"})),
        ] {
            let execution = fixture.assert_succeeds(capability, arguments);
            fixture.undo_change(&execution);
            assert_eq!(get_flags(), flags_before, "{capability} after {set_flags}");
            fixture.assert_state(&state_before);
        }
    }
    fixture.run_shell("chattr -ia /srv/site /srv/site/page");
}

#[test]
fn undo_fails_if_the_quarantined_copy_is_missing() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell("touch /srv/file");
    let execution = fixture.assert_succeeds("quarantine_file", json!({"paths": ["/srv/file"]}));
    fixture.run_shell("rm /var/lib/stair/*/0.file");
    let error = fixture.harness.undo(execution.get_intent()).unwrap_err();
    assert!(error.message.contains("is missing"), "{error}");
}

#[test]
fn a_configuration_file_is_restored_from_a_backup_but_not_from_its_package() {
    const SPEC: &str = "Name: tool\nVersion: 1\nRelease: 1\nSummary: none\nLicense: none\nBuildArch: noarch\n\
        %description\n%install\nmkdir -p %{buildroot}/etc; echo default >%{buildroot}/etc/tool.conf\n\
        %files\n%config /etc/tool.conf\n";
    let fixture = TestHost::new(&[]);
    fixture.host.write_file("/tmp/tool.spec", SPEC).unwrap();
    fixture.run_shell(
        "rpmbuild --quiet -bb /tmp/tool.spec; rpm -i --nodeps /root/rpmbuild/RPMS/noarch/tool-1-1.noarch.rpm",
    );
    fixture.run_shell("echo '# backup' >/srv/backup");
    for path in ["/etc/nginx/sites-available/default", "/etc/tool.conf"] {
        fixture.run_shell(&format!("echo '# edited' >{path}"));
        fixture.assert_refused("restore_file", json!({"paths": [path]}), "is a configuration file");
        assert_eq!(fixture.run_shell(&format!("cat {path}")), "# edited\n");
        fixture.assert_succeeds("restore_file", json!({"paths": [path], "from": "/srv/backup"}));
    }
}
