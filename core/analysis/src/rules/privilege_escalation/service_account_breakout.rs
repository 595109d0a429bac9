//! On an unsurveyed host, a web server's account becomes another through su.
//!
//! That takes an interactive shell and the other account's password.
//!
//! ATT&CK: T1078.003.

use foldhash::HashSet;
use itertools::Itertools;
use stair_types::NodeClass;
use stair_types::facts::{Activity, Threat};

use crate::data::parameters;
use crate::facts::Facts;
use crate::findings::Findings;
use crate::findings::host_evidence::HostEvidence;
use crate::rules::{Phase, Rule};
use crate::signal::{Claim, Signal};

const RULE: Rule = Rule {
    id: "service-account-breakout",
    tactic: "privilege-escalation",
    technique: Some("T1078.003"),
    summary: "On an unsurveyed host, a web server's account becomes another through su",
    phase: Phase::LogOnly(evaluate),
    order: 1,
};
inventory::submit!(RULE);

parameters!(RULE.id, {
    server_accounts: Vec<String>,
});

fn evaluate(findings: &Findings, &Facts { hosts, .. }: &Facts) -> Vec<Signal> {
    let mut signals = Vec::new();
    let events = &findings.graph.events;
    let elevations = (0..events.len())
        .filter(|index| matches!(events[*index].observation.activity, Activity::Elevated { allowed: true, .. }));
    let mut compromised = HashSet::default();
    for index in elevations.sorted_by_key(|index| events[*index].get_last_time()) {
        let graph = &findings.graph;
        let event = &graph.events[index];
        let (Activity::Elevated { to, command, .. }, Some(host), Some(actor)) =
            (&event.observation.activity, event.host, event.account)
        else {
            continue;
        };
        let is_trusted = [host, actor].iter().any(|node| graph[*node].is_asserted_benign());
        let breaks_out =
            command == "su" && PARAMETERS.server_accounts.iter().any(|name| name == event.get_account_name());
        if is_trusted
            || HostEvidence::find_by_host(hosts, Some(host)).is_some()
            || !breaks_out && !compromised.contains(&actor)
        {
            continue;
        }
        let (on, actor) = (graph[host].get_label(), event.get_account_name());
        let rationale = event.build_rationale(if breaks_out {
            format!("On {on}, the web server's account {actor} became {to} through su")
        } else {
            format!("On {on}, {actor} then {}", event.format_label())
        });

        signals.push(Signal::confirm_event(index));
        signals.push(Signal::confirm(host, rationale.clone()));
        if breaks_out && let Some(account) = graph.find_artifact(NodeClass::Account, Some(host), to) {
            signals.push(Signal::confirm(account, rationale));
            compromised.insert(account);
            signals.push(Signal::new(account, Claim::PasswordCompromised));
            signals.push(Signal::new(host, Claim::Threat(Threat::PrivilegeEscalation)));
        }
    }

    signals
}
