//! The prompt context of the router and the agents. Lists are in priority order, since the token budget truncates them.

use itertools::Itertools;
use petgraph::visit::EdgeRef;
use stair_api::format::{format_count, format_label};
use stair_api::{Action, Disposition, EdgeKind, Effect, Impact, NodeClass, Stage};
use stair_config::Model;
use stair_model::ModelSession;
use stair_model::prompt::{Prompt, PromptContext};
use stair_model::responses::{Tool, to_enum_literal};

use crate::experience::{StateFeatures, StoredExperience};
use crate::objectives::{IncidentContext, Objective};
use crate::planner::PlanningContext;
use crate::planner::agents::StageAgent;
use stair_analysis::graph::Node;
use stair_state::model_history::ModelAttempts;
use stair_types::schema::ModelEvent;

/// Reserved for the action in a lookahead prompt.
pub const ACTION_TOKENS: usize = 100;
/// Dividing the budget by this gives an upper bound on the lines of one list.
const TOKENS_PER_LINE: usize = 60;
const MAX_RANKED_RECORDS: usize = 16;
const MAX_PROMPT_RECORDS: usize = 4;

pub fn build_base_context(case: IncidentContext, settings: &Model) -> PromptContext {
    let description = case.workspace.config.description.as_deref().unwrap_or_default();
    PromptContext::default().with_text("description", description, settings.prompt_tokens as usize / 8)
}

pub fn build_router_prompt(case: IncidentContext, ready: &[&Objective], settings: &Model) -> Prompt {
    let budget = settings.prompt_tokens as usize;
    let focuses = ready.iter().map(|objective| {
        let (stage, goals) = (objective.phase.to_stage(), format_count(objective.alternatives.len(), "open goal"));
        format!(
            "\"{}\" ({stage}, {goals}): {}",
            to_enum_literal(&objective.key.to_string()),
            StageAgent::from_stage(stage).responsibility
        )
    });
    let variables = build_base_context(case, settings)
        .with_lines("focuses", focuses)
        .with_list("notes", list_notes(case))
        .with_list("nodes", format_nodes(case, Stage::Containment, budget / TOKENS_PER_LINE))
        .with_list(
            "memory",
            case.state.actions.iter().rev().take(MAX_RANKED_RECORDS).map(|it| format_outcome(&it.action)),
        );
    variables.fit_to_budget("route", budget).render_prompt("route")
}

/// Also returns a notice if the embeddings request failed.
pub fn build_agent_context(
    context: &PlanningContext,
    objective: &Objective,
    tools: &[Tool],
    settings: &Model,
    consultation: &ModelSession,
) -> (PromptContext, Option<String>) {
    let (case, agent, budget) =
        (context.case, StageAgent::from_stage(objective.phase.to_stage()), settings.prompt_tokens as usize);
    let lines = budget / TOKENS_PER_LINE;
    let (lessons, notice) = rank_experience(context, objective, consultation);
    let with_effect = |effect| {
        lessons
            .iter()
            .filter(move |stored| stored.lesson.effect == effect)
            .take(MAX_PROMPT_RECORDS)
            .map(|it| format_experience(it))
    };
    let goals =
        objective.alternatives.iter().map(|need| format!("{} ({})", need.options[0].title, format_label(need.goal)));
    let variables = build_base_context(case, settings)
        .with_text("stage", agent.stage.into(), budget)
        .with_text("duty", agent.responsibility, budget)
        .with_text("rule", agent.rule, budget)
        .with_text("focus", &objective.focus, budget)
        .with_lines("tools", tools.iter().map(Tool::format_signature))
        .with_list("goals", goals.take(lines))
        .with_list("notes", list_notes(case))
        .with_list("feedback", list_feedback(case, objective))
        .with_list("nodes", format_nodes(case, agent.stage, lines))
        .with_list("harmed", with_effect(Effect::HighRisk))
        .with_list("memory", agent.list_past_actions(case).map(format_outcome).tail(lines).rev())
        .with_list("edges", format_edges(case, lines / 2))
        .with_list("worked", with_effect(Effect::Effective));
    (variables.fit_to_budget("candidate", budget - ACTION_TOKENS), notice)
}

fn format_outcome(action: &Action) -> String {
    format!("{}: {}. {}", action.step.title, action.status, action.result)
}

fn format_experience(StoredExperience { id, lesson }: &StoredExperience) -> String {
    // A model would confuse another incident's addresses with this one's.
    let is_address = |word: &str| word.trim_end_matches([',', ';', '.']).parse::<std::net::IpAddr>().is_ok();
    let feedback = lesson.feedback.split(' ').map(|word| if is_address(word) { "ADDRESS" } else { word }).join(" ");
    format!("{id}: {} ({}): {feedback}", lesson.capability, format_count(lesson.count, "time"))
}

/// Analysts' notes and rejection reasons, newest first.
fn list_notes(case: IncidentContext) -> impl Iterator<Item = String> {
    let notes = case.state.notes.iter().map(|note| (note.at, note.text.clone()));
    let rejections = case.state.proposals.iter().flat_map(|proposal_record| {
        let rejections = proposal_record.proposal.decisions.iter().filter(|decision| !decision.approved);
        rejections.map(|it| {
            (
                it.at,
                format!("Rejected {}: {}", proposal_record.proposal.title, it.reason.as_deref().unwrap_or("no reason")),
            )
        })
    });
    notes.chain(rejections).sorted().rev().map(|(_, text)| text)
}

/// The results of twin tests, checks and each earlier round's validation, newest first.
fn list_feedback(case: IncidentContext, objective: &Objective) -> Vec<String> {
    let state = case.state;
    let rehearsals = state.model_history.entries.iter().filter_map(|entry| match &entry.event {
        ModelEvent::Rehearsed { objective: key, result, .. } if *key == objective.key => {
            Some((entry.cursor, result.clone()))
        }
        _ => None,
    });
    let checks = state.actions.iter().filter(|action_record| {
        let action = &action_record.action;
        let is_own =
            state.get_proposal(action.proposal).is_ok_and(|proposal_record| proposal_record.objective == objective.key);
        is_own && action.step.impact == Impact::None && action.stage != objective.phase.to_stage()
    });
    let reviews = ModelAttempts::from_objective(state, &objective.key).attempts.into_iter().flat_map(|entry| {
        match &entry.event {
            ModelEvent::Sampled(sample) => sample.review.iter().map(|remark| (entry.cursor, remark.clone())).collect(),
            _ => Vec::new(),
        }
    });
    let all = rehearsals
        .chain(checks.map(|action_record| (action_record.cursor, format_outcome(&action_record.action))))
        .chain(reviews);
    all.sorted_by_key(|(cursor, _)| std::cmp::Reverse(*cursor)).map(|(_, text)| text).collect()
}

fn is_relevant_to_stage(stage: Stage, class: NodeClass) -> bool {
    use NodeClass::*;
    match stage {
        Stage::Containment => matches!(class, Address | Domain | Host | Account | Process | Endpoint | CloudResource),
        Stage::Assessment => true,
        Stage::Preservation | Stage::Eviction => !matches!(class, Address | Domain | Endpoint | Service),
        Stage::Hardening => matches!(class, Host | Account | Endpoint | Service | File | CloudResource),
        Stage::Restoration => matches!(class, Host | Service | Account),
    }
}

fn format_nodes(case: IncidentContext<'_>, stage: Stage, limit: usize) -> impl Iterator<Item = String> {
    let graph = &case.findings.graph;
    let is_notable = |node: &&Node| {
        node.disposition >= Disposition::Suspected || node.must_stay_up || node.asserted_hostile.is_some()
    };
    let nodes = graph
        .iter_nodes()
        .map(|(_, node)| node)
        .filter(is_notable)
        .filter(|node| is_relevant_to_stage(stage, node.class));
    let rank = |node: &&Node| (node.must_stay_up, node.disposition, node.priority);
    // Sources rank highest, but are interleaved so that they cannot displace every other node.
    let (sources, others): (Vec<_>, Vec<_>) = nodes.partition(|node| node.class == NodeClass::Address);
    let [sources, others] = [sources, others].map(|nodes| nodes.into_iter().k_largest_by_key(limit, rank));
    sources.interleave(others).take(limit).map(|node| {
        let host_suffix = node.host.map(|host| format!(" on {}", graph[host].name)).unwrap_or_default();
        let state = if node.must_stay_up { "must stay up".into() } else { node.disposition.to_string() };
        let reason = node.rationales.first().map_or("", |ground| &ground.text);
        format!("{} {:?}{host_suffix}, {state}. {reason}", format_label(node.class), node.name)
    })
}

fn format_edges(case: IncidentContext<'_>, limit: usize) -> impl Iterator<Item = String> {
    let graph = &case.findings.graph;
    let count = |link: &stair_analysis::graph::Link| link.event_index.map_or(1, |group| graph.events[group].count);
    let attacks = graph.inner.edge_references().filter(|edge| {
        edge.weight().kind == EdgeKind::Attack
            || edge.weight().event_index.is_some_and(|group| graph.events[group].hostile)
    });
    let rank = |edge: &petgraph::graph::EdgeReference<stair_analysis::graph::Link>| {
        (graph[edge.target()].disposition, graph[edge.source()].priority, count(edge.weight()))
    };
    attacks.k_largest_by_key(limit, rank).map(move |edge| {
        let (link, from, to) = (edge.weight(), &graph[edge.source()].name, &graph[edge.target()].name);
        format!("{from:?} -> {to:?}: {} ({})", link.label, format_count(count(link), "time"))
    })
}

/// Ranks records by feature similarity, plus the embedding similarity of their text to the evidence.
fn rank_experience<'a>(
    context: &PlanningContext<'a>,
    objective: &Objective,
    consultation: &ModelSession,
) -> (Vec<&'a StoredExperience>, Option<String>) {
    let options = objective.alternatives.iter().take(MAX_RANKED_RECORDS).flat_map(|need| &need.options);
    let situations = options.map(|step| StateFeatures::from_step(context.case, step)).unique().collect_vec();
    let recalled =
        situations.iter().flat_map(|it| context.experience.find_similar(objective.phase.to_stage(), None, it));
    let best_first = |a: &(&StoredExperience, f64), b: &(&StoredExperience, f64)| b.1.total_cmp(&a.1);
    let (high_risk, effective): (Vec<_>, Vec<_>) = recalled
        .sorted_by(best_first)
        .unique_by(|(stored, _)| stored.id)
        .partition(|(it, _)| it.lesson.effect == Effect::HighRisk);
    let mut ranked =
        [high_risk, effective].into_iter().flat_map(|half| half.into_iter().take(MAX_RANKED_RECORDS)).collect_vec();
    let evidence = objective.grounds.iter().map(|ground| &ground.text).join(" ");
    let texts = ranked.iter().map(|(stored, _)| format_experience(stored)).collect_vec();
    let mut notice = None;
    match (texts.len() > 1).then(|| consultation.compute_similarities(&evidence, &texts)).flatten() {
        Some(Ok(nearness)) => ranked.iter_mut().zip(nearness).for_each(|((_, score), nearness)| *score += nearness),
        Some(Err(failure)) => {
            notice = Some(format!("Experience was ranked without the embeddings model, which {failure}."))
        }
        None => {}
    }
    let ranked = ranked.into_iter().sorted_by(best_first).map(|(stored, _)| stored);
    (ranked.unique_by(|stored| (&stored.lesson.capability, stored.lesson.effect)).collect(), notice)
}
