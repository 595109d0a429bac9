//! The enums and value types that commands, views and the event log share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// An enum that is spelt in snake case in JSON, on screen and on the command line.
#[macro_export]
macro_rules! string_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name { $($(#[$variant_meta])* $variant),+ }
    };
}

string_enum!(Stage { Containment, Assessment, Preservation, Eviction, Hardening, Restoration });

string_enum!(
    /// What an action can cost the business. `None` only reads.
    Impact { None, Low, Medium, High }
);

string_enum!(Severity { Info, Low, Medium, High, Critical });

string_enum!(
    /// How an action turned out, as experience remembers it.
    Effect { Effective, HighRisk, Ineffective }
);

string_enum!(
    /// Seen is not hostile: most things in a log stay `Observed`.
    Disposition { Cleared, Observed, Suspected, Confirmed }
);

string_enum!(NodeKind { Machine, Artifact, Defender });

string_enum!(EdgeKind { Attack, Activity, Response });

string_enum!(NodeClass {
    Host,
    Address,
    Domain,
    Account,
    File,
    Process,
    Job,
    SshKey,
    StartupEntry,
    SudoRule,
    Endpoint,
    Service,
    Hash,
    CloudResource,
    Responder,
});

string_enum!(
    /// The hash chain covers the spelling of each variant, so a serde alias does not make a rename safe.
    Channel { Cli, Editor, Slack, Api, Stair }
);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    pub name: String,
    pub via: Channel,
}

impl Actor {
    /// Stair acting by itself, which can never approve a change that policy reserves for a person.
    pub fn new_system() -> Self {
        Self { name: "Stair".into(), via: Channel::Stair }
    }
}

pub type Arguments = BTreeMap<String, serde_json::Value>;

/// One capability on one host. An approval is bound to exactly this.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CapabilityCall {
    pub capability: String,
    /// A host of the inventory. Anything else, or nothing, makes the call a manual step.
    pub host: Option<String>,
    pub arguments: Arguments,
}

pub const LIFT_CONTAINMENT: &str = "lift_containment";

impl CapabilityCall {
    /// Lifting containment is the one capability that Stair carries out on its own record, by undoing earlier actions.
    pub fn is_containment_lift(&self) -> bool {
        self.capability == LIFT_CONTAINMENT
    }

    /// The changes that it ends, if it lifts containment.
    pub fn list_lifted_actions(&self) -> Vec<crate::ActionId> {
        let actions =
            self.arguments.get("actions").filter(|_| self.is_containment_lift()).and_then(|ids| ids.as_array());
        actions.into_iter().flatten().filter_map(|id| id.as_str()?.parse().ok()).collect()
    }
}

/// A line of stored evidence, counted from 1 in its [`EvidenceForm::Text`].
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EvidenceRef {
    pub sha256: std::sync::Arc<str>,
    pub line: u64,
}

string_enum!(EvidenceForm {
    /// The bytes that were hashed.
    Original,
    /// Decompressed, in UTF-8, and with secrets redacted.
    Text,
});

/// What a person can state about an incident. `node` is a node id.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "says", rename_all = "snake_case")]
pub enum AnalystAssertion {
    Hostile {
        node: String,
    },
    Benign {
        node: String,
    },
    MustStayUp {
        node: String,
    },
    /// An address that our own people use, and that has only guessed or scanned. It is never blocked, and it is benign
    /// until it does something else.
    Shared {
        node: String,
    },
    /// None of `capabilities` may be used on `target`, or at all if there is none.
    Forbid {
        capabilities: Vec<String>,
        target: Option<String>,
    },
    /// Revokes earlier assertions that protect `node`, whose name is `name`.
    Allow {
        node: String,
        name: String,
    },
}

impl AnalystAssertion {
    pub fn revokes_assertion(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (
                Self::Allow { node, .. },
                Self::MustStayUp { node: protected_node } | Self::Shared { node: protected_node },
            ) => node == protected_node,
            (Self::Allow { name, .. }, Self::Forbid { target: Some(target), .. }) => name.eq_ignore_ascii_case(target),
            _ => false,
        }
    }

    /// Whether it rules out the capability for a target that goes by any of the names.
    pub fn forbids_capability(&self, capability: &str, mut names: impl Iterator<Item = impl AsRef<str>>) -> bool {
        matches!(self, Self::Forbid { capabilities, target } if capabilities.iter().any(|name| name == capability)
            && target.as_ref().is_none_or(|target| names.any(|name| name.as_ref().eq_ignore_ascii_case(target))))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordCounts {
    pub read: u64,
    pub unreadable: u64,
}
