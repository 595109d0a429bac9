//! Completes entities and capabilities in the responder's own text.

use stair_api::NodeKind;
use tower_lsp_server::ls_types::*;

use super::hover;
use crate::client::{ClientFeatures, build_markup};
use crate::notebook::escape::{escape_markdown, escape_plain_text};
use crate::notebook::format::format_disposition;
use crate::snapshot::Snapshot;

const MAX_ENTITIES: usize = 100;
const MAX_NAME_LENGTH: usize = 200;

pub fn list_completions(
    snapshot: &Snapshot,
    position: Position,
    features: ClientFeatures,
) -> Option<CompletionResponse> {
    let offset = snapshot.text.to_offset(position);
    let view = snapshot.view.as_ref().filter(|_| !snapshot.is_in_generated_section(&(offset..offset)))?;
    let in_name = |character: char| character.is_ascii_alphanumeric() || "._-/:".contains(character);
    let start = snapshot.text.content[..offset].trim_end_matches(in_name).len();
    let (prefix, range) = (&snapshot.text.content[start..offset], snapshot.text.to_range(&(start..offset)));
    let item = |name: &str, kind, detail: String| CompletionItem {
        label: escape_plain_text(name),
        kind: Some(kind),
        detail: Some(escape_plain_text(&detail)),
        text_edit: Some(TextEdit::new(range, escape_markdown(name)).into()),
        ..CompletionItem::default()
    };
    let nodes =
        view.incident.nodes.iter().filter(|node| node.kind != NodeKind::Defender && node.name.len() <= MAX_NAME_LENGTH);
    let entities = nodes.filter(|node| node.name.contains(prefix)).take(MAX_ENTITIES).map(|node| {
        let host = node.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        item(&node.name, CompletionItemKind::VARIABLE, format!("{}{host}, {}", node.class, format_disposition(node)))
    });
    let capabilities =
        view.capabilities.iter().filter(|capability| capability.name.contains(prefix)).map(|capability| {
            let value = hover::describe_capability(capability).join("\n\n");
            let documentation = Some(Documentation::MarkupContent(build_markup(value, features.markdown_completions)));
            CompletionItem {
                documentation,
                ..item(&capability.name, CompletionItemKind::FUNCTION, "capability".into())
            }
        });
    // The engine lists the most important entities first.
    let ranked = entities.chain(capabilities).enumerate();
    let items = ranked.map(|(rank, item)| CompletionItem { sort_text: Some(format!("{rank:04}")), ..item }).collect();
    Some(CompletionResponse::List(CompletionList { is_incomplete: true, items }))
}
