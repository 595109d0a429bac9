//! Rules of the ATT&CK tactic Impact.

mod flood_source;
mod mail_queue_abuse;
mod open_mail_relay;
