//! One workspace: its engine, and the thread that follows its events. Everything here blocks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use stair_api::{Capability, Engine, IncidentId, Result};
use stair_config::{CONFIG_FILE, Config, Workspace};

use super::ServerState;
use crate::notebook;
use crate::snapshot::IncidentView;

/// Background rendering must not take CPU time from request handling.
#[cfg(target_os = "linux")]
const BACKGROUND_NICENESS: i32 = 10;
const EVENT_POLL_TIMEOUT: Duration = Duration::from_secs(1);
/// Proposals and changes expire without an event.
const REFRESH_INTERVAL: Duration = Duration::from_secs(15);

/// The workspace at `root` with the default configuration, for resolving its directories.
pub fn get_workspace_layout(root: &Path) -> Workspace {
    Workspace { root: root.to_owned(), config: Config::default() }
}

struct EngineConnection {
    config_modified_at: Option<SystemTime>,
    engine: Arc<dyn Engine>,
}

pub struct Project {
    pub root: PathBuf,
    server_state: Arc<ServerState>,
    connection: Mutex<Option<EngineConnection>>,
    /// Empty until fetched from the current engine.
    capabilities: Mutex<Vec<Capability>>,
    /// Incidents whose notebook has been opened. The lock also keeps an older view from replacing a newer one.
    loaded_incidents: Mutex<BTreeSet<IncidentId>>,
}

impl Project {
    pub fn start(state: Arc<ServerState>, root: PathBuf) -> Arc<Self> {
        let project = Arc::new(Self {
            root,
            server_state: state,
            connection: Mutex::default(),
            capabilities: Mutex::default(),
            loaded_incidents: Mutex::default(),
        });
        let watched = project.clone();
        std::thread::spawn(move || {
            let _runtime = watched.server_state.runtime.enter();
            // Only Linux has a priority for each thread.
            #[cfg(target_os = "linux")]
            let _ = rustix::process::nice(BACKGROUND_NICENESS);
            loop {
                if let Err(error) = watched.watch_events() {
                    watched.server_state.update_snapshots(&watched.root, None, |snapshot| {
                        snapshot.load_error = Some(error.message.clone())
                    });
                    std::thread::sleep(EVENT_POLL_TIMEOUT);
                }
            }
        });
        project
    }

    /// Reconnects when the mtime of `stair.toml` has changed, so that no approval uses a stale policy.
    pub fn get_engine(&self) -> Result<Arc<dyn Engine>> {
        let configured = self.root.join(CONFIG_FILE).metadata().and_then(|file| file.modified()).ok();
        let mut connection = self.connection.lock();
        if let Some(current) = connection.as_ref().filter(|current| current.config_modified_at == configured) {
            return Ok(current.engine.clone());
        }
        let engine = (self.server_state.setup.connect)(&Workspace::discover(&self.root)?)?;
        self.capabilities.lock().clear();
        *connection = Some(EngineConnection { config_modified_at: configured, engine: engine.clone() });
        Ok(engine)
    }

    /// Returns when the engine has been replaced.
    fn watch_events(&self) -> Result<()> {
        let engine = self.get_engine()?;
        let mut cursor = engine.get_cursor()?;
        let mut stale = self.server_state.list_open_incidents(&self.root);
        let mut last_refresh = Instant::now();
        self.server_state.broadcast_events(&self.root, &[]);
        while Arc::ptr_eq(&engine, &self.get_engine()?) {
            std::mem::take(&mut stale).into_iter().for_each(|id| self.load_incident(id));
            let events = engine.list_events(cursor, EVENT_POLL_TIMEOUT)?;
            if let Some(last) = events.last() {
                cursor = last.cursor;
                stale = events.iter().map(|event| event.incident).collect::<BTreeSet<_>>();
                self.server_state.broadcast_events(&self.root, &events);
                // An incident stops running a moment after the last event of a request.
                last_refresh = Instant::now() - REFRESH_INTERVAL;
            } else if last_refresh.elapsed() >= REFRESH_INTERVAL {
                stale = self.server_state.list_open_incidents(&self.root);
                self.server_state.broadcast_events(&self.root, &[]);
                last_refresh = Instant::now();
            }
        }
        Ok(())
    }

    /// Loads incident `id` into its open buffer, or else into its notebook file if that exists.
    pub fn load_incident(&self, id: IncidentId) {
        let mut loaded_ids = self.loaded_incidents.lock();
        let snapshot = self.server_state.find_incident_snapshot(&self.root, id);
        if let Some(snapshot) = &snapshot {
            loaded_ids.insert(id);
            let loaded = self.load_view(id, snapshot.view.as_ref());
            self.server_state.update_snapshots(&self.root, Some(id), |snapshot| match &loaded {
                Ok((view, offline)) => (snapshot.view, snapshot.load_error) = (Some(view.clone()), offline.clone()),
                Err(error) => snapshot.load_error = Some(error.message.clone()),
            });
        }
        let edits_buffer = snapshot.is_some() && self.server_state.editor.get_features().applies_edits;
        if !edits_buffer && self.get_notebook_path(id).exists() {
            let _ = self.write_notebook(id).inspect_err(|error| tracing::warn!("{error}"));
        }
    }

    pub fn reload_incidents(&self) {
        let loaded_ids = self.loaded_incidents.lock().clone();
        loaded_ids.into_iter().for_each(|id| self.load_incident(id));
    }

    fn load_view(
        &self,
        id: IncidentId,
        cached: Option<&Arc<IncidentView>>,
    ) -> Result<(Arc<IncidentView>, Option<String>)> {
        let engine = self.get_engine()?;
        let (incident, offline) = (engine.get_incident(id)?, engine.get_offline_notice());
        let mut capabilities = self.capabilities.lock();
        if capabilities.is_empty() {
            *capabilities = engine.list_capabilities().unwrap_or_default();
        }
        let current =
            cached.filter(|cached| cached.incident == incident && cached.capabilities == *capabilities).cloned();
        let view = current.unwrap_or_else(|| Arc::new(IncidentView::new(incident, capabilities.clone())));
        Ok((view, offline))
    }

    pub fn get_notebook_path(&self, id: IncidentId) -> PathBuf {
        notebook::get_notebook_path(&get_workspace_layout(&self.root).get_notebook_directory(), id)
    }

    pub fn write_notebook(&self, id: IncidentId) -> Result<PathBuf> {
        notebook::write_notebook(
            &get_workspace_layout(&self.root).get_notebook_directory(),
            &*self.get_engine()?.get_incident(id)?,
        )
    }
}
