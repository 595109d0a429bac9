//! Builds the sections of the post-mortem.

mod citations;
mod decisions;
mod metrics;
mod timeline;

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use stair_api::format::{format_count, format_label, format_timestamp};
use stair_api::*;

use self::citations::Citations;
pub use self::citations::ExcerptMap;
use self::metrics::compute_metrics;
use crate::document::{BadgeStyle, Block, Document, RichText, Section, Span, build_code, build_text};
use crate::graph::{Diagram, format_host_suffix};
use crate::sanitize::sanitize_text;

/// Decisions, coverage gaps, active changes and evidence are never truncated.
const MAX_FINDINGS_PER_CLASS: usize = 15;
const MAX_NAME_CHARS: usize = 200;

struct ReportBuilder<'a> {
    incident: &'a Incident,
    citations: Citations<'a>,
    names: HashMap<&'a str, &'a str>,
}

pub fn compose_document(incident: &Incident, excerpts: &ExcerptMap) -> Document {
    ReportBuilder::new(incident, excerpts).build_document()
}

pub fn list_cited_lines(incident: &Incident) -> BTreeSet<EvidenceRef> {
    let no_excerpts = ExcerptMap::new();
    let composer = ReportBuilder::new(incident, &no_excerpts);
    composer.build_document();
    composer.citations.into_cited()
}

impl<'a> ReportBuilder<'a> {
    fn new(incident: &'a Incident, excerpts: &'a ExcerptMap) -> Self {
        let names = incident.nodes.iter().map(|node| (node.id.as_str(), node.name.as_str())).collect();
        Self { incident, citations: Citations::new(incident, excerpts), names }
    }

    fn build_document(&self) -> Document {
        let IncidentSummary { id, title, status, severity, opened, updated, .. } = &self.incident.summary;
        let tone =
            if matches!(status, Status::Recovered | Status::Quiet) { BadgeStyle::Success } else { BadgeStyle::Neutral };
        let records = format_count(self.incident.records.read, "record");
        let facts = format!(
            " · {severity} severity · opened {} · as of {} · {records}",
            format_timestamp(*opened),
            format_timestamp(*updated)
        );
        let or_none =
            |blocks: Vec<Block>| if blocks.is_empty() { vec![Block::Paragraph(build_text("None."))] } else { blocks };
        let sections = [
            ("Summary", self.describe_summary()),
            ("Coverage gaps", self.describe_coverage_gaps()),
            ("Attack graph", self.describe_graph()),
            ("Findings", self.describe_findings()),
            ("Timeline", self.describe_timeline()),
            ("Decisions", self.describe_decisions()),
            ("ATT&CK techniques", self.describe_techniques()),
            ("Changes in force", or_none(self.describe_changes())),
            ("Follow-ups", or_none(self.describe_follow_ups())),
            ("Evidence", self.describe_evidence()),
            ("Cited lines", self.describe_cited_lines()),
        ];
        let sections = sections.into_iter().filter(|(_, blocks)| !blocks.is_empty());
        Document {
            title: sanitize_text(format!("{id}: {title}")),
            subtitle: RichText::default().with_badge(tone, format_label(status)).with_text(facts),
            sections: sections.map(|(heading, blocks)| Section { heading, blocks }).collect(),
        }
    }

    fn get_node_name(&self, id: &str) -> String {
        format::truncate_chars(self.names.get(id).unwrap_or(&id), MAX_NAME_CHARS)
    }

    fn describe_omitted(&self, total: usize, shown: usize, noun: &str) -> Option<Block> {
        let omitted_count = total.checked_sub(shown).filter(|omitted_count| *omitted_count > 0)?;
        let command = format!("stair show {} --all", self.incident.summary.id);
        Some(Block::Paragraph(
            build_text(format!("Left out: {omitted_count} lesser {noun}. "))
                .with_code(command)
                .with_text(" lists them."),
        ))
    }

    fn describe_summary(&self) -> Vec<Block> {
        let cited = |headline: &String| {
            let subject = self.incident.list_findings().find(|node| node.reasons.first() == Some(headline));
            let first_line = subject.and_then(|node| node.evidence.get(..1));
            build_text(headline).concat(self.citations.cite_evidence(first_line.unwrap_or_default()))
        };
        let notice =
            |notice| RichText::default().with_badge(BadgeStyle::Warning, "notice").with_text(" ").with_text(notice);
        let lines = self.incident.headlines.iter().map(cited).chain(self.incident.notices.iter().map(notice));
        let lines = self.summarize_coverage_gaps().into_iter().chain(lines);
        vec![
            Block::List(lines.collect()),
            Block::Paragraph(self.describe_outcome()),
            Block::Metrics(compute_metrics(self.incident)),
        ]
    }

    fn summarize_coverage_gaps(&self) -> Option<RichText> {
        let gap_count = Some(self.incident.coverage_gaps.len()).filter(|count| *count > 0)?;
        let (tone, acceptance) = match self.incident.list_unaccepted_gaps().count() {
            0 => (BadgeStyle::Warning, "accepted by a lead".into()),
            count => (BadgeStyle::Danger, format!("{count} not accepted")),
        };
        let line = RichText::default().with_badge(tone, "incomplete").with_text(" Stair did not see everything: ");
        Some(
            line.with_link(format_count(gap_count, "coverage gap"), "coverage-gaps")
                .with_text(format!(", {acceptance}.")),
        )
    }

    fn describe_coverage_gaps(&self) -> Vec<Block> {
        let build_row = |gap: &CoverageGap| {
            let acceptor = gap.accepted_by.as_ref().map(format_actor);
            vec![
                build_code(&gap.id),
                build_text(&gap.text),
                acceptor.unwrap_or_else(|| RichText::default().with_badge(BadgeStyle::Danger, "nobody")),
            ]
        };
        let gaps = self.incident.coverage_gaps.iter().sorted_by_key(|gap| gap.accepted_by.is_some());
        Block::build_table(&["Gap", "What was not seen", "Accepted by"], gaps.map(build_row))
    }

    /// The final status, with counts of changes and follow-ups.
    fn describe_outcome(&self) -> RichText {
        let incident = self.incident;
        let is_ending = |event: &&Event| event.kind == EventKind::StatusChanged && event.subject.is_none();
        let ending = incident.timeline.iter().rfind(is_ending).filter(|_| incident.summary.status.is_terminal());
        let ending = ending.map_or("The response is not over", |event| event.text.trim_end_matches('.'));
        let changes = || incident.actions.iter().filter(|action| action.step.impact != Impact::None);
        let made = changes().filter(|action| matches!(action.status, ActionStatus::Succeeded | ActionStatus::Undone));
        let failed = changes().filter(|action| matches!(action.status, ActionStatus::Failed | ActionStatus::Reverted));
        let failed = Some(failed.count()).filter(|count| *count > 0).map(|count| format!(", {count} failed"));
        build_text(format!("{ending}. {} made{}, ", format_count(made.count(), "change"), failed.unwrap_or_default()))
            .with_link(format!("{} in force", incident.list_active_changes().count()), "changes-in-force")
            .with_text(", and ")
            .with_link(format_count(self.list_open_items().count(), "follow-up"), "follow-ups")
            .with_text(" left for people.")
    }

    fn describe_graph(&self) -> Vec<Block> {
        let diagram = Diagram::from_incident(self.incident);
        if diagram.cards.is_empty() {
            return Vec::new();
        }
        let key =
            "Red is confirmed, amber is suspected, and the rest was only reached. Italics say how each was reached.";
        vec![Block::Graph(diagram), Block::Paragraph(build_text(key))]
    }

    fn describe_findings(&self) -> Vec<Block> {
        let nodes = self.incident.list_top_findings(MAX_FINDINGS_PER_CLASS).collect_vec();
        let any_handled = nodes.iter().any(|node| node.handled.is_some());
        let headings = &["State", "What", "Why", "Response"][..if any_handled { 4 } else { 3 }];
        let row = |node: &Node| {
            let tone = match node.state {
                Disposition::Confirmed => BadgeStyle::Danger,
                Disposition::Suspected => BadgeStyle::Warning,
                Disposition::Observed | Disposition::Cleared => BadgeStyle::Success,
            };
            // Citations beyond one per reason only mention the node.
            let evidence = &node.evidence[..node.evidence.len().min(node.reasons.len())];
            let cells = [
                RichText::default().with_badge(tone, node.state),
                build_text(format!("{} ", format_label(node.class)))
                    .with_code(self.get_node_name(&node.id))
                    .with_text(format_host_suffix(node.host.as_ref())),
                format_reasons(node).concat(self.citations.cite_evidence(evidence)),
                node.handled
                    .iter()
                    .fold(RichText::default(), |cell, handled| cell.with_badge(BadgeStyle::Success, handled)),
            ];
            cells.into_iter().take(headings.len()).collect()
        };
        let mut blocks = Block::build_table(headings, nodes.iter().copied().map(row));
        blocks.extend(self.describe_omitted(self.incident.list_findings().count(), nodes.len(), "findings"));
        blocks
    }

    fn describe_techniques(&self) -> Vec<Block> {
        let row = |technique: &Technique| {
            let has_technique =
                |edge: &&Edge| edge.technique.as_ref() == Some(&technique.id) && !edge.evidence.is_empty();
            let evidence = self
                .incident
                .list_attack_edges()
                .find(has_technique)
                .map(|edge| self.citations.cite_evidence(&edge.evidence));
            vec![
                build_technique_link(&technique.id),
                build_text(&technique.name),
                build_text(&technique.tactic),
                evidence.unwrap_or_default(),
            ]
        };
        Block::build_table(&["Technique", "Name", "Tactic", "Evidence"], self.incident.techniques.iter().map(row))
    }

    fn describe_changes(&self) -> Vec<Block> {
        let row = |action: &Action| {
            let until = action.expires.map_or_else(|| build_text("never"), |time| Span::Time(time).into());
            vec![build_text(&action.step.title), until, build_code(format!("stair undo {}", action.id))]
        };
        Block::build_table(
            &["Change", "Expires (UTC)", "To take it back"],
            self.incident.list_active_changes().map(row),
        )
    }

    fn describe_follow_ups(&self) -> Vec<Block> {
        let items = self.list_open_items().collect_vec();
        if items.is_empty() { Vec::new() } else { vec![Block::List(items)] }
    }

    fn list_open_items(&self) -> impl Iterator<Item = RichText> {
        let open = |word: &str, id: String, title: &str| {
            RichText::default().with_badge(BadgeStyle::Warning, word).with_text(format!(" {id}: ")).with_text(title)
        };
        let incident = self.incident;
        itertools::chain!(
            incident.get_waiting_proposal().map(|proposal| open("to decide", proposal.id.to_string(), &proposal.title)),
            incident.list_open_questions().map(move |question| open(
                "to answer",
                question.id.to_string(),
                &question.text
            )),
            incident.list_pending_manual_steps().map(move |action| open(
                "to do by hand",
                action.id.to_string(),
                &action.step.title
            )),
            incident.follow_ups.iter().map(build_text),
        )
    }

    fn describe_evidence(&self) -> Vec<Block> {
        let mut anchored = BTreeSet::new();
        let row = |evidence: &Evidence| {
            let number = self.citations.get_number(evidence);
            let anchor =
                if anchored.insert(number) { Span::Anchor(format!("e{number}")).into() } else { RichText::default() };
            let subject = format!(" ({}, {})", format_label(evidence.kind), format_count(evidence.bytes, "byte"));
            vec![
                anchor.with_text(format!("E{number}")),
                build_code(&evidence.name).with_text(format_host_suffix(evidence.host.as_ref())).with_text(subject),
                RichText::from(Span::Time(evidence.collected)).with_text(" by ").concat(format_actor(&evidence.by)),
                build_code(&evidence.sha256),
            ]
        };
        let command = format!("stair evidence {} HASH:41", self.incident.summary.id);
        let key = build_text("E1:41 is line 41 of E1, which ").with_code(command).with_text(" shows.");
        let rows =
            self.incident.evidence.iter().sorted_by_key(|item| self.citations.get_number(item)).map(row).collect();
        vec![Block::Paragraph(key), Block::Table(&["Item", "What", "Collected (UTC)", "SHA-256"], rows)]
    }

    fn describe_cited_lines(&self) -> Vec<Block> {
        let row = |(number, line, content): (usize, u64, &str)| {
            let label = Span::Citation { text: format!("E{number}:{line}"), anchor: format!("e{number}") };
            vec![RichText::from(Span::Anchor(format!("e{number}-{line}"))).with_span(label), build_code(content)]
        };
        Block::build_table(&["Line", "Text"], self.citations.list_quoted_lines().map(row))
    }
}

/// The reasons of `node`, with duplicate clauses and the leading node name removed.
fn format_reasons(node: &Node) -> RichText {
    let mut emitted_clauses = HashSet::new();
    let lines = node.reasons.iter().map(|reason| {
        let rest = reason.strip_prefix(&node.name).and_then(|rest| rest.strip_prefix(": ").or(rest.strip_prefix(' ')));
        rest.unwrap_or(reason).split("; ").filter(|clause| emitted_clauses.insert(*clause)).join("; ")
    });
    let lines = lines.filter(|line| !line.is_empty()).map(build_text);
    lines.reduce(|all, line| all.with_span(Span::Break).concat(line)).unwrap_or_default()
}

fn build_technique_link(id: &str) -> RichText {
    get_technique_url(id).map_or_else(|| build_text(id), |target| Span::Link { text: id.into(), target }.into())
}

/// An alert can contain any text as its technique, so only a well-formed `id` has a URL.
pub fn get_technique_url(id: &str) -> Option<String> {
    let is_number = |part: &str| (3..=4).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    let well_formed = id.strip_prefix('T')?.splitn(2, '.').all(is_number);
    well_formed.then(|| format!("https://attack.mitre.org/techniques/{}/", id.replace('.', "/")))
}

fn format_actor(actor: &Actor) -> RichText {
    if actor.via == Channel::Stair {
        build_text(&actor.name)
    } else {
        build_text(format!("{} ({})", actor.name, actor.via))
    }
}
