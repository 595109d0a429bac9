//! The timing of logged changes to accounts.

use jiff::Timestamp;
use stair_types::facts::Activity;

use super::score::EvidenceScore;
use super::temporal_attribution::HostChange;
use crate::data::{SCALE, parameters};
use crate::findings::Findings;
use crate::findings::access_window::{CLOCK_TOLERANCE, get_latest_instant};
use crate::graph::{EventGroup, NodeIndex};

parameters!("account-changes", {
    rarity_weight: f64,
    command_weight: f64,
});

pub fn build_root_change<'a>(subject: &'a str, verb: &'a str, time: Timestamp) -> HostChange<'a> {
    HostChange { subject, verb, time, owner: "root", open_to_all: false }
}

/// The evidence that a logged change to an account was the attacker's.
pub fn score_account_change(findings: &Findings, event: &EventGroup, host: NodeIndex, verb: &str) -> EvidenceScore {
    let owner = if event.observation.activity == Activity::PasswordChanged { event.get_account_name() } else { "root" };
    let times = event.iter_times().flat_map(|time| [time, get_latest_instant(time) - CLOCK_TOLERANCE]);
    let scores = times.map(|time| {
        findings.score_timing(host, HostChange { owner, ..build_root_change(event.get_account_name(), verb, time) })
    });
    let mut score = scores
        .max_by(|a, b| a.weight.total_cmp(&b.weight).then(a.inconclusive_weight.total_cmp(&b.inconclusive_weight)))
        .unwrap_or_default();
    let names_account = |command: &str| {
        command.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)).any(|word| word == event.get_account_name())
    };
    let commanded =
        findings.list_malicious_events(host).flat_map(EventGroup::list_commands).any(|command| names_account(&command));
    if score.weight >= SCALE.fair {
        score.add(PARAMETERS.rarity_weight, "accounts change too seldom for that to be chance");
    }
    if commanded && score.weight > 0.0 {
        score.add_linked(PARAMETERS.command_weight, "is named in a command of the attacker's");
    }
    if score.weight > 0.0 && !findings.has_comparable_zone(event, host) {
        score.make_inconclusive("but one of these times has no zone");
    }
    score
}
