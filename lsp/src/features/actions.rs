//! Code actions and lenses.

use itertools::Itertools;
use tower_lsp_server::ls_types::*;

use super::available_actions::{self, AvailableAction};
use super::diagnostics;
use crate::blocks::BlockKind;
use crate::client::ClientFeatures;
use crate::notebook::escape::escape_plain_text;
use crate::notebook::format::truncate_chars;
use crate::snapshot::Snapshot;
use crate::tasks::Task;
use crate::text::is_touching;

const MAX_TITLE_LENGTH: usize = 110;
const MAX_LOG_LENSES: usize = 100;

fn build_command(snapshot: &Snapshot, item: AvailableAction) -> Command {
    item.task.into_command(escape_plain_text(&truncate_chars(&item.title, MAX_TITLE_LENGTH)), &snapshot.root)
}

/// Editors run some action kinds automatically on save. So only repairs have a kind, and a request for
/// particular kinds gets nothing else.
pub fn list_code_actions(
    snapshot: &Snapshot,
    range: Range,
    context: &CodeActionContext,
    features: ClientFeatures,
) -> CodeActionResponse {
    let mut actions = Vec::new();
    if context.only.as_ref().is_none_or(|kinds| kinds.contains(&CodeActionKind::QUICKFIX)) {
        actions.extend(list_repair_actions(snapshot, range, features));
    }
    if context.only.is_none() {
        let cursor = snapshot.text.to_span(range);
        let is_invoked = context.trigger_kind != Some(CodeActionTriggerKind::AUTOMATIC);
        let (in_scope, out_of_scope): (Vec<_>, Vec<_>) = available_actions::list_incident_actions(snapshot, features)
            .into_iter()
            .partition(|item| is_touching(&item.scope, &cursor));
        let out_of_scope = out_of_scope.into_iter().filter(|item| is_invoked && item.is_primary);
        let items =
            in_scope.into_iter().chain(available_actions::list_cursor_actions(snapshot, &cursor)).chain(out_of_scope);
        actions.extend(items.unique_by(|item| item.title.clone()).map(|item| {
            let command = build_command(snapshot, item);
            CodeAction { title: command.title.clone(), command: Some(command), ..CodeAction::default() }
        }));
    }
    if features.code_action_literals {
        return actions.into_iter().map(CodeActionOrCommand::CodeAction).collect();
    }
    actions.into_iter().filter_map(|action| action.command).map(CodeActionOrCommand::Command).collect()
}

fn list_repair_actions(snapshot: &Snapshot, range: Range, features: ClientFeatures) -> Vec<CodeAction> {
    let Some(view) = &snapshot.view else { return Vec::new() };
    let cursor = snapshot.text.to_span(range);
    let repairs = snapshot.sections.iter().filter_map(|part| {
        let diagnostic = diagnostics::diagnose_damage(snapshot, part)?;
        let title = format!("Repair the section \"{}\", keeping typed text", part.section.get_title());
        let task = Task::Repair { uri: snapshot.uri.clone(), section: part.section.to_string() };
        (is_touching(&part.span, &cursor) || is_touching(&snapshot.text.to_span(diagnostic.range), &cursor)).then(
            || CodeAction {
                command: (!features.code_action_literals && features.applies_edits)
                    .then(|| task.into_command(title.clone(), &snapshot.root)),
                title,
                kind: Some(CodeActionKind::QUICKFIX),
                diagnostics: Some(vec![diagnostic]),
                edit: Some(
                    snapshot.build_workspace_edit(vec![snapshot.build_repair_edit(part, &view.rendered)], features),
                ),
                ..CodeAction::default()
            },
        )
    });
    repairs.collect()
}

/// Every available action as a command. Editor plugins filter them by name.
pub fn list_commands(snapshot: &Snapshot, range: Range, features: ClientFeatures) -> Vec<Command> {
    let items = available_actions::list_incident_actions(snapshot, features)
        .into_iter()
        .chain(available_actions::list_cursor_actions(snapshot, &snapshot.text.to_span(range)));
    items.unique_by(|item| item.title.clone()).map(|item| build_command(snapshot, item)).collect()
}

/// Of the paragraphs only the last has lenses, since that is the one being written.
pub fn list_code_lenses(snapshot: &Snapshot, features: ClientFeatures) -> Vec<CodeLens> {
    let logs = snapshot.get_blocks().iter().rev().filter(|block| block.is_log()).take(MAX_LOG_LENSES);
    let last = snapshot.get_blocks().last().filter(|block| block.kind == BlockKind::Paragraph);
    let items = available_actions::list_incident_actions(snapshot, features)
        .into_iter()
        .chain(logs.chain(last).flat_map(|block| available_actions::list_block_actions(snapshot, block)));
    let lenses = items.filter_map(|item| {
        let (range, title) = (snapshot.text.to_range(&item.line), item.lens.clone()?);
        Some(CodeLens { range, command: Some(build_command(snapshot, AvailableAction { title, ..item })), data: None })
    });
    lenses.collect()
}
