//! The accounts on a host that the attacker can have created.

use stair_types::NodeClass;
use stair_types::facts::Activity;
use stair_types::facts::survey::Account;

use super::context::ScoringContext;
use super::{Candidate, CandidateKind};
use crate::findings::artifacts::{Artifact, ArtifactKind};
use crate::findings::host_evidence::HostEvidence;
use crate::graph::{EventGroup, NodeIndex};

pub fn list_account_candidates<'a>(
    context: &ScoringContext,
    host_evidence: &'a HostEvidence<'a>,
) -> Vec<Candidate<'a>> {
    let accounts = host_evidence.accounts.values().filter(|seen| seen.item.name != "root");
    let candidates = accounts.map(|seen| {
        let database_time = || host_evidence.get_surveyed_file(seen.first, "/etc/passwd").map(|file| file.changed);
        let time = find_creation_event(context, seen.item).and_then(EventGroup::get_first_time).or_else(database_time);
        Candidate {
            kind: CandidateKind::Account(seen),
            class: NodeClass::Account,
            key: seen.item.name.clone(),
            name: seen.item.name.clone(),
            trace: Artifact::new(host_evidence, seen, ArtifactKind::Account, time, "root"),
            evidence: seen.get_citation(),
        }
    });
    candidates.collect()
}

pub fn find_account_node(context: &ScoringContext, account: &Account) -> Option<NodeIndex> {
    context.findings.graph.find_artifact(NodeClass::Account, Some(context.host_evidence.host), &account.name)
}

pub fn list_account_events<'a>(
    context: &ScoringContext<'a>,
    account: &Account,
) -> impl Iterator<Item = &'a EventGroup> + use<'a> {
    let node = find_account_node(context, account);
    let events = node.map_or(&[][..], |_| &context.findings.graph.events);
    events.iter().filter(move |event| event.account == node)
}

pub fn find_creation_event<'a>(context: &ScoringContext<'a>, account: &Account) -> Option<&'a EventGroup> {
    list_account_events(context, account)
        .find(|event| matches!(event.observation.activity, Activity::AccountCreated { .. }))
}
