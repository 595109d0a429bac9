//! One goal for one target.

use serde_json::Value;
use stair_analysis::graph::{Graph, NodeIndex};
use stair_api::Arguments;
use stair_api::format::{format_label, truncate_chars};
use stair_types::goals::{Goal, Phase};

/// One goal for one target, such as "this address is blocked on that host".
#[derive(Debug, Clone)]
pub struct RemediationGoal {
    pub phase: Phase,
    /// The goal that a capability must list in `achieves`.
    pub goal: Goal,
    pub host: Option<NodeIndex>,
    /// The node that justifies the goal. While it is only suspected, the goal waits for a verdict.
    pub node: Option<NodeIndex>,
    /// The parameter and value that identify the target. Goals that differ only in these can share a step.
    pub subject: Option<(&'static str, Value)>,
    pub arguments: Arguments,
    /// Only an action that finished after this cursor achieves the goal.
    pub since: u64,
    /// Whether it contains or evicts a successful attack, as opposed to an attempt.
    pub is_urgent: bool,
}

impl RemediationGoal {
    pub fn new(phase: Phase, goal: Goal, host: Option<NodeIndex>) -> Self {
        let is_urgent = matches!(phase, Phase::Contain | Phase::Evict);
        Self { phase, goal, host, node: None, subject: None, arguments: Arguments::new(), since: 0, is_urgent }
    }

    pub fn with_node(self, node: NodeIndex) -> Self {
        Self { node: Some(node), ..self }
    }

    pub fn with_subject(self, parameter: &'static str, value: impl Into<Value>) -> Self {
        Self { subject: Some((parameter, value.into())), ..self }
    }

    pub fn with_argument(mut self, parameter: &str, value: impl Into<Value>) -> Self {
        self.arguments.insert(parameter.into(), value.into());
        self
    }

    pub fn with_cursor(self, cursor: u64) -> Self {
        Self { since: cursor, ..self }
    }

    /// The follow-up text for a goal that will not be achieved, because of `reason`.
    pub fn describe_unmet(&self, graph: &Graph, reason: &str) -> String {
        let target = self.node.or(self.host).map_or("the incident", |node| &graph[node].name);
        format!("Not done for {} ({}): {reason}.", truncate_chars(target, 100), format_label(self.goal))
    }
}
