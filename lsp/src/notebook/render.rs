//! Renders the generated sections. The output depends only on the incident, not on the time, so diffs are stable.

use itertools::Itertools;
use stair_api::*;
use strum::VariantArray;

use super::Section;
use super::checksum::compute_checksum;
use super::escape::{escape_markdown, format_code_block, format_code_span};
use super::format::{self, capitalise_word, format_minute, truncate_chars};
use super::graph::GraphDiagram;

const MAX_SENTENCE_LENGTH: usize = 400;
const MAX_COMMAND_LENGTH: usize = 2000;
const MAX_RATIONALES: usize = 8;
const MAX_EVENTS: usize = 500;
pub const MAX_GAPS: usize = 50;

pub const NOTES_TEMPLATE: &str =
    "## Notes\n\n<!-- Yours: write here, or paste alerts and logs. Stair rewrites only its marked sections. -->\n";

#[derive(Debug, PartialEq)]
pub struct RenderedNotebook {
    /// Salts each checksum, so that text written before the incident opened cannot contain a valid one.
    pub key: u64,
    bodies: Vec<(String, u32)>,
}

impl RenderedNotebook {
    pub fn from_incident(incident: &Incident) -> Self {
        let key = incident.summary.opened.as_millisecond().cast_unsigned();
        let bodies = Section::VARIANTS.iter().map(|&section| {
            let heading = match section {
                Section::Summary => format!("# {}: {}", incident.summary.id, render_sentence(&incident.summary.title)),
                _ => format!("## {}", section.get_title()),
            };
            let blocks = std::iter::once(heading).chain(render_section(section, incident));
            let body = blocks.filter(|block| !block.is_empty()).join("\n\n") + "\n";
            let seal = compute_checksum(key, &body);
            (body, seal)
        });
        Self { key, bodies: bodies.collect() }
    }

    pub fn get_body(&self, section: Section) -> &str {
        &self.bodies[section as usize].0
    }

    pub fn get_checksum(&self, section: Section) -> u32 {
        self.bodies[section as usize].1
    }

    /// The section with its markers.
    pub fn format_with_markers(&self, section: Section) -> String {
        let (body, seal) = &self.bodies[section as usize];
        format!("<!-- stair:begin {section} -->\n{body}<!-- stair:end {section} {seal:08x} -->\n")
    }

    pub fn to_markdown(&self) -> String {
        Section::VARIANTS.iter().map(|&section| self.format_with_markers(section) + "\n").collect::<String>()
            + NOTES_TEMPLATE
    }
}

fn render_section(section: Section, incident: &Incident) -> Vec<String> {
    match section {
        Section::Summary => render_summary(incident),
        Section::Progress => vec![incident.stages.iter().map(render_stage).join(" → ")],
        Section::Next => render_next_action(incident),
        Section::Questions => apply_empty_placeholder(
            incident.list_open_questions().flat_map(|open| render_question(incident, open)).collect(),
        ),
        Section::Changes => render_changes(incident),
        Section::Graph => render_graph(incident),
        Section::Timeline => render_timeline(incident),
    }
}

pub fn render_sentence(text: &str) -> String {
    escape_markdown(&truncate_chars(text, MAX_SENTENCE_LENGTH))
}

pub fn render_list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().map(|item| format!("- {item}")).join("\n")
}

fn render_labelled_list(label: &str, items: impl IntoIterator<Item = String>) -> String {
    let items = render_list(items);
    if items.is_empty() { items } else { format!("{label}:\n{items}") }
}

fn apply_empty_placeholder(blocks: Vec<String>) -> Vec<String> {
    if blocks.iter().all(String::is_empty) { vec!["None.".into()] } else { blocks }
}

fn render_summary(incident: &Incident) -> Vec<String> {
    let IncidentSummary { severity, opened, .. } = incident.summary;
    let mut blocks = vec![
        format!("**{}** · {severity} severity · opened {}", format::format_status(incident), format_minute(opened)),
        render_list(incident.headlines.iter().map(|line| render_sentence(line))),
        format_coverage_gaps(incident),
    ];
    blocks.extend(incident.notices.iter().map(|notice| format!("> {}", render_sentence(notice))));
    blocks
}

/// Unaccepted gaps come first.
fn format_coverage_gaps(incident: &Incident) -> String {
    let gaps = incident.coverage_gaps.iter().sorted_by_key(|gap| gap.accepted_by.is_some());
    let lines = gaps.take(MAX_GAPS).map(|gap| {
        let acceptor = gap.accepted_by.as_ref().map(|by| format!("accepted by {}", render_sentence(&by.name)));
        format!("**{}** ({}) {}", gap.id, acceptor.as_deref().unwrap_or("not accepted"), render_sentence(&gap.text))
    });
    let hidden_count = Some(incident.coverage_gaps.len().saturating_sub(MAX_GAPS)).filter(|count| *count > 0);
    let remainder = hidden_count.map(|count| format!("and {count} more in `stair report {}`", incident.summary.id));
    render_labelled_list("**Coverage gaps**, which Stair did not see", lines.chain(remainder))
}

fn render_stage(stage: &StageProgress) -> String {
    let name = capitalise_word(stage.stage);
    match stage.progress {
        Progress::Done => format!("✓ {name}"),
        Progress::Active => format!("**{name}**"),
        Progress::Pending => name,
        Progress::NotNeeded => format!("{name} (not needed)"),
    }
}

fn render_next_action(incident: &Incident) -> Vec<String> {
    let mut blocks = Vec::new();
    for action in incident.actions.iter().filter(|action| action.status == ActionStatus::Running) {
        let state = if action.step.manual { "to do by hand" } else { "running" };
        blocks.push(format!("### {} {state}", action.id));
        blocks.push(render_step(&action.step, &[]));
    }
    blocks.extend(incident.get_waiting_proposal().into_iter().flat_map(|waiting| render_proposal(incident, waiting)));
    if blocks.is_empty() {
        blocks.push(describe_idle_status(incident).into());
    }
    blocks.push(render_labelled_list("Left for people", incident.follow_ups.iter().map(|line| render_sentence(line))));
    blocks
}

fn describe_idle_status(incident: &Incident) -> &'static str {
    match incident.summary.status {
        Status::Waiting if format::is_blocked_by_gaps(incident) => {
            "No all-clear: fix the cause of each coverage gap in the summary and replan, or have a lead accept it."
        }
        Status::Waiting => "Answer the open questions below.",
        Status::Open if incident.proposals.is_empty() => {
            "Start the response. Stair investigates, and asks before a change."
        }
        Status::Open => "Continue the response.",
        Status::Running => "Stair is working.",
        Status::Paused => "The response is paused.",
        Status::Recovered => "None: the incident has recovered.",
        Status::Quiet => "None: the evidence calls for no change.",
        Status::FalseAlarm | Status::Closed => "None: the incident is closed.",
    }
}

pub fn render_proposal(incident: &Incident, proposal: &Proposal) -> Vec<String> {
    let PlanEvaluation { stage, notice, experience, .. } = &proposal.deliberation;
    let mut terms = vec![capitalise_word(stage), format::format_impact(proposal.impact)];
    if proposal.status != ProposalStatus::Waiting {
        terms.push(proposal.status.to_string());
    } else if proposal.approvals_needed > 0 {
        let approvals = if proposal.approvals_needed > 1 { "two approvals" } else { "approval" };
        terms.push(format!("needs {approvals} by {}", format_minute(proposal.expires)));
    }
    let approvers = proposal.decisions.iter().filter(|decision| decision.approved);
    terms.extend(approvers.map(|decision| format!("approved by {}", render_sentence(&decision.by.name))));
    let others = format::list_alternatives(proposal).map(|(_, candidate)| {
        let objections = candidate.objections.iter().map(|objection| format!("; {objection}")).join("");
        render_sentence(&format!("{} (leaves {:.1} actions{objections})", candidate.title, candidate.lookahead))
    });
    vec![
        format!("### {}: {}", proposal.id, render_sentence(&proposal.title)),
        terms.join(" · "),
        notice.iter().map(|notice| format!("> {}", render_sentence(notice))).join(""),
        proposal.steps.iter().map(|each| render_step(each, &proposal.grounds)).join("\n"),
        render_rationales(incident, &proposal.grounds),
        render_labelled_list("Experience", experience.iter().map(|line| render_sentence(line))),
        render_labelled_list("Other candidates", others),
    ]
}

/// Omits `step.reason` if one of `rationales` has the same text.
pub fn render_step(step: &Step, rationales: &[Rationale]) -> String {
    let language = if step.manual { "text" } else { "sh" };
    let mut lines = vec![format!("- {}", render_sentence(&step.title))];
    if !step.reason.is_empty() && rationales.iter().all(|rationale| rationale.text != step.reason) {
        lines[0] += &format!(". {}", render_sentence(&step.reason));
    }
    lines.push(format_code_block(language, &truncate_chars(&step.command, MAX_COMMAND_LENGTH)));
    if step.impact != Impact::None {
        lines.push(format!("  Undo: {}", render_sentence(format::describe_undo(step))));
    }
    lines.join("\n")
}

fn render_rationales(incident: &Incident, rationales: &[Rationale]) -> String {
    let mut lines: Vec<_> = (rationales.iter().take(MAX_RATIONALES))
        .map(|rationale| {
            let citation = rationale.evidence.first().and_then(|pointer| format::format_citation(incident, pointer));
            render_sentence(&rationale.text)
                + &citation.map(|citation| format!(" ({})", format_code_span(&citation))).unwrap_or_default()
        })
        .collect();
    if rationales.len() > MAX_RATIONALES {
        lines.push(format!("and {} more", rationales.len() - MAX_RATIONALES));
    }
    render_labelled_list("Evidence", lines)
}

pub fn render_question(incident: &Incident, question: &Question) -> Vec<String> {
    let answers = question
        .choices
        .iter()
        .map(|choice| format!("{}: {}", render_sentence(&choice.label), format_code_span(&choice.say)));
    vec![
        format!("### {}", question.id),
        render_sentence(&question.text),
        render_rationales(incident, &question.grounds),
        question.check.iter().map(|check| format!("To settle it: {}", render_sentence(check))).join(""),
        render_labelled_list("Pick an answer, or send it as feedback", answers),
    ]
}

fn render_changes(incident: &Incident) -> Vec<String> {
    let in_force = incident.list_active_changes().map(|action| {
        let until = action.expires.map(|time| format!(", until {}", format_minute(time))).unwrap_or_default();
        format!("**{}** {}{until}", action.id, render_sentence(&action.step.title))
    });
    let failures = format::list_failed_actions(incident).map(|action| {
        format!(
            "**{}** {} ({}): {}",
            action.id,
            render_sentence(&action.step.title),
            action.status,
            render_sentence(&action.result)
        )
    });
    let mut blocks = apply_empty_placeholder(vec![render_list(in_force)]);
    blocks.push(render_labelled_list("Did not work", failures));
    blocks
}

fn render_graph(incident: &Incident) -> Vec<String> {
    let graph = GraphDiagram::from_incident(incident);
    if graph.shapes.is_empty() {
        return vec!["Nothing suspicious to draw.".into()];
    }
    let techniques =
        incident.techniques.iter().map(|technique| render_sentence(&format!("{} {}", technique.id, technique.name)));
    let omitted = if graph.omitted > 0 { format!("Entities not drawn: {}.", graph.omitted) } else { String::new() };
    vec![graph.to_mermaid(), omitted, render_labelled_list("Techniques", techniques)]
}

fn render_timeline(incident: &Incident) -> Vec<String> {
    let is_displayed = |event: &&Event| !matches!(event.kind, EventKind::Other | EventKind::ActionStarted);
    let events: Vec<_> = incident.timeline.iter().filter(is_displayed).collect();
    let skipped = events.len().saturating_sub(MAX_EVENTS);
    let mut blocks = Vec::new();
    if skipped > 0 {
        blocks.push(format!("`stair report {}` has the {skipped} earlier events.", incident.summary.id));
    }
    let mut notes = incident.notes.iter();
    let mut lines = events.iter().map(|event| {
        let by = if event.by.via == Channel::Stair {
            String::new()
        } else {
            format!(" ({})", render_sentence(&event.by.name))
        };
        let note = if event.kind == EventKind::Feedback { notes.next() } else { None };
        let details = note.iter().flat_map(|note| note.understood.iter().chain(&note.consequences));
        let details = details.map(|line| format!("\n  - {}", render_sentence(line))).join("");
        let line = format!("{} {}{by}{details}", event.at.strftime("%H:%M:%S"), render_sentence(&event.text));
        (event.at.strftime("%Y-%m-%d").to_string(), line)
    });
    for (day, lines) in &lines.by_ref().skip(skipped).chunk_by(|(day, _)| day.clone()) {
        blocks.push(render_labelled_list(&format!("{day}, UTC"), lines.map(|(_, line)| line)));
    }
    blocks
}
