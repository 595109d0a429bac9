//! The Slack transports: the Web API, Socket Mode and signed HTTP.

mod connector;
pub mod http;
pub mod socket;
pub mod web;
