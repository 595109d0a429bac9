//! Rules of the ATT&CK tactic Persistence.

mod account_manipulation;
mod attacker_drop_in_file;
mod attacker_used_account;
mod autostart_program;
mod duplicate_artifact;
mod entry_holder;
mod entry_in_command;
mod entry_origin;
mod entry_program;
mod entry_timing;
mod new_account;
mod orphaned_web_process;
mod planted_credential_login;
mod redis_file_write;
mod web_shell;
mod web_shell_request;
