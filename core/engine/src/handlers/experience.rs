//! Experience records. They belong to the workspace, so they are not part of `Engine`.

use itertools::Itertools;
use stair_api::Result;

use crate::engine::LocalEngine;
use crate::store;
use stair_planning::experience::{
    Experience, ExperienceId, ExperienceRecord, STARTING_EXPERIENCE, StateFeatures, StoredExperience,
};
use stair_planning::objectives::{IncidentContext, Objective};
use stair_planning::planner::agents::StageAgent;

use stair_planning::planner;

impl LocalEngine {
    /// The experience records that may bear on the next planning step. A model can use any of a stage's tools.
    pub(crate) fn retrieve_experience(&self, case: IncidentContext, open: &[&Objective]) -> Result<Experience> {
        let ready = if self.model.is_some() { planner::list_ready_objectives(open) } else { &open[..1] };
        let mut lessons = self.list_built_in_experience()?;
        for objective in ready {
            let (stage, options) =
                (objective.phase.to_stage(), objective.alternatives.iter().flat_map(|need| &need.options));
            let signatures = options
                .clone()
                .map(|step| StateFeatures::from_step(case, step).compute_signature())
                .unique()
                .collect_vec();
            let tools = self
                .model
                .iter()
                .flat_map(|_| StageAgent::from_stage(stage).list_tools(case))
                .map(|manifest| &manifest.name);
            for capability in options.map(|step| &step.call.capability).chain(tools).unique() {
                let index_key = (stage, capability.as_str());
                lessons.extend(
                    self.store
                        .read(|connection| store::experience::retrieve_records(connection, index_key, &signatures))?,
                );
            }
        }
        Ok(Experience(lessons))
    }

    /// Those that were learned here or imported, oldest first.
    pub fn list_experience(&self) -> Result<Vec<StoredExperience>> {
        self.store.read(store::experience::list_records)
    }

    /// Those that came with Stair and have not been forgotten.
    pub fn list_built_in_experience(&self) -> Result<Vec<StoredExperience>> {
        let forgotten = self.store.read(store::experience::list_disabled_keys)?;
        let is_kept = |stored_record: &&StoredExperience| {
            forgotten.is_empty() || !forgotten.contains(&store::experience::format_content_key(&stored_record.lesson))
        };
        Ok(STARTING_EXPERIENCE.iter().filter(is_kept).cloned().collect())
    }

    /// All or none.
    pub fn delete_experience(&self, ids: &[ExperienceId]) -> Result<()> {
        self.store.write(|connection| {
            ids.iter().unique().try_for_each(|id| store::experience::delete_record(connection, *id))
        })
    }

    /// All or none. Returns how many were not merged with others or dropped.
    pub fn import_experience(&self, lessons: &[ExperienceRecord]) -> Result<usize> {
        self.store.write(|connection| {
            let before = store::experience::count_records(connection)?;
            lessons.iter().try_for_each(|lesson| store::experience::import_record(connection, lesson))?;
            Ok(store::experience::count_records(connection)? - before)
        })
    }
}
