//! Signals that several rules return.

use crate::candidates::context::get_edited_log_lookback_days;
use crate::facts::requests::RequestFacts;
use crate::findings::Findings;
use crate::graph::NodeIndex;
use crate::signal::{Claim, Signal};

/// Confirms a request and, unless its source is a proxy, attributes it. `action` follows the source's name.
pub fn attribute_request(findings: &Findings, facts: &RequestFacts, action: &str) -> Vec<Signal> {
    let source = &findings.graph[facts.source];
    let mut signals = vec![Signal::confirm_event(facts.request.index)];
    if !source.relay {
        signals.push(Signal::attribute_attack(
            facts.source,
            facts.request.event.build_rationale(format!("{} {action}", source.name)),
        ));
    }
    signals
}

/// Confirms a session. `cause` follows the names of its source and account.
pub fn attribute_login(findings: &Findings, index: usize, cause: &str) -> Signal {
    let (graph, session) = (&findings.graph, &findings.sessions[index]);
    Signal::confirm_session(
        index,
        format!("{} logged in as {}{cause}", graph.get_source_name(session.source), graph[session.account].name),
    )
}

pub fn report_edited_log(findings: &Findings, host: NodeIndex) -> [Signal; 2] {
    let text = format!(
        "The authentication log of {} was edited, so the attacker's first entry is unknown. \
         Earlier changes are questioned for {} days back only.",
        findings.graph[host].name,
        get_edited_log_lookback_days()
    );
    [Signal::new(host, Claim::LogEdited), Signal::report_gap(Some(host), text)]
}
