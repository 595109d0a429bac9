//! Files are compared with the records of package managers other than dpkg.

use serde_json::json;
use stair_types::facts::survey::PackageStatus;

use crate::support::*;

/// The package has installed /usr/bin/tool, and no package owns /usr/bin/stray.
fn assert_modification_detected(fixture: &TestHost) {
    fixture.run_shell("mv /var/lib/dpkg /var/lib/dpkg.aside; echo stray >/usr/bin/stray");
    let state = |path: &str| {
        let files = fixture.assert_succeeds("inspect_file", json!({"path": path})).report.survey.unwrap().files;
        files.into_iter().find(|file| file.path == path).unwrap().packaged
    };
    assert_eq!([state("/usr/bin/tool"), state("/usr/bin/stray")], [PackageStatus::Intact, PackageStatus::No]);
    let tool = json!({"paths": ["/usr/bin/tool"]});
    fixture.assert_refused("quarantine_file", tool.clone(), "as its package ships it");
    fixture.run_shell("echo replaced >/usr/bin/tool");
    assert_eq!(state("/usr/bin/tool"), PackageStatus::Modified);
    fixture.assert_succeeds("quarantine_file", tool);
}

#[test]
fn rpm_says_what_a_file_should_hold() {
    const SPEC: &str = "Name: tool\nVersion: 1\nRelease: 1\nSummary: none\nLicense: none\nBuildArch: noarch\n\
        %define __os_install_post %{nil}\n%description\n\
        %install\nmkdir -p %{buildroot}/usr/bin %{buildroot}/etc/tool; echo original >%{buildroot}/usr/bin/tool\n\
        %files\n/etc/tool\n/usr/bin/tool\n";
    let fixture = TestHost::new(&[]);
    fixture.host.write_file("/tmp/tool.spec", SPEC).unwrap();
    fixture.run_shell(
        "rpmbuild --quiet -bb /tmp/tool.spec; rpm -i --nodeps /root/rpmbuild/RPMS/noarch/tool-1-1.noarch.rpm",
    );
    assert_modification_detected(&fixture);
}

/// Debian has no apk, so its database is written here in the documented format.
#[test]
fn apks_database_says_what_a_file_should_hold() {
    let fixture = TestHost::new(&[]);
    fixture.run_shell(
        r"echo original >/usr/bin/tool; mkdir -p /lib/apk/db
        printf 'P:tool\nV:1-r0\nF:usr\nF:usr/bin\nR:tool\na:0:0:755\nZ:Q1%s\n\n' \
            $(openssl sha1 -binary /usr/bin/tool | base64) >/lib/apk/db/installed",
    );
    assert_modification_detected(&fixture);
}
