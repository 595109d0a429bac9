//! An entry serves a planted account, or is a key that the attacker could add and then used.
//!
//! The entry exists for the attacker's access.
//!
//! ATT&CK: T1098.004.

use stair_types::NodeClass;

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::data::parameters;
use crate::facts::score::EvidenceScore;
use crate::findings::access_window::AccessLevel;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "entry-holder",
    tactic: "persistence",
    technique: Some("T1098.004"),
    summary: "An entry serves a planted account, or is a key that the attacker could add and then used",
    phase: Phase::Score(evaluate),
    order: 61,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    planted_account_weight: f64,
    used_key_weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let (seen, file) = candidate.as_entry()?;
    let (entry, unchanged) = (seen.item, context.is_unchanged(file));
    let (findings, host) = (context.findings, Some(context.host_evidence.host));
    let graph = &findings.graph;
    let account = graph.find_artifact(NodeClass::Account, host, entry.account.as_deref()?)?;
    let mut evidence = EvidenceScore::default();
    if findings.is_planted_account(account) {
        evidence.add_linked(
            PARAMETERS.planted_account_weight,
            format!("serves {}, an account that the attacker made", graph[account].name),
        );
    }
    // The attacker can only have planted a key that they used if they could write the file before that.
    let used = findings.get_sessions_with_key(&entry.value).find(|session| session.hostile && session.host == host);
    if let Some((from, _)) = used.filter(|_| !unchanged).and_then(|session| session.get_span(Default::default())) {
        let mut earlier = findings
            .list_host_windows(context.host_evidence.host)
            .filter(|window| window.from < from && window.level >= AccessLevel::Attack);
        if earlier.any(|window| window.acts_as(&graph[account].name)) {
            evidence.add_linked(PARAMETERS.used_key_weight, "was used by the attacker, and by nobody before");
        }
    }

    Signal::from_score(evidence)
}
