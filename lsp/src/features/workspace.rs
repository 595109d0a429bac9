//! The list of incidents, and workspace symbols. Both ask the engine, so they block.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use stair_api::{IncidentSummary, Result};
use tower_lsp_server::ls_types::{Location, OneOf, Range, SymbolKind, Uri, WorkspaceSymbol};

use crate::notebook::escape::escape_plain_text;
use crate::notebook::format::{format_disposition, format_qualified_name};
use crate::server_state::ServerState;

const MAX_SYMBOLS: usize = 200;

#[derive(Serialize)]
pub struct IncidentListEntry {
    #[serde(flatten)]
    summary: IncidentSummary,
    workspace: PathBuf,
    /// It exists once `stair.show` has opened it.
    notebook: PathBuf,
}

pub fn list_incidents(state: &Arc<ServerState>) -> Result<Vec<IncidentListEntry>> {
    let mut entries = Vec::new();
    for project in state.discover_projects() {
        entries.extend(project.get_engine()?.list_incidents()?.into_iter().map(|summary| IncidentListEntry {
            workspace: project.root.clone(),
            notebook: project.get_notebook_path(summary.id),
            summary: IncidentSummary { title: escape_plain_text(&summary.title), ..summary },
        }));
    }
    entries.sort_by_key(|entries| std::cmp::Reverse(entries.summary.opened));
    Ok(entries)
}

/// Incidents that have a notebook, and the entities that open notebooks mention.
pub fn search_symbols(state: &Arc<ServerState>, query: &str) -> Result<Vec<WorkspaceSymbol>> {
    let query = query.to_lowercase();
    let mut symbols = Vec::new();
    let mut add = |name: String, container: String, kind, uri: &Uri, range| {
        if symbols.len() < MAX_SYMBOLS && name.to_lowercase().contains(&query) {
            let (name, container_name) = (escape_plain_text(&name), Some(escape_plain_text(&container)));
            let location = OneOf::Left(Location::new(uri.clone(), range));
            symbols.push(WorkspaceSymbol { name, kind, tags: None, container_name, location, data: None });
        }
    };
    for IncidentListEntry { summary, notebook, .. } in list_incidents(state)? {
        if let Some(uri) = Uri::from_file_path(&notebook).filter(|_| notebook.exists()) {
            let name = format!("{}: {}", summary.id, summary.title);
            add(name, summary.status.to_string(), SymbolKind::FILE, &uri, Range::default());
        }
    }
    for snapshot in state.list_snapshots() {
        let Some(view) = &snapshot.view else { continue };
        let mut seen = HashSet::new();
        for mention in view.entity_index.find_mentions(&snapshot.text.content, 0..snapshot.text.content.len()) {
            if let Some(node) =
                view.resolve_nodes(&mention, &snapshot.text).first().filter(|node| seen.insert(&node.id))
            {
                let container = format!("{}, {}", view.incident.summary.id, format_disposition(node));
                add(
                    format_qualified_name(node),
                    container,
                    SymbolKind::VARIABLE,
                    &snapshot.uri,
                    snapshot.text.to_range(&mention.span),
                );
            }
        }
    }
    Ok(symbols)
}
