//! The server's state: open documents, their workspaces, and the requests that are running.

pub mod project;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use stair_api::{ErrorKind, Event, IncidentId, Result};
use stair_config::Workspace;
use tokio::sync::watch;
use tower_lsp_server::ls_types::*;

use self::project::{Project, get_workspace_layout};
use crate::ServerOptions;
use crate::client::{ChangedNotification, EditorClient};
use crate::jobs::JobRegistry;
use crate::notebook::{self, Lease};
use crate::snapshot::Snapshot;

const INITIAL_LOAD_TIMEOUT: Duration = Duration::from_secs(5);
/// Editors close and reopen a document in order to reload it.
const REOPEN_DELAY: Duration = Duration::from_millis(300);

pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| ErrorKind::Internal.error(error))?
}

/// Editors percent-encode URIs differently, so documents are keyed by decoded path.
pub fn to_file_path(uri: &Uri) -> Option<PathBuf> {
    uri.to_file_path().filter(|_| uri.as_str().starts_with("file:")).map(Into::into)
}

struct Document {
    current: watch::Sender<Arc<Snapshot>>,
    _lease: Option<Lease>,
}

pub struct ServerState {
    pub setup: ServerOptions,
    pub editor: EditorClient,
    pub jobs: JobRegistry,
    pub runtime: tokio::runtime::Handle,
    pub workspace_directories: Mutex<Vec<PathBuf>>,
    documents: Mutex<HashMap<PathBuf, Document>>,
    projects: Mutex<HashMap<PathBuf, Arc<Project>>>,
}

impl ServerState {
    pub fn new(setup: ServerOptions, editor: EditorClient) -> Arc<Self> {
        Arc::new(Self {
            setup,
            editor,
            jobs: JobRegistry::default(),
            runtime: tokio::runtime::Handle::current(),
            workspace_directories: Mutex::default(),
            documents: Mutex::default(),
            projects: Mutex::default(),
        })
    }

    pub fn get_or_start_project(self: &Arc<Self>, root: &Path) -> Arc<Project> {
        let mut projects = self.projects.lock();
        projects.entry(root.to_owned()).or_insert_with(|| Project::start(self.clone(), root.to_owned())).clone()
    }

    /// The workspaces that contain the client's directories or open notebooks. None is created.
    pub fn discover_projects(self: &Arc<Self>) -> Vec<Arc<Project>> {
        let directories = self.workspace_directories.lock().clone();
        for root in directories
            .iter()
            .filter_map(|directory| directory.ancestors().find(|directory| Workspace::is_workspace_root(directory)))
        {
            self.get_or_start_project(root);
        }
        self.projects.lock().values().cloned().collect()
    }

    /// Returns the snapshot receiver of an incident notebook. Ignores files outside a workspace's notebook directory.
    pub fn open_document(self: &Arc<Self>, item: TextDocumentItem) -> Option<watch::Receiver<Arc<Snapshot>>> {
        let path = to_file_path(&item.uri)?;
        let (directory, root) = (path.parent()?, path.parent()?.parent()?);
        if directory != get_workspace_layout(root).get_notebook_directory() || !Workspace::is_workspace_root(root) {
            return None;
        }
        let id = notebook::parse_incident_id(&path);
        let lease =
            id.filter(|_| self.editor.get_features().applies_edits).and_then(|id| Lease::acquire(directory, id).ok());
        let (current, changes) = watch::channel(Arc::new(Snapshot::new(item, root.to_owned(), id)));
        self.documents.lock().insert(path.clone(), Document { current, _lease: lease });
        let (id, project) = (id?, self.get_or_start_project(root));
        tokio::task::spawn_blocking(move || project.load_incident(id));
        Some(changes)
    }

    pub fn change_document(&self, params: DidChangeTextDocumentParams) -> Option<()> {
        let documents = self.documents.lock();
        documents.get(&to_file_path(&params.text_document.uri)?)?.current.send_modify(|current| {
            *current = Arc::new(current.with_change(|next| {
                next.version = params.text_document.version;
                params
                    .content_changes
                    .into_iter()
                    .for_each(|change| next.text = Arc::new(next.text.with_change(change)));
            }));
        });
        Some(())
    }

    /// The file missed the buffer's updates, unless the buffer was saved.
    pub fn close_document(self: &Arc<Self>, uri: &Uri) -> Option<()> {
        let closed = self.documents.lock().remove(&to_file_path(uri)?)?.current.borrow().clone();
        let (id, project) = (closed.id?, self.get_or_start_project(&closed.root));
        tokio::task::spawn_blocking(move || {
            std::thread::sleep(REOPEN_DELAY);
            project.load_incident(id);
        });
        Some(())
    }

    /// Waits for running changes, then updates the notebook files of every loaded incident.
    pub fn shut_down(self: &Arc<Self>) {
        self.jobs.shut_down();
        self.documents.lock().clear();
        let projects: Vec<_> = self.projects.lock().values().cloned().collect();
        projects.iter().for_each(|project| project.reload_incidents());
    }

    /// Returns the snapshot of `uri`, waiting up to the initial load timeout for its incident.
    pub async fn get_snapshot(&self, uri: &Uri) -> Option<Arc<Snapshot>> {
        let mut changes = self.documents.lock().get(&to_file_path(uri)?)?.current.subscribe();
        let loaded =
            tokio::time::timeout(INITIAL_LOAD_TIMEOUT, changes.wait_for(|snapshot| !snapshot.is_loading())).await;
        Some(loaded.ok()?.ok()?.clone())
    }

    pub fn list_snapshots(&self) -> Vec<Arc<Snapshot>> {
        self.documents.lock().values().map(|document| document.current.borrow().clone()).collect()
    }

    pub fn find_incident_snapshot(&self, root: &Path, id: IncidentId) -> Option<Arc<Snapshot>> {
        self.list_snapshots().into_iter().find(|snapshot| snapshot.root == root && snapshot.id == Some(id))
    }

    pub fn list_open_incidents(&self, root: &Path) -> BTreeSet<IncidentId> {
        self.list_snapshots()
            .iter()
            .filter(|snapshot| snapshot.root == root)
            .filter_map(|snapshot| snapshot.id)
            .collect()
    }

    /// Applies `change` to the snapshot of incident `only`, or to every notebook under `root` if it is `None`.
    pub fn update_snapshots(&self, root: &Path, only: Option<IncidentId>, mut change: impl FnMut(&mut Snapshot)) {
        for Document { current, .. } in self.documents.lock().values() {
            let old = current.borrow().clone();
            if old.root == root && old.id.is_some_and(|id| only.is_none_or(|only| only == id)) {
                let new = Arc::new(old.with_change(&mut change));
                if new.view.as_ref().map(Arc::as_ptr) != old.view.as_ref().map(Arc::as_ptr) {
                    self.editor.request_refresh();
                }
                current.send_replace(new);
            }
        }
    }

    pub fn broadcast_events(self: &Arc<Self>, root: &Path, events: &[Event]) {
        let (state, reports) = (self.clone(), self.jobs.build_progress_reports(root, events));
        self.runtime.spawn(async move {
            for (token, report) in reports {
                if state.jobs.is_running(&token) {
                    state.editor.report_progress(&token, WorkDoneProgress::Report(report)).await;
                }
            }
            if state.editor.get_features().has_plugin {
                state.editor.client.send_notification::<ChangedNotification>(json!({})).await;
            }
        });
    }
}
