//! Calibration of the consistency threshold. It belongs to the workspace, so it is not part of `Engine`.

use itertools::Itertools;
use stair_api::Result;
use stair_planning::planner::BUILT_IN;
use stair_planning::planner::calibration::{self, Calibration, CalibrationExample};

use crate::engine::LocalEngine;
use crate::store::{self, log};

impl LocalEngine {
    /// The key under which the configured reasoner is calibrated.
    pub fn get_reasoner_key(&self) -> &str {
        self.model.as_ref().map_or(BUILT_IN, |model| &model.key)
    }

    /// A reasoner's candidate sets whose verdict is known, from this workspace's incidents and drills.
    /// An incident that cannot be read gives none; its [`stair_api::Summary::error`] says why.
    pub fn list_examples(&self, reasoner: &str) -> Result<Vec<CalibrationExample>> {
        let mut examples = self.store.read(|connection| store::calibration::load_examples(connection, reasoner))?;
        for (id, _) in self.store.read(log::list_revisions)? {
            let Ok(snapshot) = self.get_snapshot(id) else { continue };
            let own = calibration::list_examples(snapshot.get_context());
            examples.extend(own.into_iter().filter(|example| example.reasoner == reasoner));
        }
        Ok(examples)
    }

    /// They replace those of an earlier run of the same drill, which would not be independent of them.
    pub fn add_examples(&self, examples: &[CalibrationExample]) -> Result<()> {
        self.store.write(|connection| {
            for (reasoner, origin) in examples.iter().map(|example| (&example.reasoner, &example.origin)).unique() {
                store::calibration::remove_examples(connection, reasoner, origin)?;
            }
            examples.iter().try_for_each(|example| store::calibration::add_example(connection, example))
        })
    }

    /// `risk` lies between 0 and 1. Installs nothing.
    pub fn calibrate_threshold(&self, reasoner: &str, risk: f64) -> Result<Calibration> {
        Ok(Calibration::from_examples(reasoner.into(), self.list_examples(reasoner)?, risk))
    }

    /// With nothing, the reasoner goes back to the default.
    pub fn set_threshold(&self, reasoner: &str, threshold: Option<f64>) -> Result<()> {
        self.store.write(|connection| store::calibration::set_threshold(connection, reasoner, threshold))
    }
}
