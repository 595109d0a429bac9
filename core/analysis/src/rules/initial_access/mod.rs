//! Rules of the ATT&CK tactic Initial Access.

mod alert_source;
mod alerted_login;
mod artifact_login;
mod attacker_login;
mod attacker_request;
mod doubtful_login;
mod exploited_endpoint;
mod exposed_service;
mod unlogged_account_use;
mod upload_directory;
mod web_exploit;
