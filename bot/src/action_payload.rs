//! The payload of a button or modal. It holds only ids, so it survives a restart and the engine can detect staleness.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use stair_api::*;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ActionPayload {
    Approve(ProposalId),
    Reject(ProposalId),
    DoneByHand(ProposalId),
    MarkDone(ActionId),
    Undo(ChangeScope),
    Pause(IncidentId),
    Resume(IncidentId),
    FalseAlarm(IncidentId),
    /// The coverage gap with this [`derive_gap_key`].
    AcceptGap(IncidentId, u64),
    /// One of a question's choices.
    Choice(QuestionId, usize),
    /// One of a note's choices: the note's index, then the choice's.
    Clarify(IncidentId, usize, usize),
    /// The following variants open a modal, whose submission carries the same payload with the input text.
    Feedback(IncidentId),
    Answer(QuestionId),
    Alternatives(ProposalId),
    Details(ProposalId),
    /// A mention of the bot in the incident's thread.
    Reply(IncidentId),
    Open,
}

/// A numeric key for `gap.id`, since a payload holds no text.
pub fn derive_gap_key(gap: &CoverageGap) -> u64 {
    let hash = Sha256::digest(&gap.id);
    u64::from_be_bytes(std::array::from_fn(|index| hash[index]))
}

impl ActionPayload {
    pub fn get_incident_id(self) -> Option<IncidentId> {
        Some(match self {
            Self::Approve(id)
            | Self::Reject(id)
            | Self::DoneByHand(id)
            | Self::Alternatives(id)
            | Self::Details(id) => id.incident,
            Self::MarkDone(id) => id.incident,
            Self::Undo(changes) => Command::Undo { changes }.get_incident_id(),
            Self::Choice(id, _) | Self::Answer(id) => id.incident,
            Self::Pause(id)
            | Self::Resume(id)
            | Self::FalseAlarm(id)
            | Self::AcceptGap(id, _)
            | Self::Clarify(id, ..)
            | Self::Feedback(id)
            | Self::Reply(id) => id,
            Self::Open => return None,
        })
    }

    pub fn opens_modal(self) -> bool {
        matches!(self, Self::Feedback(_) | Self::Answer(_) | Self::Alternatives(_) | Self::Details(_) | Self::Open)
    }

    /// `issuer` identifies the workspace, since another workspace's messages in the channel have the same ids.
    pub fn to_value(self, issuer: &str) -> String {
        serde_json::json!([issuer, self]).to_string()
    }

    pub fn from_value(value: &str, issuer: &str) -> Option<Self> {
        let (issued_by, payload): (String, Self) = serde_json::from_str(value).ok()?;
        (issued_by == issuer).then_some(payload)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn payloads_of_posted_buttons_still_deserialize() {
        let parse = |value| ActionPayload::from_value(value, "a1");
        assert_eq!(
            parse(r#"["a1",{"approve":"INC-1-P2"}]"#),
            Some(ActionPayload::Approve("INC-1-P2".parse().unwrap()))
        );
        assert_eq!(
            parse(r#"["a1",{"choice":["INC-1-Q1",1]}]"#),
            Some(ActionPayload::Choice("INC-1-Q1".parse().unwrap(), 1))
        );
    }
}
