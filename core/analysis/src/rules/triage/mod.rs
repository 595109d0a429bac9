//! Rules that weigh evidence of any tactic.

mod analyst_assertion;
mod asserted_file;
mod established_entry;
mod legitimate_activity;
mod metadata_only_change;
mod misconfiguration_alert;
mod model_extracted_entity;
mod predates_intrusion;
mod sensor_alert;
mod superseded_alert;
