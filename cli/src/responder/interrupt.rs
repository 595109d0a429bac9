//! Defers SIGINT and SIGTERM until the running change has finished.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// While this is set, a signal ends the process as it would by default.
static USE_DEFAULT_HANDLER: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static SIGNAL_RECEIVED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static REGISTERED: OnceLock<()> = OnceLock::new();

/// Until it is dropped, the first signal only sets a flag.
pub struct InterruptGuard;

impl InterruptGuard {
    pub fn install() -> io::Result<Self> {
        USE_DEFAULT_HANDLER.store(false, Ordering::SeqCst);
        if REGISTERED.set(()).is_ok() {
            for signal in [SIGINT, SIGTERM] {
                flag::register_conditional_default(signal, USE_DEFAULT_HANDLER.clone())?;
                flag::register(signal, USE_DEFAULT_HANDLER.clone())?;
                flag::register(signal, SIGNAL_RECEIVED.clone())?;
            }
        }
        Ok(Self)
    }

    pub fn is_interrupted(&self) -> bool {
        SIGNAL_RECEIVED.load(Ordering::SeqCst)
    }
}

impl Drop for InterruptGuard {
    fn drop(&mut self) {
        USE_DEFAULT_HANDLER.store(true, Ordering::SeqCst);
    }
}
