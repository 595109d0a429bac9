//! The two tasks that follow an open notebook. Both end when it is closed.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch::Receiver;
use tokio::time::timeout;

use crate::features::diagnostics;
use crate::notebook::outline::Edit;
use crate::server_state::ServerState;
use crate::snapshot::Snapshot;

/// How long an editor has to report the change that an edit made.
const EDIT_ECHO_TIMEOUT: Duration = Duration::from_millis(700);
/// Editor undo also reverts the server's edits. Reapplying them immediately would block further undo.
const UNDO_DEBOUNCE_DELAY: Duration = Duration::from_secs(2);

pub async fn publish_diagnostics(state: Arc<ServerState>, mut changes: Receiver<Arc<Snapshot>>) {
    while changes.changed().await.is_ok() {
        let snapshot = changes.borrow_and_update().clone();
        let diagnostics = diagnostics::list_diagnostics(&snapshot, jiff::Timestamp::now());
        state.editor.client.publish_diagnostics(snapshot.uri.clone(), diagnostics, Some(snapshot.version)).await;
    }
    let closed = changes.borrow().clone();
    if closed.id.and_then(|id| state.find_incident_snapshot(&closed.root, id)).is_none() {
        state.editor.client.publish_diagnostics(closed.uri.clone(), Vec::new(), None).await;
    }
}

/// Applies section updates to the buffer. Only a new document version confirms an edit, not the `applied` flag.
pub async fn synchronize_buffer(state: Arc<ServerState>, mut changes: Receiver<Arc<Snapshot>>) {
    let (mut synced_page, mut sent) = (None, None);
    while state.editor.get_features().applies_edits && changes.changed().await.is_ok() {
        let snapshot = changes.borrow_and_update().clone();
        let (page, mut edits) =
            (snapshot.view.as_ref().map(|view| view.rendered.clone()), snapshot.list_update_edits());
        if edits.is_empty() {
            synced_page = page;
            continue;
        }
        let attempt = Some((snapshot.version, page.clone()));
        if sent == attempt {
            continue;
        }
        // An unversioned edit would apply to the wrong lines if it raced with a keystroke.
        let needs_idle_buffer = synced_page == page || !state.editor.get_features().versioned_edits;
        if needs_idle_buffer && timeout(UNDO_DEBOUNCE_DELAY, changes.changed()).await.is_ok() {
            changes.mark_changed();
            continue;
        }
        if snapshot.version == 0 && state.editor.get_features().ignores_version_zero {
            // An empty insertion is safe at any position, and increments the version.
            edits = vec![Edit { span: 0..0, text: String::new() }];
        }
        let reply =
            state.editor.client.apply_edit(snapshot.build_workspace_edit(edits, state.editor.get_features())).await;
        sent = attempt.filter(|_| reply.is_ok_and(|reply| reply.applied));
        let mut updates = changes.clone();
        let _ = timeout(EDIT_ECHO_TIMEOUT, updates.wait_for(|next| next.version != snapshot.version)).await;
    }
}
