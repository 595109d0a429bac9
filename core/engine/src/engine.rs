//! The resources that all handlers and queries of one workspace share.

use std::collections::HashMap;
use std::fs::{File, TryLockError};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::{Condvar, Mutex};
use stair_api::*;
use stair_config::Workspace;
use stair_harness::{Catalog, Executor, Harness};
use stair_intake::Intake;
use stair_planning::planner::{BuiltInPlanner, ModelReasoner, Planner};

use crate::cache::IncidentCache;
use crate::store::Store;

pub struct LocalEngine {
    pub(crate) workspace: Workspace,
    pub(crate) store: Store,
    pub(crate) intake: Intake,
    pub(crate) catalogue: Arc<Catalog>,
    pub(crate) harness: Arc<dyn Executor>,
    pub(crate) planner: Arc<dyn Planner>,
    pub(crate) model: Option<Arc<ModelReasoner>>,
    pub(crate) incident_caches: Mutex<HashMap<IncidentId, Arc<IncidentCache>>>,
    pub(crate) summary_cache: Mutex<HashMap<IncidentId, IncidentSummary>>,
    /// Running requests, each with its cancellation flag.
    pub(crate) running_requests: Mutex<HashMap<RequestId, Arc<AtomicBool>>>,
    /// Signalled, with `running`, when an event is stored or a request ends.
    pub(crate) changed: Condvar,
}

impl LocalEngine {
    /// Creates nothing until something is stored.
    pub fn open(workspace: Workspace) -> Result<Self> {
        let catalogue = Arc::new(Catalog::load(&workspace)?);
        let model = workspace.config.model.as_ref().map(|settings| Arc::new(ModelReasoner::new(settings)));
        Ok(Self {
            store: Store::new(&workspace),
            intake: Intake::new(&workspace.root.join("mappings"))?,
            planner: model.clone().map_or(Arc::new(BuiltInPlanner) as Arc<dyn Planner>, |model| model),
            model,
            harness: Arc::new(Harness::new(workspace.clone(), catalogue.clone())),
            incident_caches: Mutex::default(),
            summary_cache: Mutex::default(),
            running_requests: Mutex::default(),
            changed: Condvar::new(),
            catalogue,
            workspace,
        })
    }

    pub fn get_planner(&self) -> Arc<dyn Planner> {
        self.planner.clone()
    }

    pub fn with_executor(mut self, harness: Arc<dyn Executor>) -> Self {
        self.harness = harness;
        self
    }

    pub fn with_planner(mut self, planner: Arc<dyn Planner>) -> Self {
        self.planner = planner;
        self
    }

    /// Whether Stair would carry the step out itself, if it could reach the host.
    pub(crate) fn is_automatable(&self, step: &Step) -> bool {
        self.catalogue.get(&step.call.capability).is_some_and(|manifest| !manifest.manual_only)
    }

    pub(crate) fn get_cache(&self, id: IncidentId) -> Arc<IncidentCache> {
        self.incident_caches.lock().entry(id).or_insert_with(|| Arc::new(IncidentCache::new(id))).clone()
    }

    /// The kernel frees the lock when its holder dies, which distinguishes a crash from a running request.
    pub(crate) fn try_lock_incident(&self, incident: IncidentId) -> Result<Option<File>> {
        let directory = self.store.get_directory().join("locks");
        std::fs::create_dir_all(&directory)?;
        let file = File::options().create(true).append(true).open(directory.join(incident.to_string()))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    /// Waits for a delivery of the same request that is still running.
    pub(crate) fn begin_request(&self, id: &RequestId) -> Arc<AtomicBool> {
        let mut running = self.running_requests.lock();
        while running.contains_key(id) {
            self.changed.wait(&mut running);
        }
        running.entry(id.clone()).or_default().clone()
    }
}

impl Drop for LocalEngine {
    /// Freeing a large incident takes a tenth as long as building it, and a command that ends need not wait for that.
    fn drop(&mut self) {
        let incidents = std::mem::take(self.incident_caches.get_mut());
        if !incidents.is_empty() {
            let _ = std::thread::Builder::new().spawn(move || drop(incidents));
        }
    }
}
