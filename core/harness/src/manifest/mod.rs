//! A capability's description of itself, which feeds planning, validation, the approval card and the docs.

pub(crate) mod arguments;
mod effects;
pub(crate) mod template;

use serde::Deserialize;
use stair_api::{Impact, Stage, string_enum};

pub use self::arguments::{is_path, to_argument_text};
pub use self::effects::CapabilityEffect;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The name of its table.
    #[serde(skip)]
    pub name: String,
    pub summary: String,
    pub title: String,
    pub stages: Vec<Stage>,
    pub impact: Impact,
    /// The goals that the planner may pick it for.
    #[serde(default)]
    pub achieves: Vec<String>,
    /// As declared. The guards use [`Manifest::resolve_effects`].
    pub effects: Option<Vec<CapabilityEffect>>,
    #[serde(default)]
    pub parameters: Vec<Parameter>,
    /// The verbs that name it in feedback: "don't *restart* nginx".
    #[serde(default)]
    pub verbs: Vec<String>,
    /// A word for the target afterwards, such as "blocked".
    #[serde(default)]
    pub handled: String,
    /// Restoration lifts it.
    #[serde(default)]
    pub temporary: bool,
    /// Which of the policy's durations it lasts for.
    pub expiry: Option<Expiry>,
    #[serde(default)]
    pub manual_only: bool,
    #[serde(default)]
    pub irreversible: bool,
    /// What the approver is shown, above any rules or lines that the change writes. With `run`, the script is shown.
    pub command: Option<String>,
    pub undo: Option<String>,
    /// Instructions for a person, where Stair cannot act.
    pub manual: String,
    /// In place of `undo`, for a manual step.
    pub manual_undo: Option<String>,
    pub run: Option<Scripts>,
}

string_enum!(Expiry { Block, Isolation });

/// An operator's own implementation. Each parameter is a shell variable; a list has one item on each line.
#[derive(Debug, Clone, PartialEq, serde::Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scripts {
    pub on: ExecutionTarget,
    pub apply: String,
    /// Exits with 0 if the change is in effect and with 1 if it is not.
    pub check: Option<String>,
    pub undo: Option<String>,
}

string_enum!(ExecutionTarget {
    /// As root on the call's host.
    Host,
    /// As the operator, in the workspace.
    Workspace,
});

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    pub name: String,
    pub kind: ParameterKind,
    #[serde(default)]
    pub list: bool,
    #[serde(default = "get_required_default")]
    pub required: bool,
    /// If there are any, the only values.
    #[serde(default)]
    pub choices: Vec<String>,
    pub guard: Option<Guard>,
}

fn get_required_default() -> bool {
    true
}

string_enum!(ParameterKind {
    /// An address or a range.
    Network,
    Port,
    Account,
    /// `PID:START`
    Process,
    Domain,
    /// Absolute, on the host.
    Path,
    UrlPath,
    /// `{"path": …, "text": …}`: a whole line of a file.
    Entry,
    /// `{"name": …, "shape": …}`: a query parameter and what its values look like.
    ShapedParameter,
    /// Letters, digits and `_.@:-`.
    Name,
    /// Any one line.
    Line,
    Text,
});

impl ParameterKind {
    /// Whether the kind leaves open what a value refers to.
    pub(crate) fn is_untyped(self) -> bool {
        matches!(self, Self::Name | Self::Line | Self::Text)
    }
}

string_enum!(
    /// What a capability does to a parameter's values, which decides the guards that they must pass.
    Guard {
        /// Never an internal or trusted address.
        Blocks,
        /// Never a protected one.
        Alters,
        /// Never a protected one, and only one that is confirmed as the attacker's.
        Destroys,
    }
);

impl Manifest {
    pub fn find_parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.name == name)
    }

    pub fn needs_host(&self) -> bool {
        self.run.as_ref().is_none_or(|scripts| scripts.on == ExecutionTarget::Host)
    }

    /// The first semantic error in the manifest.
    pub(crate) fn find_error(&self) -> Option<String> {
        let names = std::iter::once(&self.name).chain(self.parameters.iter().map(|parameter| &parameter.name));
        if let Some(name) = names.into_iter().find(|name| !is_identifier(name)) {
            return Some(format!("the name {name:?} must be lower-case letters, digits and underscores"));
        }
        if self.find_parameter("host").is_some() {
            return Some("`host` is always given, and cannot be a parameter".into());
        }
        if self.stages.is_empty() {
            return Some("`stages` is empty".into());
        }
        let changes = self.impact != Impact::None;
        let undoes =
            self.run.as_ref().map_or(self.undo.is_some() || self.manual_undo.is_some(), |run| run.undo.is_some());
        if changes && undoes == self.irreversible {
            return Some("a change needs either an `undo` or `irreversible = true`".into());
        }
        if self.temporary && !undoes {
            return Some("a temporary change needs an `undo`".into());
        }
        if let Some(scripts) = &self.run {
            if changes && scripts.check.is_none() {
                return Some("a change needs `run.check`, which tells whether it is in effect".into());
            }
            if self.expiry.is_some() {
                return Some("`expiry` is for built-in firewall rules, which the host itself lifts".into());
            }
        }
        let templates = [
            Some(&self.title),
            Some(&self.manual),
            self.command.as_ref(),
            self.undo.as_ref(),
            self.manual_undo.as_ref(),
        ];
        templates.into_iter().flatten().find_map(|text| template::find_error(text, self))
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_')
}
