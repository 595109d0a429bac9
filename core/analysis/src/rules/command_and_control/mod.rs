//! Rules of the ATT&CK tactic Command and Control.

mod alert_callback;
mod artifact_callback;
mod attacker_address_call;
mod bare_address_call;
