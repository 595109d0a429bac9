//! The notebook's outline and folds.

use tower_lsp_server::ls_types::{DocumentSymbol, FoldingRange, Location, SymbolInformation, SymbolKind};

use crate::blocks::BlockKind;
use crate::notebook::Section;
use crate::notebook::escape::escape_plain_text;
use crate::notebook::format::truncate_chars;
use crate::notebook::outline::SectionState;
use crate::snapshot::Snapshot;
use crate::text::Span;

fn build_symbol(snapshot: &Snapshot, name: &str, kind: SymbolKind, line: Span, end: usize) -> DocumentSymbol {
    DocumentSymbol {
        name: escape_plain_text(&truncate_chars(name, 100)),
        detail: None,
        kind,
        tags: None,
        #[expect(deprecated, reason = "the protocol's type has no default, so its deprecated field must be named")]
        deprecated: None,
        range: snapshot.text.to_range(&(line.start..end.max(line.end))),
        selection_range: snapshot.text.to_range(&line),
        children: None,
    }
}

pub fn build_outline(snapshot: &Snapshot) -> Option<Vec<DocumentSymbol>> {
    let incident = &snapshot.view.as_ref()?.incident;
    let mut items = Vec::new();
    items.extend(incident.list_pending_manual_steps().map(|it| (Section::Next, it.id.to_string(), &it.step.title)));
    items.extend(incident.get_waiting_proposal().map(|it| (Section::Next, it.id.to_string(), &it.title)));
    items.extend(incident.list_open_questions().map(|it| (Section::Questions, it.id.to_string(), &it.text)));
    items.extend(incident.list_active_changes().map(|it| (Section::Changes, it.id.to_string(), &it.step.title)));
    let sections = snapshot.sections.iter().filter(|part| part.state != SectionState::Missing).map(|part| {
        let children = items.iter().filter(|(section, ..)| *section == part.section).map(|(_, id, title)| {
            build_symbol(
                snapshot,
                &format!("{id}: {title}"),
                SymbolKind::PROPERTY,
                snapshot.find_anchor(part.section, id),
                0,
            )
        });
        let end = snapshot.text.get_line_at(part.span.end - 1).end;
        let section = build_symbol(
            snapshot,
            part.section.get_title(),
            SymbolKind::NAMESPACE,
            snapshot.find_heading(part.section),
            end,
        );
        DocumentSymbol { children: Some(children.collect()), ..section }
    });
    let mut symbols: Vec<_> = sections.chain(list_user_headings(snapshot)).collect();
    symbols.sort_by_key(|symbol| symbol.range.start);
    Some(symbols)
}

/// The outline for a client that declares no support for hierarchical symbols.
pub fn flatten_outline(snapshot: &Snapshot, outline: &[DocumentSymbol]) -> Vec<SymbolInformation> {
    let convert = |symbol: &DocumentSymbol, container_name| SymbolInformation {
        name: symbol.name.clone(),
        kind: symbol.kind,
        tags: None,
        #[expect(deprecated, reason = "the protocol's type has no default, so its deprecated field must be named")]
        deprecated: None,
        location: Location::new(snapshot.uri.clone(), symbol.range),
        container_name,
    };
    let mut symbols = Vec::new();
    for parent in outline {
        symbols.push(convert(parent, None));
        symbols.extend(parent.children.iter().flatten().map(|child| convert(child, Some(parent.name.clone()))));
    }
    symbols
}

/// Each symbol extends to the next heading of the same or a higher level, or to the next generated section.
fn list_user_headings(snapshot: &Snapshot) -> impl Iterator<Item = DocumentSymbol> {
    snapshot.get_blocks().iter().enumerate().filter_map(|(index, block)| {
        let BlockKind::Heading(level) = block.kind else { return None };
        let limit =
            snapshot.sections.iter().map(|part| part.span.start).filter(|start| *start > block.span.start).min();
        let nested_blocks = snapshot.get_blocks()[index + 1..].iter().take_while(|later| {
            !matches!(later.kind, BlockKind::Heading(other) if other <= level)
                && limit.is_none_or(|limit| later.span.start < limit)
        });
        let end = nested_blocks.last().map_or(0, |last| last.span.end);
        Some(build_symbol(
            snapshot,
            &snapshot.text.content[block.content.clone()],
            SymbolKind::STRING,
            block.span.clone(),
            end,
        ))
    })
}

pub fn list_folding_ranges(snapshot: &Snapshot) -> Option<Vec<FoldingRange>> {
    let logs =
        snapshot.get_blocks().iter().filter(|block| block.is_log()).map(|block| snapshot.text.to_range(&block.span));
    let ranges = build_outline(snapshot)?.into_iter().map(|symbol| symbol.range).chain(logs);
    let folds = ranges.filter(|range| range.start.line < range.end.line).map(|range| FoldingRange {
        start_line: range.start.line,
        end_line: range.end.line,
        ..FoldingRange::default()
    });
    Some(folds.collect())
}
