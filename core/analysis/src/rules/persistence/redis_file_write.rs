//! Redis is configured to save to a confirmed artifact.
//!
//! Its next save would restore the artifact.
//!
//! ATT&CK: T1190.

use std::path::Path;

use stair_types::NodeClass;

use crate::facts::Facts;
use crate::facts::services::{ExposedService, list_exposed_services};
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::findings::misconfiguration::Remediation;
use crate::rules::{Phase, Rule};
use crate::signal::{Signal, Subject};

const RULE: Rule = Rule {
    id: "redis-file-write",
    tactic: "persistence",
    technique: Some("T1190"),
    summary: "Redis is configured to save to a confirmed artifact",
    phase: Phase::Hardening(evaluate),
    order: 4,
};
inventory::submit!(RULE);

/// Where the packages of Debian, Red Hat and Alpine have Redis save.
const DEFAULT_REDIS_FILE: [&str; 2] = ["/var/lib/redis", "dump.rdb"];

fn evaluate(findings: &Findings, _: &Facts, host_evidence: &HostEvidence) -> Vec<Signal> {
    let Some(values) = find_original_save_path(findings, host_evidence) else { return Vec::new() };
    let is_redis =
        |service: &ExposedService| host_evidence.get_option("redis", "port") == Some(&service.port.to_string());
    let Some(redis) = list_exposed_services(findings, host_evidence).into_iter().find(is_redis) else {
        return Vec::new();
    };
    let subject = Subject::from_name(NodeClass::Service, Some(host_evidence.host), &redis.name);
    let signals = ["dir", "dbfilename"].into_iter().zip(values).map(|(option, value)| {
        let remedy = Remediation::SetOption { service: "redis", option, value: value.into(), urgent: true };
        Signal::report_misconfiguration(host_evidence.host, subject.clone(), redis.attack.clone(), remedy)
    });
    signals.collect()
}

/// If Redis saves to an artifact, the directory and name that it should save to.
fn find_original_save_path<'a>(findings: &Findings, host_evidence: &HostEvidence<'a>) -> Option<[&'a str; 2]> {
    let is_artifact = |[directory, name]: [&str; 2]| {
        let path = Path::new(directory).join(name);
        findings.list_host_artifacts(host_evidence.host).any(|(_, trace)| trace.get_path() == path.to_str())
    };
    let option = |name| host_evidence.get_option("redis", name);
    let configured =
        [option("configured-dir").unwrap_or_default(), option("configured-dbfilename").unwrap_or("dump.rdb")];
    // The attacker can have Redis rewrite its configuration, and a relative directory no longer says where it was.
    let is_sound = configured[0].starts_with('/') && !is_artifact(configured);
    is_artifact([option("dir")?, option("dbfilename")?]).then_some(if is_sound {
        configured
    } else {
        DEFAULT_REDIS_FILE
    })
}
