//! A user interaction, as the inbox stores it between its acknowledgement and its execution.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::action_payload::ActionPayload;

#[derive(Debug, Serialize, Deserialize)]
pub struct Interaction {
    /// The same for each delivery of it.
    pub id: String,
    pub received: Timestamp,
    pub from: Sender,
    pub press: ActionPayload,
    /// What was typed or picked in a form, or written in the thread.
    pub text: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sender {
    pub user: String,
    pub name: Option<String>,
    /// The `ts` of the thread in which the user acted.
    pub thread: Option<String>,
}
