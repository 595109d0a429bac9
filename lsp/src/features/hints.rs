//! Inlay hints: the state of entities, the consistency behind a decision, and which paragraphs were sent.

use itertools::Itertools;
use stair_api::Disposition;
use tower_lsp_server::ls_types::{InlayHint, InlayHintLabel, Range};

use super::available_actions::is_sent_as_feedback;
use crate::blocks::BlockKind;
use crate::notebook::Section;
use crate::notebook::escape::escape_plain_text;
use crate::notebook::format::{format_consistency, format_disposition};
use crate::snapshot::Snapshot;
use crate::text::is_touching;

pub fn list_inlay_hints(snapshot: &Snapshot, range: Range) -> Option<Vec<InlayHint>> {
    let (view, visible, content) = (snapshot.view.as_ref()?, snapshot.text.to_span(range), &snapshot.text.content);
    let incident = &view.incident;
    let mut hints = Vec::new();
    if let Some(proposal) = incident.get_waiting_proposal() {
        hints.push((snapshot.find_anchor(Section::Next, proposal.id).end, format_consistency(&proposal.deliberation)));
    }
    for question in incident.list_open_questions() {
        hints.push((
            snapshot.find_anchor(Section::Questions, question.id).end,
            format_consistency(&question.deliberation),
        ));
    }
    let blocks = || snapshot.get_blocks().iter().filter(|block| is_touching(&block.span, &visible));
    let sent = blocks().filter(|block| {
        block.kind != BlockKind::Fenced && is_sent_as_feedback(incident, &content[block.content.clone()])
    });
    let sent: Vec<_> = sent.map(|block| (block.span.end, "sent as feedback".to_owned())).collect();
    // One hint for an entity in each passage. None in a step, where "confirmed" would seem to be about the step.
    let sections = [Section::Summary, Section::Questions];
    let bodies = sections.map(|section| {
        snapshot.find_heading(section).end.min(snapshot.get_section(section).body.end)
            ..snapshot.get_section(section).body.end
    });
    for span in bodies.into_iter().chain(blocks().map(|block| block.content.clone())) {
        let mentions = view.entity_index.find_mentions(content, span).into_iter();
        let mentions =
            mentions.filter(|mention| !content[snapshot.text.get_line_at(mention.span.start)].starts_with('#'));
        let nodes = mentions
            .filter_map(|mention| Some((mention.span.end, *view.resolve_nodes(&mention, &snapshot.text).first()?)));
        for (end, node) in nodes.unique_by(|(_, node)| &node.id) {
            if node.state != Disposition::Observed || node.must_stay_up || node.handled.is_some() {
                hints.push((end + usize::from(content[end..].starts_with('`')), format_disposition(node)));
            }
        }
    }
    let hints = hints.into_iter().chain(sent).filter(|(offset, _)| is_touching(&(*offset..*offset), &visible));
    let hints = hints.map(|(offset, label)| InlayHint {
        position: snapshot.text.to_position(offset),
        label: InlayHintLabel::String(escape_plain_text(&label)),
        kind: None,
        text_edits: None,
        tooltip: None,
        padding_left: Some(true),
        padding_right: None,
        data: None,
    });
    Some(hints.collect())
}
