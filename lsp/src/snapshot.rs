//! An open document and its incident at one moment. Every request is answered from a snapshot, in memory.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use stair_api::{Capability, Incident, IncidentId, Node};
use tower_lsp_server::ls_types::*;

use crate::blocks::{self, Block};
use crate::client::ClientFeatures;
use crate::confirmation::PendingConfirmation;
use crate::entity_index::{EntityIndex, Mention, MentionTarget};
use crate::notebook::Section;
use crate::notebook::outline::{self, Edit, ParsedSection, SectionState};
use crate::notebook::render::RenderedNotebook;
use crate::text::{Span, TextBuffer, is_touching};

/// An incident with what is derived from it once per change.
pub struct IncidentView {
    pub incident: Arc<Incident>,
    pub capabilities: Vec<Capability>,
    pub rendered: Arc<RenderedNotebook>,
    pub entity_index: EntityIndex,
    node_indices: HashMap<String, usize>,
}

impl IncidentView {
    pub fn new(incident: Arc<Incident>, capabilities: Vec<Capability>) -> Self {
        Self {
            rendered: Arc::new(RenderedNotebook::from_incident(&incident)),
            entity_index: EntityIndex::new(&incident, &capabilities),
            node_indices: incident.nodes.iter().enumerate().map(|(index, node)| (node.id.clone(), index)).collect(),
            incident,
            capabilities,
        }
    }

    pub fn get_node(&self, id: &str) -> Option<&Node> {
        self.node_indices.get(id).map(|&index| &self.incident.nodes[index])
    }

    /// The nodes that `mention` can refer to. Those whose host appears on the same line come first.
    pub fn resolve_nodes(&self, mention: &Mention, text: &TextBuffer) -> Vec<&Node> {
        let node = |target: &MentionTarget| {
            if let MentionTarget::Node(index) = target { self.incident.nodes.get(*index) } else { None }
        };
        let mut nodes: Vec<_> = mention.targets.iter().filter_map(node).collect();
        let line = &text.content[text.get_line_at(mention.span.start)];
        nodes.sort_by_key(|node| !node.host.as_ref().is_some_and(|host| line.contains(host)));
        nodes
    }
}

#[derive(Clone)]
pub struct Snapshot {
    pub uri: Uri,
    pub root: PathBuf,
    /// `None` for any other Markdown file in the notebook directory, where alerts can be pasted.
    pub id: Option<IncidentId>,
    pub version: i32,
    pub text: Arc<TextBuffer>,
    pub view: Option<Arc<IncidentView>>,
    /// Why the view is absent or may be out of date.
    pub load_error: Option<String>,
    pub pending_confirmation: Option<PendingConfirmation>,
    /// Empty without a view.
    pub sections: Vec<ParsedSection>,
    /// The rendering that each section last matched, which distinguishes generated lines from user text.
    last_written: BTreeMap<Section, Arc<RenderedNotebook>>,
    blocks: Arc<OnceLock<Vec<Block>>>,
}

impl Snapshot {
    pub fn new(item: TextDocumentItem, root: PathBuf, id: Option<IncidentId>) -> Self {
        Self {
            uri: item.uri,
            root,
            id,
            version: item.version,
            text: Arc::new(TextBuffer::new(item.text)),
            view: None,
            load_error: None,
            pending_confirmation: None,
            sections: Vec::new(),
            last_written: BTreeMap::new(),
            blocks: Arc::default(),
        }
    }

    pub fn with_change(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut next = Self { blocks: Arc::default(), ..self.clone() };
        change(&mut next);
        if let Some(IncidentView { rendered: page, .. }) = next.view.as_deref() {
            next.sections = outline::parse_sections(&next.text.content, page.key);
            for part in
                next.sections.iter().filter(|part| part.state == SectionState::Intact(page.get_checksum(part.section)))
            {
                next.last_written.insert(part.section, page.clone());
            }
        }
        next
    }

    pub fn is_loading(&self) -> bool {
        self.id.is_some() && self.view.is_none() && self.load_error.is_none()
    }

    /// Everything outside Stair's sections, in order.
    pub fn get_blocks(&self) -> &[Block] {
        self.blocks.get_or_init(|| {
            let content = &self.text.content;
            let mut section_spans: Vec<_> = self.sections.iter().map(|part| (part.span.start, part.span.end)).collect();
            section_spans.sort_unstable();
            let starts = std::iter::once(0).chain(section_spans.iter().map(|(_, end)| *end));
            let ends = section_spans.iter().map(|(start, _)| *start).chain([content.len()]);
            starts.zip(ends).flat_map(|(start, end)| blocks::parse_blocks(content, start..end)).collect()
        })
    }

    pub fn is_in_generated_section(&self, span: &Span) -> bool {
        self.sections.iter().any(|part| part.span.start <= span.end && span.start < part.span.end)
    }

    pub fn get_section(&self, section: Section) -> &ParsedSection {
        &self.sections[section as usize]
    }

    pub fn find_heading(&self, section: Section) -> Span {
        let body = self.get_section(section).body.clone();
        let first = self.text.content[body.clone()].find(|character: char| !character.is_whitespace());
        self.text.get_line_at(body.start + first.unwrap_or(0))
    }

    /// The line that introduces `id` in `section`, or else the section's heading.
    pub fn find_anchor(&self, section: Section, id: impl ToString) -> Span {
        let (body, id) = (self.get_section(section).body.clone(), id.to_string());
        let is_anchor = |index: &usize| {
            let (before, after) = (&self.text.content[..*index], &self.text.content[index + id.len()..]);
            (before.ends_with("\n### ") || before.ends_with("\n- **")) && !after.starts_with(char::is_numeric)
        };
        let mut found = self.text.content[body.clone()].match_indices(&id).map(|(index, _)| body.start + index);
        found.find(is_anchor).map_or_else(|| self.find_heading(section), |index| self.text.get_line_at(index))
    }

    pub fn find_mention(&self, span: &Span) -> Option<Mention<'_>> {
        let mentions =
            self.view.as_ref()?.entity_index.find_mentions(&self.text.content, self.text.get_line_at(span.start));
        mentions.into_iter().find(|mention| is_touching(&mention.span, span))
    }

    pub fn list_update_edits(&self) -> Vec<Edit> {
        let Some(view) = &self.view else { return Vec::new() };
        self.sections.iter().filter_map(|part| part.build_update_edit(&self.text.content, &view.rendered)).collect()
    }

    pub fn build_repair_edit(&self, part: &ParsedSection, page: &RenderedNotebook) -> Edit {
        part.build_repair_edit(&self.text.content, page, self.last_written.get(&part.section).map_or(page, Arc::as_ref))
    }

    /// Where the editor allows, the edit names this version, so that it is dropped if the responder has typed since.
    pub fn build_workspace_edit(&self, edits: Vec<Edit>, features: ClientFeatures) -> WorkspaceEdit {
        let edits = edits.into_iter().map(|edit| TextEdit::new(self.text.to_range(&edit.span), edit.text));
        if !features.versioned_edits {
            return WorkspaceEdit {
                changes: Some(HashMap::from([(self.uri.clone(), edits.collect())])),
                ..WorkspaceEdit::default()
            };
        }
        let edits = edits.map(OneOf::Left);
        let text_document = OptionalVersionedTextDocumentIdentifier::new(self.uri.clone(), self.version);
        let changes = DocumentChanges::Edits(vec![TextDocumentEdit { text_document, edits: edits.collect() }]);
        WorkspaceEdit { document_changes: Some(changes), ..WorkspaceEdit::default() }
    }
}
