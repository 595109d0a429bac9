//! Rules of the ATT&CK tactic Reconnaissance.

mod persistent_scanner;
