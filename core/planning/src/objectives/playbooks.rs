//! The manual playbooks in `data/playbooks.toml`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::Deserialize;
use stair_types::goals::{Goal, Phase};

const SOURCE: &str = include_str!("../../data/playbooks.toml");

pub static PLAYBOOKS: LazyLock<Playbooks> =
    LazyLock::new(|| toml::from_str(SOURCE).expect("data/playbooks.toml is valid"));

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Playbooks {
    properties: GoalProperties,
    pub windows_host: Playbook,
    pub cloud_workload: Playbook,
    pub unknown_host: Playbook,
    pub linux_host: Playbook,
    pub exploit_attempt: Playbook,
    pub brute_force_attempt: Playbook,
    pub ransomware: Playbook,
    pub lateral_movement: Playbook,
    pub exfiltration: Playbook,
    pub denial_of_service: Playbook,
    pub windows_account: Playbook,
    pub identity_account: Playbook,
    pub cloud_credentials: Playbook,
    pub any_account: Playbook,
}

/// The names of the goals that have each property.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct GoalProperties {
    isolates_target: BTreeSet<String>,
    lists_exploits: BTreeSet<String>,
}

/// The goals for one kind of target.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Playbook {
    /// The capability parameter that lists the targets.
    pub parameter: String,
    goals: BTreeMap<Phase, String>,
}

impl Playbooks {
    pub fn is_isolation(&self, goal: Goal) -> bool {
        self.properties.isolates_target.contains(goal.as_str())
    }

    pub fn is_about_exploits(&self, goal: Goal) -> bool {
        self.properties.lists_exploits.contains(goal.as_str())
    }
}

impl Playbook {
    /// In phase order.
    pub fn list_goals(&'static self) -> impl Iterator<Item = (Phase, Goal)> {
        self.goals.iter().map(|(phase, name)| (*phase, Goal::Playbook(name)))
    }
}

#[cfg(test)]
mod tests {
    use stair_config::{Config, Workspace};
    use stair_harness::Catalog;

    use super::*;

    /// Each goal of each playbook, with the playbook's parameter.
    fn list_playbook_goals() -> Vec<(String, String)> {
        let mut tables: toml::Table = toml::from_str(SOURCE).unwrap();
        tables.remove("properties");
        let playbooks = tables.into_iter().map(|(_, table)| table.try_into::<Playbook>().unwrap());
        playbooks.flat_map(|it| it.goals.into_values().map(move |goal| (goal, it.parameter.clone()))).collect()
    }

    /// The variants of `Goal` that the source of a goal generator constructs.
    fn list_generated_goals() -> Vec<Goal> {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/objectives/goals")).unwrap();
        let source: String = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
        Goal::list_built_in().filter(|goal| source.contains(&format!("Goal::{goal:?}"))).collect()
    }

    fn load_built_in_capabilities() -> Catalog {
        Catalog::load(&Workspace { root: env!("CARGO_MANIFEST_DIR").into(), config: Config::default() }).unwrap()
    }

    #[test]
    fn every_produced_goal_has_a_capability_and_every_achieved_goal_has_a_producer() {
        let generated = list_generated_goals();
        assert_eq!(generated, Vec::from_iter(Goal::list_built_in()));
        let mut produced: BTreeSet<_> = list_playbook_goals().into_iter().map(|(goal, _)| goal).collect();
        for goal in generated {
            assert!(produced.insert(goal.to_string()), "a playbook redefines the built-in goal {goal}");
        }
        let achieved = load_built_in_capabilities().iter().flat_map(|manifest| manifest.achieves.clone()).collect();
        assert_eq!(Vec::from_iter(produced.symmetric_difference(&achieved)), Vec::<&String>::new());
    }

    #[test]
    fn the_capability_of_each_playbook_goal_takes_the_playbook_parameter() {
        let catalog = load_built_in_capabilities();
        for (goal, parameter) in list_playbook_goals() {
            let manifest = catalog.iter().find(|manifest| manifest.achieves.contains(&goal)).expect(&goal);
            assert!(manifest.find_parameter(&parameter).is_some(), "{} has no parameter {parameter}", manifest.name);
        }
    }

    #[test]
    fn properties_name_only_playbook_goals() {
        let (goals, properties) = (list_playbook_goals(), &PLAYBOOKS.properties);
        for name in properties.isolates_target.union(&properties.lists_exploits) {
            assert!(goals.iter().any(|(goal, _)| goal == name), "no playbook has the goal {name}");
        }
    }

    #[test]
    fn an_unknown_playbook_key_or_phase_fails_to_load() {
        for (valid, misspelled) in [
            ("[ransomware]", "[ransom]"),
            ("parameter =", "parameters ="),
            ("goals.evict", "goals.eviction"),
            ("lists_exploits", "list_exploits"),
        ] {
            let error = toml::from_str::<Playbooks>(&SOURCE.replace(valid, misspelled)).unwrap_err();
            assert!(error.message().contains("unknown"), "{misspelled}: {error}");
        }
    }
}
