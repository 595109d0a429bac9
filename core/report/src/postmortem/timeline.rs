//! The attacker's and the responders' actions in chronological order.

use itertools::Itertools;
use stair_api::format::format_timestamp;
use stair_api::*;

use super::decisions::{format_anchor, is_decision, is_routine};
use super::{ReportBuilder, build_technique_link, format_actor};
use crate::document::{BadgeStyle, Block, RichText, Span, build_code, build_text};

const MAX_ATTACK_STEPS: usize = 60;
/// A longer sequence of alert deliveries shares one row.
const MAX_LISTED_DELIVERIES: usize = 5;

impl ReportBuilder<'_> {
    pub fn describe_timeline(&self) -> Vec<Block> {
        let shown = self.incident.list_attack_edges().take(MAX_ATTACK_STEPS);
        let (timed, untimed): (Vec<_>, Vec<_>) = shown.partition(|edge| edge.first.is_some());
        let attacks = timed.into_iter().map(|edge| {
            (edge.first, RichText::default().with_badge(BadgeStyle::Danger, "attack"), self.describe_attack_step(edge))
        });
        let events = self.incident.timeline.iter().filter(|event| self.should_list_event(event)).collect_vec();
        // In a storm, each of thousands of alerts is an event.
        let is_delivery = |event: &Event| event.kind == EventKind::EvidenceAdded;
        let runs = events.chunk_by(|a, b| is_delivery(a) && is_delivery(b));
        let events = runs.flat_map(|run| run.chunks(if run.len() > MAX_LISTED_DELIVERIES { run.len() } else { 1 }));
        let events = events.map(|run| {
            (
                Some(run[0].at),
                format_actor(&run[0].by),
                self.describe_event(run[0]).with_text(format_delivery_suffix(run)),
            )
        });
        let rows = attacks.chain(events).sorted_by_key(|(time, ..)| *time);
        let rows = rows.filter_map(|(time, who, what)| Some(vec![Span::Time(time?).into(), who, what]));
        let mut blocks = vec![Block::Table(&["Time (UTC)", "Who", "What"], rows.collect())];
        if !untimed.is_empty() {
            blocks.push(Block::Paragraph(build_text("These steps of the attack left no time:")));
            blocks.push(Block::List(untimed.into_iter().map(|edge| self.describe_attack_step(edge)).collect()));
        }
        blocks.extend(self.describe_omitted(
            self.incident.list_attack_edges().count(),
            MAX_ATTACK_STEPS,
            "steps of the attack",
        ));
        blocks
    }

    /// An automatic action is listed once, when it finishes. An automatic approval is not listed.
    fn should_list_event(&self, event: &Event) -> bool {
        let has_result_row = |action: &Action| !action.step.manual && action.finished.is_some();
        match event.kind {
            EventKind::Proposed => !self.find_proposal(event).is_some_and(is_routine),
            EventKind::ActionStarted => !self.find_action(event).is_some_and(has_result_row),
            EventKind::Approved => event.by.via != Channel::Stair,
            _ => true,
        }
    }

    fn find_proposal(&self, event: &Event) -> Option<&Proposal> {
        self.incident.get_proposal(event.subject.as_ref()?.parse().ok()?).ok()
    }

    fn find_action(&self, event: &Event) -> Option<&Action> {
        self.incident.get_action(event.subject.as_ref()?.parse().ok()?).ok()
    }

    fn describe_event(&self, event: &Event) -> RichText {
        match self.find_proposal(event).filter(|proposal| event.kind == EventKind::Proposed && is_decision(proposal)) {
            Some(proposal) => build_text(&event.text).with_text(" ").with_link("why", &format_anchor(proposal)),
            None => build_text(&event.text),
        }
    }

    fn describe_attack_step(&self, edge: &Edge) -> RichText {
        let repeats = match edge.last {
            _ if edge.count <= 1 => String::new(),
            Some(last) => format!(", {} times until {}", edge.count, format_timestamp(last)),
            None => format!(", {} times", edge.count),
        };
        let description = build_code(self.get_node_name(&edge.from))
            .with_text(" → ")
            .with_code(self.get_node_name(&edge.to))
            .with_text(": ")
            .with_text(&edge.label)
            .with_text(repeats);
        let technique =
            edge.technique.as_deref().map(|id| build_text(" ").concat(build_technique_link(id))).unwrap_or_default();
        description.concat(technique).concat(self.citations.cite_evidence(&edge.evidence))
    }
}

/// Summarises the deliveries in `run` after the first.
fn format_delivery_suffix(run: &[&Event]) -> String {
    match run {
        [_, .., last] => format!(", and {} more deliveries until {}", run.len() - 1, format_timestamp(last.at)),
        _ => String::new(),
    }
}
