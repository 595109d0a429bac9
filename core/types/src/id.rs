use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind};

macro_rules! stored_as_text {
    ($id:ident) => {
        impl From<$id> for String {
            fn from(id: $id) -> String {
                id.to_string()
            }
        }

        impl TryFrom<String> for $id {
            type Error = Error;

            fn try_from(text: String) -> Result<Self, Error> {
                text.parse()
            }
        }
    };
}

/// `INC-7`. A bare `7` is read too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct IncidentId(pub u32);

stored_as_text!(IncidentId);

impl fmt::Display for IncidentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("INC-{}", self.0))
    }
}

impl FromStr for IncidentId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let number = text.trim().to_ascii_uppercase().trim_start_matches("INC-").parse();
        number.map(Self).map_err(|_| ErrorKind::Invalid.error(format!("{text:?} is not an incident id such as INC-1")))
    }
}

macro_rules! id_within_incident {
    ($id:ident, $mark:literal, $noun:literal) => {
        #[doc = concat!("`INC-7", $mark, "2`: ", $noun, " id.")]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $id {
            pub incident: IncidentId,
            pub number: u32,
        }

        stored_as_text!($id);

        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("{}{}{}", self.incident, $mark, self.number))
            }
        }

        impl FromStr for $id {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                let upper = text.trim().to_ascii_uppercase();
                let parsed = upper.split_once($mark).and_then(|(incident, number)| {
                    Some(Self { incident: incident.parse().ok()?, number: number.parse().ok()? })
                });
                parsed.ok_or_else(|| {
                    ErrorKind::Invalid.error(format!("{text:?} is not {} id such as INC-1{}2", $noun, $mark))
                })
            }
        }
    };
}

id_within_incident!(ProposalId, "-P", "a proposal");
id_within_incident!(ActionId, "-A", "an action");
id_within_incident!(QuestionId, "-Q", "a question");

/// Chosen by the caller, so that a redelivered request does nothing twice.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId(pub String);

impl RequestId {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_as_people_type_them() {
        assert_eq!("inc-7".parse(), Ok(IncidentId(7)));
        assert_eq!("7".parse(), Ok(IncidentId(7)));
        assert_eq!("inc-7-p2".parse::<ProposalId>().unwrap().to_string(), "INC-7-P2");
    }

    #[test]
    fn one_kind_of_id_is_not_parsed_as_another() {
        assert!("INC-7-A2".parse::<ProposalId>().is_err());
        assert!("INC-7-P2".parse::<IncidentId>().is_err());
    }
}
