//! What an editor can ask the server to do. Each task is one `workspace/executeCommand` name.

pub mod call;
mod outcome;
mod run;

use std::path::{Path, PathBuf};

pub use run::run_task;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stair_api::{ActionId, AnalystAssertion, CapabilityCall, ChangeScope, IncidentId, ProposalId};
use tower_lsp_server::ls_types::{Command, Uri};

pub const COMMAND_PREFIX: &str = "stair.";

/// If `text` is `None`, the user is prompted. Ids may be stale, so the engine validates them again.
#[derive(Debug, Clone, Serialize, Deserialize, strum::VariantNames, strum::IntoStaticStr)]
#[serde(tag = "task", rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Task {
    New {
        pasted: PastedInput,
    },
    Add {
        incident: IncidentId,
        pasted: PastedInput,
    },
    Show {
        incident: IncidentId,
    },
    Start {
        incident: IncidentId,
    },
    Replan {
        incident: IncidentId,
    },
    Approve {
        proposal: ProposalId,
    },
    Choose {
        proposal: ProposalId,
        candidate: usize,
    },
    Amend {
        proposal: ProposalId,
        step: usize,
        text: Option<String>,
    },
    Reject {
        proposal: ProposalId,
        text: Option<String>,
    },
    ByHand {
        proposal: ProposalId,
    },
    Propose {
        incident: IncidentId,
        call: CapabilityCall,
    },
    Done {
        action: ActionId,
    },
    Undo {
        changes: ChangeScope,
    },
    Extend {
        action: ActionId,
    },
    Feedback {
        incident: IncidentId,
        text: Option<String>,
    },
    Answer {
        incident: IncidentId,
        statement: AnalystAssertion,
    },
    Mark {
        incident: IncidentId,
        statement: AnalystAssertion,
    },
    Accept {
        incident: IncidentId,
        gap: String,
        text: Option<String>,
    },
    /// For an editor whose code actions cannot carry an edit.
    Repair {
        uri: Uri,
        section: String,
    },
    Pause {
        incident: IncidentId,
    },
    Resume {
        incident: IncidentId,
    },
    FalseAlarm {
        incident: IncidentId,
        text: Option<String>,
    },
    Close {
        incident: IncidentId,
    },
    /// The second step of a confirmation, for clients that cannot prompt.
    Confirm {
        incident: IncidentId,
        token: String,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum PastedInput {
    Text(String),
    /// A block of an open document, which may be too long to send with every menu.
    Block {
        uri: Uri,
        fingerprint: String,
    },
}

#[derive(Debug, Deserialize)]
pub struct CommandParams {
    /// A directory in the workspace.
    pub workspace: PathBuf,
    #[serde(flatten)]
    pub task: Task,
}

impl CommandParams {
    pub fn parse(command: &str, arguments: Vec<Value>) -> Result<Self, String> {
        let Some(Value::Object(mut fields)) = arguments.into_iter().next() else {
            return Err(format!("{command} takes one object as its argument; run it from a code action"));
        };
        fields.insert("task".into(), command.strip_prefix(COMMAND_PREFIX).into());
        serde_json::from_value(fields.into()).map_err(|error| format!("{command}: {error}"))
    }
}

impl Task {
    pub fn into_command(self, title: String, workspace: &Path) -> Command {
        let name = format!("{COMMAND_PREFIX}{}", <&str>::from(&self));
        let mut argument = json!(self);
        argument["workspace"] = workspace.to_string_lossy().into();
        Command::new(title, name, Some(vec![argument]))
    }
}
