//! Drills for calibration: a model plans a staged incident, and each of its candidate sets gets a verdict.

use anyhow::{Context, Result};
use stair_api::{Engine, IngestDestination};
use stair_config::{Model, Workspace};
use stair_engine::LocalEngine;
use stair_planning::planner::calibration::CalibrationExample;

use super::operator::Operator;
use crate::{Case, CheckResult, Drill};

pub struct DrillResult {
    pub examples: Vec<CalibrationExample>,
    /// The verdicts compare the model with the response that was carried out, so they hold only if this is empty.
    pub failed_checks: Vec<CheckResult>,
    pub rehearsals: usize,
}

/// The threshold is 1, so that every objective gets all its feedback rounds and no set is selected by its λ.
pub fn run_calibration_drill(model: &Model, case: &Case, seed: u64) -> Result<DrillResult> {
    let (drill, clone) = (Drill::stage(case, seed)?, Drill::stage(case, seed)?);
    let [directory, clone_directory] = [&drill, &clone].map(|drill| drill.get_sandbox().get_directory().join("drill"));
    let alerts = drill.write_workspace(&directory)?;
    clone.write_workspace(&clone_directory)?;
    let (mut workspace, mut twins) =
        (Workspace::discover(&directory)?, Workspace::discover(&clone_directory)?.config.hosts);
    for (name, host) in &mut workspace.config.hosts {
        host.twin = twins.remove(name).map(Box::new);
    }
    workspace.config.model = Some(Model { threshold: Some(1.0), ask_people: false, ..model.clone() });

    let engine = LocalEngine::open(workspace)?;
    let opened = engine.ingest_sources(
        &Operator::build_actor(),
        IngestDestination::New,
        stair_intake::open_sources(&alerts)?,
    )?;
    let incident = opened.first().context("the alerts opened no incident")?.id;
    let operator = Operator::new(&engine, incident);
    let end_reason = operator.approve_all()?;
    let checks = drill.run_checks(&operator.into_response(end_reason)?)?;
    let origin = format!("{} seed {seed}", case.name);
    let examples = engine.list_examples(engine.get_reasoner_key())?.into_iter();
    let timeline = &engine.get_incident(incident)?.timeline;
    Ok(DrillResult {
        examples: examples.map(|example| CalibrationExample { origin: origin.clone(), ..example }).collect(),
        failed_checks: checks.into_iter().filter(|check| !check.has_passed()).collect(),
        rehearsals: timeline.iter().filter(|event| event.text.starts_with("Rehearsed")).count(),
    })
}
