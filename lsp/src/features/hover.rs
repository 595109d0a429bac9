//! Hover text for the name under the cursor.

use std::net::IpAddr;

use itertools::Itertools;
use stair_api::*;
use tower_lsp_server::ls_types::{Hover, HoverContents, Position};

use crate::client::{ClientFeatures, build_markup};
use crate::entity_index::MentionTarget;
use crate::notebook::escape::{escape_markdown, format_code_span};
use crate::notebook::format::{self, capitalise_word, format_minute, truncate_chars};
use crate::notebook::render::{self, render_list, render_sentence};
use crate::snapshot::{IncidentView, Snapshot};
use crate::text::Span;

const MAX_LIST_ITEMS: usize = 5;

pub fn build_hover(
    snapshot: &Snapshot,
    position: Position,
    techniques: fn(&str) -> Option<Technique>,
    features: ClientFeatures,
) -> Option<Hover> {
    let (view, offset) = (snapshot.view.as_deref()?, snapshot.text.to_offset(position));
    let incident = &*view.incident;
    let (span, blocks) = match snapshot.find_mention(&(offset..offset)) {
        Some(mention) => {
            let blocks = match &mention.targets[0] {
                MentionTarget::Node(_) => {
                    let nodes = view.resolve_nodes(&mention, &snapshot.text);
                    Itertools::intersperse(
                        nodes.iter().take(3).map(|found| describe_node(view, found)),
                        vec!["---".into()],
                    )
                    .concat()
                }
                MentionTarget::Technique(index) => describe_technique(view, &incident.techniques[*index]),
                MentionTarget::Proposal(index) => describe_proposal(incident, &incident.proposals[*index]),
                MentionTarget::Question(index) => render::render_question(incident, &incident.questions[*index]),
                MentionTarget::Action(index) => describe_action(&incident.actions[*index]),
                MentionTarget::Capability(index) => describe_capability(&view.capabilities[*index]),
                MentionTarget::Citation(pointer) => describe_citation(incident, pointer)?,
            };
            (mention.span, blocks)
        }
        None => {
            let span = find_word_span(snapshot, offset);
            let word = &snapshot.text.content[span.clone()];
            let blocks = match word.parse::<IpAddr>() {
                Ok(address) => {
                    match incident.nodes.iter().find(|found| found.name.parse() == Ok(address.to_canonical())) {
                        Some(found) => describe_node(view, found),
                        None => vec![format!(
                            "{} is not in the evidence of {}.",
                            format_code_span(word),
                            incident.summary.id
                        )],
                    }
                }
                Err(_) => describe_technique(view, &techniques(word).filter(|found| found.id == word)?),
            };
            (span, blocks)
        }
    };
    let value = blocks.iter().filter(|block| !block.is_empty()).join("\n\n");
    let contents = HoverContents::Markup(build_markup(value, features.markdown_hovers));
    Some(Hover { contents, range: Some(snapshot.text.to_range(&span)) })
}

fn find_word_span(snapshot: &Snapshot, offset: usize) -> Span {
    let in_word = |character: char| character.is_ascii_alphanumeric() || ".:".contains(character);
    let (before, after) = snapshot.text.content.split_at(offset);
    let start = before.trim_end_matches(in_word).len();
    let end = snapshot.text.content.len() - after.trim_start_matches(in_word).len();
    start..start + snapshot.text.content[start..end].trim_end_matches(['.', ':']).len()
}

fn describe_node(view: &IncidentView, node: &Node) -> Vec<String> {
    let incident = &view.incident;
    let host = node.host.as_ref().map(|host| format!(" on {}", escape_markdown(host))).unwrap_or_default();
    let class = format::format_label(node.class);
    let aliases = node.aliases.iter().take(MAX_LIST_ITEMS).map(|alias| format_code_span(alias)).join(", ");
    let edges = incident.edges.iter().filter(|edge| edge.from == node.id || edge.to == node.id);
    let citations = node.evidence.iter().take(3).filter_map(|pointer| format::format_citation(incident, pointer));
    let citations = citations.map(|citation| format_code_span(&citation)).join(", ");
    let prefix_label = |label: &str, text: String| if text.is_empty() { text } else { format!("{label} {text}") };
    vec![
        format!(
            "{} · {class}{host} · **{}**",
            format_code_span(&truncate_chars(&node.name, 200)),
            escape_markdown(&format::format_disposition(node))
        ),
        prefix_label("Also known as", aliases),
        node.reasons.iter().take(MAX_LIST_ITEMS).map(|reason| render_sentence(reason)).join("  \n"),
        describe_edges(view, edges),
        prefix_label("Evidence:", citations),
    ]
}

fn describe_edges<'a>(view: &IncidentView, edges: impl Iterator<Item = &'a Edge>) -> String {
    let name =
        |id: &str| view.get_node(id).map(|node| format_code_span(&truncate_chars(&node.name, 50))).unwrap_or_default();
    render_list(edges.take(MAX_LIST_ITEMS).map(|edge| {
        let count_suffix = if edge.count > 1 { format!(" ×{}", edge.count) } else { String::new() };
        let last = edge.last.map(|last| format!(", {}", format_minute(last))).unwrap_or_default();
        format!("{} → {}: {}{count_suffix}{last}", name(&edge.from), name(&edge.to), render_sentence(&edge.label))
    }))
}

fn describe_technique(view: &IncidentView, technique: &Technique) -> Vec<String> {
    let edges = view.incident.edges.iter().filter(|edge| edge.technique.as_ref() == Some(&technique.id));
    let Technique { id, name, tactic } = technique;
    vec![
        format!("{} {} · ATT&CK, {}", format_code_span(id), escape_markdown(name), escape_markdown(tactic)),
        describe_edges(view, edges),
    ]
}

fn describe_proposal(incident: &Incident, proposal: &Proposal) -> Vec<String> {
    let PlanEvaluation { reasoner, .. } = &proposal.deliberation;
    let mut blocks = render::render_proposal(incident, proposal);
    blocks.push(format!(
        "{} ({}).",
        capitalise_word(format::format_consistency(&proposal.deliberation)),
        escape_markdown(reasoner)
    ));
    blocks
}

fn describe_action(action: &Action) -> Vec<String> {
    let in_force = if action.in_force { ", in force" } else { "" };
    let state = format!("**{}** · {}{in_force} · started {}", action.id, action.status, format_minute(action.started));
    vec![state, render::render_step(&action.step, &[]), render_sentence(&action.result)]
}

pub fn describe_capability(capability: &Capability) -> Vec<String> {
    let Capability { name, summary, stages, impact, parameters, .. } = capability;
    let usage = format!("{name} on HOST: {}", parameters.iter().map(|name| format!("{name} = …")).join("; "));
    vec![
        format!("{} · {} · {}", format_code_span(name), stages.iter().join(", "), format::format_impact(*impact)),
        render_sentence(summary),
        format!("To propose it, write {}", format_code_span(usage.trim_end_matches(": "))),
    ]
}

fn describe_citation(incident: &Incident, pointer: &EvidenceRef) -> Option<Vec<String>> {
    let Evidence { name, sha256, collected, .. } = incident.evidence.iter().find(|it| it.sha256 == *pointer.sha256)?;
    let location = format!(
        "Line {} of {}, collected {}. Go to definition opens it.",
        pointer.line,
        format_code_span(name),
        format_minute(*collected)
    );
    Some(vec![location, format!("SHA-256 {}", format_code_span(sha256))])
}
