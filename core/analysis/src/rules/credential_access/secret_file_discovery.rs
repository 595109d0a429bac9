//! A client with many 404 responses is served a sensitive file.
//!
//! The scanner now holds the file's secrets.
//!
//! ATT&CK: T1552.001.

use stair_types::format::truncate_chars;

use crate::data::parameters;
use crate::facts::requests::{RequestFacts, is_sensitive_file};
use crate::findings::Findings;
use crate::rules::common::attribute_request;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "secret-file-discovery",
    tactic: "credential-access",
    technique: Some("T1552.001"),
    summary: "A client with many 404 responses is served a sensitive file",
    phase: Phase::Request(evaluate),
    order: 4,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    min_misses: u64,
});

fn evaluate(findings: &Findings, facts: &RequestFacts) -> Vec<Signal> {
    let request = &facts.request;
    let is_scanner = facts.miss_count >= PARAMETERS.min_misses && !findings.graph[facts.source].trusted;
    if !(is_scanner && request.status == 200 && is_sensitive_file(facts.host_evidence, request.path)) {
        return Vec::new();
    }
    attribute_request(
        findings,
        facts,
        &format!("searched for secrets and fetched {}", truncate_chars(request.path, 100)),
    )
}
