//! The bot's counters for the server's metrics.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(crate) struct Counters {
    interactions: AtomicU64,
    failures: AtomicU64,
    sockets: AtomicU64,
}

pub struct BotMetrics {
    pub interactions: u64,
    pub failed_calls: u64,
    pub open_sockets: u64,
    pub pending_thread_count: u64,
}

pub(crate) struct OpenSocketGuard<'a>(&'a AtomicU64);

impl Drop for OpenSocketGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Counters {
    pub fn count_interaction(&self) {
        self.interactions.fetch_add(1, Relaxed);
    }

    pub fn count_failure(&self) {
        self.failures.fetch_add(1, Relaxed);
    }

    pub fn track_socket(&self) -> OpenSocketGuard<'_> {
        self.sockets.fetch_add(1, Relaxed);
        OpenSocketGuard(&self.sockets)
    }

    pub fn take_snapshot(&self, threads_behind: u64) -> BotMetrics {
        BotMetrics {
            interactions: self.interactions.load(Relaxed),
            failed_calls: self.failures.load(Relaxed),
            open_sockets: self.sockets.load(Relaxed),
            pending_thread_count: threads_behind,
        }
    }
}
