//! Rules of the ATT&CK tactic Execution.

mod alert_target;
mod alerted_artifact;
mod artifact_host;
mod change_timing;
mod malicious_content;
mod planted_file_reference;
mod process_client;
mod process_lineage;
mod referenced_file;
