//! A key or sudo rule is for the web server's account, or an entry is in a Redis dump.
//!
//! Neither occurs in normal administration.
//!
//! ATT&CK: T1098.

use stair_types::facts::survey::PersistenceKind;

use crate::candidates::Candidate;
use crate::candidates::context::ScoringContext;
use crate::data::parameters;
use crate::facts::score::EvidenceScore;
use crate::facts::signatures::is_redis_dump;
use crate::rules::{Phase, Rule};
use crate::signal::Signal;

const RULE: Rule = Rule {
    id: "entry-origin",
    tactic: "persistence",
    technique: Some("T1098"),
    summary: "A key or sudo rule is for the web server's account, or an entry is in a Redis dump",
    phase: Phase::Score(evaluate),
    order: 52,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    web_account_weight: f64,
    redis_dump_weight: f64,
});

fn evaluate(context: &ScoringContext, candidate: &Candidate, _: &EvidenceScore) -> Option<Signal> {
    let (seen, file) = candidate.as_entry()?;
    let (entry, host_evidence) = (seen.item, context.host_evidence);
    let mut evidence = EvidenceScore::default();
    let grants_access = matches!(entry.kind, PersistenceKind::SudoRule | PersistenceKind::SshKey);
    if grants_access && entry.account.as_ref().is_some_and(|account| host_evidence.is_web_account(account)) {
        evidence.add(PARAMETERS.web_account_weight, "is for the web server's account");
    }
    if file.is_some_and(is_redis_dump) {
        evidence
            .add_linked(PARAMETERS.redis_dump_weight, format!("is in {}, which Redis was made to write", entry.path));
    }

    Signal::from_score(evidence)
}
