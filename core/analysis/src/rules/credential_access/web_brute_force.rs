//! Many requests with a body are answered with 401 or 403.
//!
//! That is password guessing against a login form.
//!
//! ATT&CK: T1110.

use stair_types::format::{format_count, truncate_chars};

use crate::data::parameters;
use crate::facts::requests::RequestFacts;
use crate::findings::Findings;
use crate::rules::common::attribute_request;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "web-brute-force",
    tactic: "credential-access",
    technique: Some("T1110"),
    summary: "Many requests with a body are answered with 401 or 403",
    phase: Phase::Request(evaluate),
    order: 3,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    min_rejected_requests: u64,
});

fn evaluate(findings: &Findings, facts: &RequestFacts) -> Vec<Signal> {
    let (request, count) = (&facts.request, facts.request.event.count);
    let is_rejected = request.sends_body && matches!(request.status, 401 | 403);
    if !is_rejected || count < PARAMETERS.min_rejected_requests || findings.graph[facts.source].trusted {
        return Vec::new();
    }
    attribute_request(
        findings,
        facts,
        &format!("was refused {} at {}", format_count(count, "time"), truncate_chars(request.path, 100)),
    )
}
