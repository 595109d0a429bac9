//! Rules of the ATT&CK tactic Credential Access.

mod asserted_account;
mod brute_force;
mod exposed_credential_login;
mod exposed_key;
mod exposed_password;
mod guessed_login;
mod secret_file_discovery;
mod stolen_credentials;
mod unsampled_credential_read;
mod web_brute_force;
