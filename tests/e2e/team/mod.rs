//! The team server and the Slack bot.

mod access;
mod alerts;
mod engines;
mod slack_faults;
mod slack_interactions;
pub mod slack_sdk;
pub mod support;
