//! An abstention as a question that a responder can answer.

use itertools::Itertools;
use jiff::Timestamp;
use stair_api::format::{format_list, truncate_chars};
use stair_api::{NodeClass, PlanEvaluation, Question};

use super::{find_disputed_target_check, find_requested_check};
use crate::feedback;
use crate::objectives::{IncidentContext, Objective};
use stair_analysis::graph::Node;

pub fn build_question(
    case: IncidentContext,
    objective: &Objective,
    deliberation: PlanEvaluation,
    now: Timestamp,
) -> Question {
    let graph = &case.findings.graph;
    let (text, check, choices) = match objective.pending_verdict {
        Some(doubt) => {
            let node = &graph[doubt.node];
            let (text, check) = format_question(node, graph.get_host_name(node.host));
            (text, Some(check), feedback::list_node_choices(graph, doubt.node))
        }
        None => {
            let sampled = deliberation.candidates.iter().filter(|it| it.votes > 0 && !it.steps.is_empty());
            let options = format_list(sampled.map(|candidate| format!("“{}”", candidate.title)).unique());
            let summary =
                if options.is_empty() { "It named no usable step".into() } else { format!("It weighed {options}") };
            let text = format!(
                "The model is not sure how to {}. {summary}. What should it know?",
                objective.focus.to_lowercase()
            );
            let check = find_requested_check(case, objective, &deliberation)
                .or_else(|| find_disputed_target_check(case, &deliberation));
            (text, check.map(|check| check.title), Vec::new())
        }
    };
    let grounds = objective.grounds.clone();
    Question {
        id: case.state.get_next_question_id(),
        text,
        grounds,
        choices,
        check,
        deliberation,
        open: true,
        asked: now,
        settled: None,
    }
}

/// The question about `node`, and the check that would answer it.
fn format_question(node: &Node, host: &str) -> (String, String) {
    let name = truncate_chars(node.get_label(), 120);
    let added = |what: &str| format!("Did the attacker add the {what} {name} on {host}, or is it yours?");
    match node.class {
        NodeClass::Address | NodeClass::Domain => (
            format!("Is {name} the attacker's, or do your own people use it too?"),
            format!(
                "Look up who owns {name}, and ask the owners of the accounts that logged in from it whether that was them."
            ),
        ),
        NodeClass::Host => (
            format!("Is {name} compromised?"),
            format!("Look at the logins and running processes on {name} around the time of the alert."),
        ),
        NodeClass::CloudResource => (
            format!("Is {name} in the attacker's hands?"),
            format!("Ask the owner of {name} whether what the alert describes was their doing."),
        ),
        NodeClass::Account if node.host.is_none() => (
            format!("Is the account {name} in the attacker's hands?"),
            format!("Ask the owner of {name}, by phone, whether what the alert describes was their doing."),
        ),
        NodeClass::Account => (
            format!("Is the account {name} on {host} in the attacker's hands?"),
            format!("Ask the owner of {name}, or look for the request that created it."),
        ),
        NodeClass::Process => (
            format!("Is the process {name} on {host} the attacker's?"),
            "Look at its parent, its open files and its connections.".into(),
        ),
        NodeClass::SshKey => (added("SSH key"), "Compare the fingerprint with the keys that your people hold.".into()),
        NodeClass::Job => {
            (added("scheduled job"), "Compare it with your configuration management, or with a backup.".into())
        }
        NodeClass::StartupEntry => {
            (added("start-up line"), "Compare it with your configuration management, or with a backup.".into())
        }
        NodeClass::SudoRule => {
            (added("sudo rule"), "Compare it with your configuration management, or with a backup.".into())
        }
        _ => (
            format!("Is {name} on {host} the attacker's work?"),
            "Compare it with what you deployed, or with a backup.".into(),
        ),
    }
}
