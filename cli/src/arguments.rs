//! Values that several subcommands take.

use std::str::FromStr;

use itertools::Itertools;
use serde_json::Value;
use stair_api::*;

/// The id of an incident, proposal, action or question.
#[derive(Debug, Clone, Copy)]
pub enum AnyId {
    Incident(IncidentId),
    Proposal(ProposalId),
    Action(ActionId),
    Question(QuestionId),
}

impl AnyId {
    pub fn get_incident_id(self) -> IncidentId {
        match self {
            Self::Incident(incident)
            | Self::Proposal(ProposalId { incident, .. })
            | Self::Action(ActionId { incident, .. })
            | Self::Question(QuestionId { incident, .. }) => incident,
        }
    }
}

impl FromStr for AnyId {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        (text.parse().map(Self::Incident))
            .or_else(|_| text.parse().map(Self::Proposal))
            .or_else(|_| text.parse().map(Self::Action))
            .or_else(|_| text.parse().map(Self::Question))
            .map_err(|_| "an id looks like INC-1, INC-1-P2 (a proposal) or INC-1-A3 (an action)".into())
    }
}

/// `NAME=TEXT`, or `NAME:=JSON`.
#[derive(Debug, Clone)]
pub struct Assignment(String, Value);

impl FromStr for Assignment {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("write it as NAME=TEXT or NAME:=JSON")?;
        Ok(match name.strip_suffix(':') {
            Some(name) => Self(name.into(), serde_json::from_str(value).map_err(|error| format!("not JSON: {error}"))?),
            None => Self(name.into(), value.into()),
        })
    }
}

/// Groups `assignments` by name. A repeated name becomes a list.
pub fn collect_arguments(assignments: Vec<Assignment>) -> Arguments {
    let grouped = assignments.into_iter().map(|Assignment(name, value)| (name, value)).into_group_map();
    let joined = |mut values: Vec<Value>| if values.len() == 1 { values.remove(0) } else { Value::Array(values) };
    grouped.into_iter().map(|(name, values)| (name, joined(values))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_strings_and_a_repeated_name_becomes_a_list() {
        let assignments = ["accounts=007", "accounts=a=b", "port:=22", "path=[x]"].map(|text| text.parse().unwrap());
        let expected = serde_json::json!({ "accounts": ["007", "a=b"], "port": 22, "path": "[x]" });
        assert_eq!(serde_json::to_value(collect_arguments(assignments.into())).unwrap(), expected);
    }
}
