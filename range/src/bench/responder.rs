//! The responders: Stair, its ablations and the baselines.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use stair_api::{Engine, IngestDestination, string_enum};
use stair_config::Workspace;
use stair_engine::LocalEngine;
use strum::VariantArray;

use super::ablation::{AblatedPlanner, PlannerComponent};
use super::operator::Operator;
use super::{Bench, baseline, tool_agent};
use crate::{Drill, Response};

string_enum!(Responder {
    Stair,
    NoExperience,
    NoGraph,
    NoStageAgents,
    NoLookahead,
    NoAbstention,
    NoFeedback,
    /// The model alone.
    ToolAgent,
    Playbook,
    BlockSource,
    /// The case's own response, which must score 1.
    Reference,
    Nothing,
});

impl Responder {
    pub fn list_names() -> impl Iterator<Item = &'static str> {
        Self::VARIANTS.iter().map(Into::into)
    }

    /// The responders of a full comparison.
    pub fn list_compared(with_model: bool) -> Vec<Self> {
        let compared =
            |responder: &Self| *responder != Self::Reference && (with_model || *responder != Self::ToolAgent);
        Self::VARIANTS.iter().copied().filter(compared).collect()
    }

    pub fn get_title(self) -> &'static str {
        match self {
            Self::Stair => "Stair",
            Self::NoExperience => "Without experience",
            Self::NoGraph => "Without the graph",
            Self::NoStageAgents => "Without stage agents",
            Self::NoLookahead => "Without lookahead",
            Self::NoAbstention => "Without abstention",
            Self::NoFeedback => "Without feedback",
            Self::ToolAgent => "Tool-calling agent",
            Self::Playbook => "Static playbook",
            Self::BlockSource => "Block the source",
            Self::Reference => "Reference",
            Self::Nothing => "Do nothing",
        }
    }

    fn get_removed_component(self) -> Option<PlannerComponent> {
        match self {
            Self::NoExperience => Some(PlannerComponent::Experience),
            Self::NoGraph => Some(PlannerComponent::Graph),
            Self::NoStageAgents => Some(PlannerComponent::StageAgents),
            Self::NoLookahead => Some(PlannerComponent::Lookahead),
            Self::NoAbstention => Some(PlannerComponent::Abstention),
            Self::NoFeedback => Some(PlannerComponent::Feedback),
            _ => None,
        }
    }

    /// Every responder with an engine gets the same: the alerts and `stair.toml`, in `directory`.
    pub(super) fn respond(self, drill: &Drill, directory: &Path, bench: &Bench) -> Result<Response> {
        match self {
            Self::Reference => return drill.run_reference_response(),
            Self::Nothing => return Ok(Response::default()),
            _ => {}
        }
        let alerts = drill.write_workspace(directory)?;
        let mut workspace = Workspace::discover(directory)?;
        workspace.config.model = bench.model.clone();
        let mut engine = LocalEngine::open(workspace.clone())?;
        if let Some(without) = self.get_removed_component() {
            let planner = AblatedPlanner { inner: engine.get_planner(), without };
            engine = engine.with_planner(Arc::new(planner));
        }
        let opened = engine.ingest_sources(
            &Operator::build_actor(),
            IngestDestination::New,
            stair_intake::open_sources(&alerts)?,
        )?;
        let mut operator = Operator::new(&engine, opened.first().context("the alerts opened no incident")?.id);
        let ending = match self {
            Self::ToolAgent => tool_agent::run_agent(&mut operator, &workspace, &alerts),
            Self::Playbook => baseline::run_static_playbook(&mut operator, &workspace, &alerts),
            Self::BlockSource => baseline::block_source(&mut operator, &workspace, &alerts),
            _ => operator.approve_all(),
        };
        // A responder that fails is scored on the steps that it completed.
        operator.into_response(ending.unwrap_or_else(|error| format!("It broke down: {error:#}")))
    }
}
