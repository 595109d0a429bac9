//! `stair.toml`, and the workspace that it marks.

mod hosts;
mod model;
mod policy;
mod server;
mod user;
mod workspace;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

pub use hosts::*;
pub use model::*;
pub use policy::*;
pub use server::*;
pub use user::*;
pub use workspace::*;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The system in the operator's words, for the model.
    pub description: Option<String>,
    pub policy: Policy,
    /// The hosts that Stair may reach, by name.
    pub hosts: BTreeMap<String, Host>,
    /// Without it, the built-in reasoner plans.
    pub model: Option<Model>,
    pub server: Server,
    /// With it, commands and editors work against that team server.
    pub remote: Option<Remote>,
    pub slack: Option<Slack>,
}
