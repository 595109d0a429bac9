//! Rules of the ATT&CK tactic Defense Evasion.

mod erased_login;
mod log_tampering;
mod suspicious_location;
mod timestomp;
