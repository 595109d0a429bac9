//! The rules, one file each under its tactic. A rule reads facts and the verdicts so far, and returns signals.

mod command_and_control;
mod common;
mod credential_access;
mod defense_evasion;
mod execution;
mod impact;
mod initial_access;
mod lateral_movement;
mod persistence;
mod privilege_escalation;
mod reconnaissance;
mod triage;

use std::sync::LazyLock;

use itertools::Itertools;
use stair_types::facts::survey::File;
use stair_types::schema::ExtractedEntity;

use crate::candidates::context::ScoringContext;
use crate::candidates::{Candidate, ScoredCandidate};
use crate::facts::Facts;
use crate::facts::alerts::Alert;
use crate::facts::logins::SessionFacts;
use crate::facts::requests::RequestFacts;
use crate::facts::score::EvidenceScore;
use crate::findings::Findings;
use crate::findings::artifacts::Artifact;
use crate::findings::host_evidence::HostEvidence;
use crate::graph::NodeIndex;
use crate::signal::Signal;

pub(crate) type IncidentRule = fn(&Findings, &Facts) -> Vec<Signal>;
pub(crate) type HostRule = fn(&Findings, &Facts, &HostEvidence) -> Vec<Signal>;
/// The last parameter is an index into `Graph::event_groups`.
pub(crate) type EventRule = fn(&Findings, &Facts, usize) -> Vec<Signal>;

pub(crate) type ScoringRule = fn(&ScoringContext, &Candidate, &EvidenceScore) -> Option<Signal>;

/// When a rule runs, and its function. The solver runs the phases in this order, and repeats those from `Request` to
/// `Artifact` until they confirm nothing new.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Phase {
    /// Before sessions are built.
    Correlation(IncidentRule),
    Authentication(IncidentRule),
    Alert(fn(&Findings, &Alert) -> Vec<Signal>),
    /// Conclusions that need no survey.
    LogOnly(IncidentRule),
    /// For each request, only the first rule that returns signals applies.
    Request(fn(&Findings, &RequestFacts) -> Vec<Signal>),
    /// For each session, only the first rule that returns a signal applies.
    Session(fn(&Findings, &SessionFacts) -> Option<Signal>),
    Credential(IncidentRule),
    /// After the access windows are derived.
    Elevation(EventRule),
    Escalation(HostRule),
    AccountChange(EventRule),
    /// For each candidate, with its score so far.
    Score(ScoringRule),
    /// For each file of persistence entries, after each entry is scored.
    EntryFile(fn(&ScoringContext, &File, &[ScoredCandidate]) -> Vec<Signal>),
    /// For each confirmed artifact.
    Artifact(fn(&Findings, NodeIndex, &Artifact) -> Vec<Signal>),
    /// After the fixed point.
    Conclusion(IncidentRule),
    Hardening(HostRule),
    Audit(HostRule),
    /// For each report that a model read, with its hash and the extracted entities.
    Report(fn(&Findings, &str, &[ExtractedEntity]) -> Vec<Signal>),
    Assertion(IncidentRule),
}

#[derive(Debug, serde::Serialize)]
pub struct Rule {
    pub id: &'static str,
    /// An ATT&CK tactic, or `triage` for a rule that weighs evidence of any tactic.
    pub tactic: &'static str,
    /// An ATT&CK technique id.
    pub technique: Option<&'static str>,
    pub summary: &'static str,
    #[serde(skip)]
    pub(crate) phase: Phase,
    /// Within a phase, rules run in ascending order, and each sees the effects of those before it.
    #[serde(skip)]
    pub(crate) order: u8,
}

inventory::collect!(Rule);

/// Every rule, sorted by id.
pub fn list_rules() -> &'static [&'static Rule] {
    static RULES: LazyLock<Vec<&Rule>> =
        LazyLock::new(|| inventory::iter::<Rule>.into_iter().sorted_by_key(|rule| rule.id).collect());
    &RULES
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn each_rule_file_registers_one_rule_with_its_name_and_tactic() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/rules");
        let list_directory = |path: &Path| path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
        let files = list_directory(&root).flat_map(|tactic| list_directory(&tactic).collect_vec());
        let expected = files.filter(|path| !path.ends_with("mod.rs")).sorted().collect_vec();
        let registered =
            list_rules().iter().map(|rule| root.join(format!("{}/{}.rs", rule.tactic, rule.id).replace('-', "_")));
        assert_eq!(registered.sorted().collect_vec(), expected);
    }

    #[test]
    fn no_two_rules_share_a_phase_and_an_order() {
        let duplicates = list_rules().iter().duplicates_by(|rule| (std::mem::discriminant(&rule.phase), rule.order));
        assert_eq!(duplicates.map(|rule| rule.id).join(" "), "");
    }

    #[test]
    fn each_table_of_rule_parameters_names_a_rule() {
        let tables: toml::Table = include_str!("../../data/rules.toml").parse().unwrap();
        assert_eq!(tables.keys().filter(|id| list_rules().iter().all(|rule| rule.id != *id)).join(" "), "");
    }
}
