//! The bounded ingest queue. Deliveries that are queued together share one commit, and so one disk sync.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use stair_api::{Actor, ErrorKind, EvidenceSource, IngestResult, Result};
use stair_engine::LocalEngine;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

pub const MAX_DELIVERY_BYTES: usize = 64 << 20;
const MAX_QUEUED_BYTES: usize = 4 * MAX_DELIVERY_BYTES;
/// Parsing a delivery of this size takes longer than a disk sync, so it would delay the small ones.
const LARGE_DELIVERY_BYTES: usize = 64 << 10;
/// A commit blocks other writers, including approvals.
const MAX_BYTES_PER_COMMIT: usize = 1 << 20;
const MAX_DELIVERIES_PER_COMMIT: usize = 256;

struct Delivery {
    from: Actor,
    body: Vec<u8>,
    stored: oneshot::Sender<Result<Vec<IngestResult>>>,
    _permit: QueuePermit,
}

pub struct IngestQueue {
    /// Uploads are too large to wait in a queue, and go to it directly.
    pub engine: Arc<LocalEngine>,
    small: mpsc::Sender<Delivery>,
    large: mpsc::Sender<Delivery>,
    slots: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
}

/// The capacity reserved for one delivery, released on drop.
pub struct QueuePermit {
    _slot: OwnedSemaphorePermit,
    bytes: OwnedSemaphorePermit,
}

impl IngestQueue {
    pub fn open(engine: Arc<LocalEngine>, max_deliveries: usize) -> Self {
        // More workers on small deliveries would only make more and smaller commits.
        let (small, large) = (spawn_workers(&engine, 1), spawn_workers(&engine, 2));
        Self {
            engine,
            small,
            large,
            slots: Arc::new(Semaphore::new(max_deliveries)),
            bytes: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)),
        }
    }

    pub fn acquire_permit(&self) -> Result<QueuePermit> {
        Ok(QueuePermit { _slot: try_acquire(&self.slots, 1)?, bytes: try_acquire(&self.bytes, 0)? })
    }

    /// Adds `bytes` to `permit` as the body arrives.
    pub fn reserve_bytes(&self, permit: &mut QueuePermit, bytes: usize) -> Result<()> {
        permit.bytes.merge(try_acquire(&self.bytes, bytes)?);
        Ok(())
    }

    /// Returns once the alerts are on disk.
    pub async fn enqueue(&self, from: Actor, body: Vec<u8>, permit: QueuePermit) -> Result<Vec<IngestResult>> {
        let (stored, outcome) = oneshot::channel();
        // A binary body may be compressed, and large once decompressed.
        let queue =
            if body.len() < LARGE_DELIVERY_BYTES && str::from_utf8(&body).is_ok() { &self.small } else { &self.large };
        let _ = queue.send(Delivery { from, body, stored, _permit: permit });
        outcome.await.map_err(|_| ErrorKind::Internal.error("the alerts were not stored; send them again"))?
    }
}

fn spawn_workers(engine: &Arc<LocalEngine>, workers: usize) -> mpsc::Sender<Delivery> {
    let (queue, receiver) = mpsc::channel();
    let receiver = Arc::new(Mutex::new(receiver));
    for _ in 0..workers {
        let (engine, receiver) = (engine.clone(), receiver.clone());
        std::thread::spawn(move || {
            while let Some(batch) = receive_batch(&receiver) {
                // After a panic the senders get an error, and the next group still finds a worker.
                let _ = catch_unwind(AssertUnwindSafe(|| store_batch(&engine, batch)));
            }
        });
    }
    queue
}

fn try_acquire(semaphore: &Arc<Semaphore>, amount: usize) -> Result<OwnedSemaphorePermit> {
    let permits = semaphore.clone().try_acquire_many_owned(amount as u32);
    permits.map_err(|_| ErrorKind::Busy.error("too many alerts are waiting; these were not stored, so send them again"))
}

fn receive_batch(receiver: &Mutex<mpsc::Receiver<Delivery>>) -> Option<Vec<Delivery>> {
    let receiver = receiver.lock();
    let mut batch = vec![receiver.recv().ok()?];
    let mut bytes = batch[0].body.len();
    while bytes < MAX_BYTES_PER_COMMIT && batch.len() < MAX_DELIVERIES_PER_COMMIT {
        let Ok(delivery) = receiver.try_recv() else { break };
        bytes += delivery.body.len();
        batch.push(delivery);
    }
    Some(batch)
}

fn store_batch(engine: &LocalEngine, mut batch: Vec<Delivery>) {
    let sources = batch.iter_mut().map(|Delivery { from, body, .. }| {
        (from.clone(), EvidenceSource::from_bytes(format!("alerts from {}", from.name), std::mem::take(body)))
    });
    let outcomes = engine.ingest_deliveries(sources.collect());
    for (delivery, outcome) in batch.into_iter().zip(outcomes) {
        // The alerts are stored even if the sender disconnected.
        let _ = delivery.stored.send(outcome);
    }
}
