//! Rules of the ATT&CK tactic Lateral Movement.

mod lateral_login;
mod unknown_time_zone;
