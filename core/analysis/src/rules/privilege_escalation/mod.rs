//! Rules of the ATT&CK tactic Privilege Escalation.

mod abused_sudo_rule;
mod attacker_elevation;
mod root_access;
mod second_root_account;
mod service_account_breakout;
mod setuid_escalation;
mod setuid_file;
mod setuid_program;
